"""A few real outputs, and what can be read from them without knowing their kind."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steadyframe.errors import SteadyframeError, option, warn
from steadyframe.image.pixels import Pixels, as_grey, resized

RANGES = {"0..1": (0.0, 1.0), "0..255": (0.0, 255.0), "-1..1": (-1.0, 1.0)}
LINEAR = "linear"

_SAMPLED_VALUES = 400_000


@dataclass(frozen=True)
class Evidence:
    outputs: Sequence[Pixels]
    """As the network or the file gives them, before any change of range."""
    sources: Sequence[Pixels] = ()
    """The frames that they were made from, if those are known."""
    range: str = "0..1"
    """Where the options say that the outputs lie: a key of RANGES, or LINEAR."""
    linear_source: bool = False

    @property
    def channels(self) -> int:
        return self.outputs[0].shape[2]

    @property
    def linear(self) -> bool:
        return self.range == LINEAR or self.linear_source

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

    def stays_in(self, range: str | None = None) -> bool:
        """Pictures overshoot their range a little, and that is no evidence against it."""
        values = self.scaled(range)
        far, negative = np.abs(values - 0.5) > 3.5, values < -0.6
        return bool(_share_outside(values) < 0.35 and far.mean() < 0.001 and negative.mean() < 0.03)

    @cached_property
    def likely_range(self) -> str | None:
        """The stated range unless the values plainly contradict it, then another that fits them, or None."""
        if self.range == LINEAR or (self.stays_in() and not self._fills_only_0_to_1()):
            return self.range
        fitting = (name for name in ("0..1", "-1..1", "0..255") if name != self.range and self.stays_in(name))
        return next((name for name in fitting if self.scaled(name).max() > 0.25), None)

    def check_range(self) -> None:
        """Refuse outputs that are meant to lie in the stated range, and would come out blank or clipped."""
        finding = f"The model's output runs from {self.values.min():.3g} to {self.values.max():.3g}"
        finding += f", where {self.range} was expected."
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
        if _share_outside(self.scaled()) > 0.1:
            warn(f"{finding} The rest is clipped, unless you pass {option('output_range', LINEAR)}.")

    def _fills_only_0_to_1(self) -> bool:
        """Read in a wider range, such values are all black, or all pale."""
        if self.range == "0..255":
            return bool(0.25 < self.values.max() < 1.5)
        has_shadows = any(np.quantile(source, 0.05) < 0.3 for source in self.sources)
        return self.range == "-1..1" and has_shadows and bool(self.values.min() > -0.02 and self.values.max() > 0.25)


def _share_outside(values: Pixels) -> float:
    return float(np.mean(np.abs(values - 0.5) > 0.75))
