"""A class for each pixel: as logits, as probabilities, or as one channel of labels."""

import colorsys
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from steadyframe.errors import SteadyframeError, option, some
from steadyframe.image.flow import pull
from steadyframe.image.pixels import Pixels
from steadyframe.kinds.comparison import DEFAULT_KEEP, Bound, Comparison, Sums, figure, ratio
from steadyframe.kinds.evidence import Evidence
from steadyframe.kinds.kind import Change, Kind, Layers, Swatch
from steadyframe.kinds.planes import Nature, Planes

if TYPE_CHECKING:
    from torch import Tensor

_MOST_IN_A_FRAME = 48
_LEAST_FLAT = 0.7
_LEAST_BACKGROUND = 0.1
_LEAST_AREA = 0.01
_MOST_LABELS = 2**16
_IN_VIEW = 0.02
_NEVER = 1e-9
_GOLDEN_TURN = 0.381966


@dataclass(frozen=True, kw_only=True)
class ClassesComparison(Comparison):
    """The background is left out: `detail` is the area of the rest, and `agreement` is where either has some."""

    detail_name = "labelled area"

    frame_agreement: float = figure("agreement, frame by frame", "{:.0%}")
    """The mean over the frames that show something. In `agreement`, large things hide the loss of small ones."""

    def bounds(self, keep: float = DEFAULT_KEEP) -> list[Bound]:
        """No area can be lost without agreement."""
        least = min(self.agreement, self.frame_agreement)
        return [Bound(f"it agrees only {least:.0%} with the original", least - keep)]


@dataclass(frozen=True)
class Classes(Kind):
    name: ClassVar[str] = "classes"
    rank: ClassVar[int] = 10
    description: ClassVar[str] = "classes"
    finds_things: ClassVar[bool] = True

    channels: int = 1
    logits: bool = False
    background: int = 0
    """The commonest label."""
    seen: tuple[int, ...] = ()
    """The labels in the probed frames."""
    names: tuple[str, ...] = ()
    """Of every label, if the model has them."""

    @classmethod
    def suits(cls, seen: Evidence) -> bool:
        if seen.channels == 1:
            return _hold_labels(seen.in_codes()) and not seen.resembles_source()
        if seen.sums_to_one or np.abs(np.exp(seen.values.clip(None, 1)).sum(1) - 1).max() < 0.02:
            return bool(np.ptp(seen.values, axis=0).max() > 0)
        if seen.channels == 4:
            alpha = seen.scaled(seen.likely_range)[:, 3]
            return seen.likely_range is None or bool(np.abs(alpha - 0.5).max() > 0.6)
        return seen.channels > 4 and not (seen.stored and seen.stored.linear)

    @classmethod
    def fitted(cls, seen: Evidence) -> Self:
        if seen.channels == 1 and not _are_labels(seen.values):
            raise SteadyframeError(
                f"Its one channel runs from {seen.values.min():.3g} to {seen.values.max():.3g}, but labels are "
                f"whole numbers from 0 to {_MOST_LABELS - 1}. For one class's score, use {option('kind', 'matte')}."
            )
        labels, counts = np.unique(_indices(cls(seen.channels).judged(seen.values[None])), return_counts=True)
        logits = seen.channels > 1 and not seen.sums_to_one
        return cls(seen.channels, logits, int(labels[counts.argmax()]), tuple(labels.tolist()))

    def __str__(self) -> str:
        found = [self.background, *(label for label in self.seen if label != self.background)]
        return f"{self.description}: {some(map(self._name, found), 8)}" if self.names else self.description

    @property
    def raw(self) -> bool:
        return True

    @property
    def counts_in_codes(self) -> bool:
        return self.channels == 1

    def misfit(self, output: Pixels) -> str | None:
        if self.channels == 1 and not _are_labels(output):
            span = f"from {output.min():.6g} to {output.max():.6g}"
            return f"it runs {span}, but labels are whole numbers from 0 to {_MOST_LABELS - 1}"
        if self.channels > 1 and not self.logits and not Evidence([output[::4, ::4]]).sums_to_one:
            return "its scores are not probabilities, as earlier ones were"
        return None

    def judged(self, output: Pixels) -> Pixels:
        """The labels."""
        return output.round() if output.shape[2] == 1 else output.argmax(2)[..., None].astype(np.float32)

    def change(self, earlier: Pixels, later: Pixels, flow: Pixels) -> Pixels:
        return (later != pull(earlier, flow, cv2.INTER_NEAREST)).astype(np.float32)

    def variance(self, judged: Pixels) -> float:
        """Half the chance that two pixels differ, as a variance is half their mean square difference."""
        return float(1 - np.square(np.bincount(_indices(judged).ravel()) / judged.size).sum()) / 2

    def found(self, judged: Pixels) -> float:
        return float(np.mean(judged != self.background))

    def things(self, judged: Pixels) -> dict[str, NDArray[np.bool_]]:
        labels = np.flatnonzero(np.bincount(_indices(judged).ravel())).tolist()
        return {self._name(label): judged == label for label in labels if label != self.background}

    def flicker_in_words(self, flicker: float) -> str:
        return f"{100 * flicker:.2g}% of labels flip from frame to frame."

    def likeness(self, before: Pixels, after: Pixels) -> Sums:
        old, new = before != self.background, after != self.background
        *areas, either, same = (np.count_nonzero(x) for x in (old, new, old | new, old & (before == after)))
        counts = either > _LEAST_AREA * before.size
        return np.array([*areas, either, same, counts, same / either if counts else 0], np.float64)

    def compare(self, likeness: Sums, before: Change, after: Change) -> ClassesComparison:
        old_area, new_area, either, same, frames, agreements = likeness
        reduction, area = ratio(before.mean, after.mean, 1e-6), ratio(new_area, old_area, 1)
        return ClassesComparison(
            net_reduction=reduction * min(area, 1),
            flicker_reduction=reduction,
            detail=area,
            agreement=ratio(same, either),
            frame_agreement=ratio(agreements, frames),
        )

    def trained(self, output: "Tensor") -> "Tensor":
        """Probabilities. True labels, as a target has them, are certain."""
        if output.shape[1] < self.channels:
            return (output.round() == output.new_tensor(range(self.channels))[:, None, None]).to(output.dtype)
        return output.softmax(1) if self.logits else output

    @property
    def usual_variance(self) -> float:
        """A matte's, in each of two channels."""
        return 0.2 / self.channels

    def to_planes(self, output: Pixels) -> list[Planes]:
        """A vote or a probability for each label that is in view."""
        chosen = _indices(self.judged(output))
        labels = np.flatnonzero(np.bincount(chosen.ravel()))
        if self.channels == 1:
            votes = (chosen == labels).astype(np.float32)
        else:
            shares = _normalized(np.exp(output - np.take_along_axis(output, chosen, 2))) if self.logits else output
            labels = np.union1d(labels, np.flatnonzero(shares.max(0).max(0) > _IN_VIEW))
            votes = shares.take(labels, 2)
        return [Planes(votes, Nature.VOTES, tuple(labels.tolist()))]

    def from_planes(self, parts: Sequence[Planes]) -> Pixels:
        votes, labels = parts[0].values, parts[0].labels
        if self.channels == 1:
            return np.array(labels, np.float32)[votes.argmax(2)][..., None]
        shares: Pixels = np.full((*votes.shape[:2], self.channels), _NEVER, np.float32)
        shares[..., labels] = _normalized(votes.clip(_NEVER))
        if self.logits:
            np.log(shares, out=shares)
        return shares

    @property
    def palette(self) -> bytes:
        return _colours()[: max(256, self.channels, max(self.seen, default=0) + 1)].tobytes()

    def true_output(self, file: Layers, bits: int) -> Pixels:
        return (
            (file.pixels[..., :1] * np.float32(1 if bits > 16 else 2**bits - 1)).round()
            if file.labels is None
            else file.labels
        )

    def shown(self, output: Pixels) -> Layers:
        labels = self.judged(output)
        return Layers((_colours()[_indices(labels)[..., 0]] / 255).astype(np.float32), labels=labels)

    def legend(self, judged: Sequence[Pixels]) -> list[Swatch]:
        present = sorted({int(label) for labels in judged for label in np.unique(labels)})
        return [Swatch(tuple((_colours()[label] / 255).tolist()), self._name(label)) for label in present]

    def _name(self, label: int) -> str:
        return self.names[label] if label < len(self.names) else f"class {label}"


def _hold_labels(seen: Evidence) -> bool:
    """A dark picture or one with a palette is a few whole numbers too, but it does not lie in flat regions."""
    is_a_mask = seen.range == "0..255" and seen.values.max() > 127
    if is_a_mask or not (_are_labels(seen.values) and np.ptp(seen.values)):
        return False
    if any(len(np.unique(output)) > _MOST_IN_A_FRAME for output in seen.outputs):
        return False
    if not seen.stored or not (seen.stored.indices or seen.stored.top_code > 1):
        return True
    flat = np.mean([np.mean(output[:, 1:] == output[:, :-1]) for output in seen.outputs])
    if seen.may_be_footage and not seen.stored.indices:
        return bool(flat > _LEAST_FLAT and np.mean(seen.values == 0) > _LEAST_BACKGROUND)
    return bool(flat > _LEAST_FLAT)


def _are_labels(values: Pixels) -> bool:
    return bool(np.abs(values - values.round()).max() < 1e-5 and values.min() >= 0 and values.max() < _MOST_LABELS)


def _normalized(odds: Pixels) -> Pixels:
    return np.divide(odds, odds @ np.ones((odds.shape[2], 1), np.float32), dtype=np.float32)


def _indices(labels: Pixels) -> NDArray[np.uint16]:
    return labels.astype(np.uint16)


@functools.cache
def _colours() -> NDArray[np.uint8]:
    """Neighbouring labels lie far apart in hue. The first two are black and white, so a mask looks like one."""
    wheel = [colorsys.hsv_to_rgb(n * _GOLDEN_TURN % 1, 0.9 - 0.35 * (n % 2), 1 - 0.2 * (n % 3)) for n in range(2, 1024)]
    colours = np.vstack([[0, 0, 0], [1, 1, 1], np.resize(wheel, (_MOST_LABELS - 2, 3))])
    return (255 * colours).round().astype(np.uint8)
