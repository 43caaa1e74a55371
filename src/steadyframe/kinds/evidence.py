"""A few real outputs, and what can be read from them without knowing their kind."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from steadyframe.errors import SteadyframeError, option, warn
from steadyframe.image.pixels import Pixels, as_grey, extremes, resized, shrunk
from steadyframe.kinds.comparison import correlation, moments

RANGES = {"0..1": (0.0, 1.0), "0..255": (0.0, 255.0), "-1..1": (-1.0, 1.0)}
LINEAR = "linear"

_SAMPLED_VALUES = 400_000
_MOST_OUTSIDE = 0.35
_TEXTURE_PIXELS = 128 * 72


class Stored(NamedTuple):
    """How files or arrays hold outputs that were made earlier."""

    top_code: int = 1
    """What their integers were divided by, to lie in 0..1. It is 1 for floats."""
    linear: bool = False
    """Whether the format is one for light and other unbounded values, as EXR is."""
    is_grey: bool = False
    """Whether they are RGB with no colour."""
    indices: Sequence[Pixels] = ()
    """Of each frame, where all are indexed images with one palette."""


@dataclass(frozen=True)
class Evidence:
    outputs: Sequence[Pixels]
    """As the network or the file gives them, before any change of range."""
    sources: Sequence[Pixels] = ()
    """The frames that they were made from, if those are known."""
    range: str = "0..1"
    """Where the options say that the outputs lie: a key of RANGES, or LINEAR."""
    linear_source: bool = False
    stored: Stored | None = None
    """None for outputs that come straight from a model."""

    @property
    def channels(self) -> int:
        return self.outputs[0].shape[2]

    @property
    def linear(self) -> bool:
        return self.range == LINEAR or self.linear_source

    @property
    def may_be_footage(self) -> bool:
        """With no source, a clip may be no model's output at all, and it takes more to show that it is a map."""
        return bool(self.stored and not self.sources)

    def in_codes(self) -> "Evidence":
        """With stored integers as themselves."""
        if not self.stored or (top := self.stored.top_code) == 1:
            return self
        return replace(self, outputs=[(output * top).round() for output in self.outputs], range="0..255")

    @cached_property
    def values(self) -> Pixels:
        """(N, C): a sample of the pixels. An odd step cannot lock on to the period of a strided layer."""
        step = round((self.outputs[0].size / _SAMPLED_VALUES) ** 0.5) | 1
        return np.concatenate([output[::step, ::step].reshape(-1, self.channels) for output in self.outputs])

    def scaled(self, range: str | None = None) -> Pixels:
        """The values, with this range or else the stated one brought to 0..1."""
        low, high = RANGES.get(range or self.range, (0, 1))
        return (self.values - low) / (high - low)

    @property
    def sums_to_one(self) -> bool:
        """Whether each pixel's channels are probabilities."""
        return self.channels > 1 and self.values.min() >= 0 and np.abs(self.values.sum(1) - 1).max() < 0.02

    def resembles_source(self, range: str | None = None) -> bool:
        """Whether the outputs, read in this range, are about as bright as their sources all over."""
        low, high = RANGES.get(range or self.range, (0, 1))
        errors, variances = 0.0, 0.0
        for source, output in zip(self.sources, self.outputs, strict=False):
            grey = resized(as_grey(source), output.shape[1::-1])
            errors += float(np.mean(np.square((as_grey(output) - low) / (high - low) - grey)))
            variances += float(grey.var())
        return errors < variances / 4

    @cached_property
    def is_smooth(self) -> bool:
        """Whether one stored channel is a map of smooth surfaces, and lacks the texture that a picture has."""
        small = [shrunk(as_grey(output), _TEXTURE_PIXELS) for output in self.outputs]
        textures = np.concatenate([_texture(one) for one in small])
        if not self.sources:  # a drawing has little texture too, but most of it is quite flat
            median, upper_quartile = np.quantile(np.abs(textures), [0.5, 0.75])
            return bool(median > 0.002 and upper_quartile < 0.07)
        pairs = zip(self.sources, small, strict=True)
        theirs = np.concatenate([_texture(resized(as_grey(source), one.shape[1::-1])) for source, one in pairs])
        is_theirs = abs(correlation(moments(textures.clip(-1, 1), theirs.clip(-1, 1)))) > 0.4
        own, of_source = (np.quantile(np.abs(one), 0.75) for one in (textures, theirs))
        return bool(not is_theirs and own < max(0.15, of_source / 2))

    def stays_in(self, range: str | None = None) -> bool:
        """Pictures overshoot their range a little, and that is no evidence against it."""
        values = self.scaled(range)
        far, negative = np.abs(values - 0.5) > 3.5, values < -0.6
        return bool(_share_outside(values) < _MOST_OUTSIDE and far.mean() < 0.001 and negative.mean() < 0.03)

    @cached_property
    def likely_range(self) -> str | None:
        """The stated range unless the values plainly contradict it, then another that fits them, or None."""
        if self.range == LINEAR or (self.stays_in() and not self._fills_only_0_to_1()):
            return self.range
        fitting = (name for name in ("0..1", "-1..1", "0..255") if name != self.range and self.stays_in(name))
        return next((name for name in fitting if self.scaled(name).max() > 0.25), None)

    def check_range(self) -> None:
        """Refuse outputs that are meant to lie in the stated range, and would come out blank or clipped."""
        span = f"from {self.values.min():.3g} to {self.values.max():.3g}"
        if self.stored and not self.stays_in():
            raise SteadyframeError(
                f"The processed frames run {span}, not 0 to 1. Scale the frames, or pass another {option('kind')}."
            )
        finding = f"The model's output runs {span}, where {self.range} was expected."
        if self.likely_range is None:
            raise SteadyframeError(
                f"{finding} Check {option('range')}. Or say what it is: {option('output_range', LINEAR)} for HDR "
                f"light, {option('kind', 'depth')} for plain values, or {option('kind', 'classes')} for scores."
            )
        if self.likely_range != self.range:
            raise SteadyframeError(
                f"{finding} Pass {option('range', self.likely_range)} if the model takes that range too, "
                f"or else {option('output_range', self.likely_range)}."
            )
        if not self.stored and _share_outside(self.scaled()) > 0.1:
            warn(f"{finding} The rest is clipped, unless you pass {option('output_range', LINEAR)}.")

    def _fills_only_0_to_1(self) -> bool:
        """Read in a wider range, such values are all black, or all pale."""
        if self.range == "0..255":
            return bool(0.25 < self.values.max() < 1.5)
        has_shadows = any(np.quantile(source, 0.05) < 0.3 for source in self.sources)
        return self.range == "-1..1" and has_shadows and bool(self.values.min() > -0.02 and self.values.max() > 0.25)


def leaves_range(output: Pixels) -> str | None:
    """For one output that should lie in 0..1: how it plainly does not. The probe judges several, and is stricter."""
    low, high = extremes(output)
    if low > -0.25 and high < 1.25:
        return None
    sample = output[::3, ::3]
    if _share_outside(sample) < _MOST_OUTSIDE and np.mean(np.abs(sample - 0.5) > 3.5) < 0.01:
        return None
    return f"it runs from {low:.3g} to {high:.3g}, not 0 to 1"


def _texture(grey: Pixels) -> Pixels:
    """The finest detail, as a share of the picture's contrast."""
    return np.asarray(cv2.Laplacian(grey, -1), np.float32).ravel() / (grey.std() + np.float32(1e-6))


def _share_outside(values: Pixels) -> float:
    return float(np.mean(np.abs(values - 0.5) > 0.75))
