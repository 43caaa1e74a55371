"""Depth, or any other map of plain values. Its unit never matters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from steadyframe.image.pixels import Pixels, extremes
from steadyframe.kinds.comparison import (
    DEFAULT_KEEP,
    TINY,
    Bound,
    Comparison,
    Sums,
    correlation,
    figure,
    moments,
    ratio,
)
from steadyframe.kinds.evidence import LINEAR, Evidence
from steadyframe.kinds.kind import Change, Kind, Layers, Swatch
from steadyframe.kinds.planes import Nature, Planes

if TYPE_CHECKING:
    from torch import Tensor

_MOST_IN_A_PART = 64
"""Channels. A map of features has hundreds, and OpenCV takes no more than 128."""
_FLAT = 0.01
_SAMPLED_VALUES = 400_000
_HEADROOM = 0.08
"""At each end of the scale, for the frames that the probe did not see."""
_SKY = 20.0
"""How many times as far as most of the scene a constant value must be, to stand for infinity."""


def has_reading(depth: Pixels) -> NDArray[np.bool_]:
    """False for holes, which sensors mark with 0, and for a sky, to which renderers give one huge value.

    Zero is an ordinary value in a map that is signed or has several channels.
    """
    low, high = extremes(depth)
    if depth.shape[2] > 1 or low < 0:
        return np.ones((*depth.shape[:2], 1), bool)
    sample = depth[::3, ::3]
    scene = sample[(sample > 0) & (sample < high)]
    is_constant = np.count_nonzero(depth == high) > 1
    far = _SKY * float(np.quantile(scene, 0.9)) if scene.size and is_constant else math.inf
    return (depth > 0) & (depth <= far)


@dataclass(frozen=True, kw_only=True)
class DepthComparison(Comparison):
    offset: float = figure("offset, of the spread", "{:+.0%}")

    def bounds(self, keep: float = DEFAULT_KEEP) -> list[Bound]:
        return [
            *super().bounds(keep),
            Bound(f"its contrast has grown to {self.detail:.0%}", ratio(1, self.detail) - keep),
            Bound(f"its values have moved by {abs(self.offset):.0%} of their spread", 1 - abs(self.offset) / 3 - keep),
        ]


@dataclass(frozen=True)
class Depth(Kind):
    name: ClassVar[str] = "depth"
    rank: ClassVar[int] = 40
    description: ClassVar[str] = "depth, or other plain values"
    linear: ClassVar[bool] = True
    least_bits: ClassVar[int] = 32

    low: float = 0.0
    high: float = 1.0
    """The scale of the probed frames."""

    @classmethod
    def suits(cls, seen: Evidence) -> bool:
        if seen.channels != 1:
            return seen.range == LINEAR
        if seen.linear:
            return True
        if seen.likely_range and seen.resembles_source(seen.likely_range):
            return False
        if seen.stored and seen.is_smooth and np.ptp(seen.values):
            return True
        values = seen.scaled()
        may_be_dim = seen.may_be_footage and seen.stored is not None and 1 < seen.stored.top_code < 2**12
        return bool(np.mean(np.abs(values - 0.5) > 0.6) > 0.01 or (np.ptp(values) < 0.2 and not may_be_dim))

    @classmethod
    def fitted(cls, seen: Evidence) -> Self:
        step = math.ceil(math.sqrt(seen.outputs[0].size / _SAMPLED_VALUES))
        values = np.concatenate([one[::step, ::step][has_reading(one)[::step, ::step, 0]] for one in seen.outputs])
        low, high = np.quantile(values if values.size else seen.values, [0.001, 0.999]).tolist()
        headroom = _HEADROOM * (high - low or abs(high) or 1)
        return cls(low - headroom, high + headroom)

    def widened(self, output: Pixels, margin: float = _HEADROOM / 4) -> Self:
        """With room for this output, if it comes within `margin` of an end. A frame of one value may be all sky."""
        readings = output[::3, ::3][has_reading(output)[::3, ::3, 0]]
        if not readings.size or not np.ptp(readings):
            return self
        low, high = np.quantile(readings, [0.001, 0.999]).tolist()
        span = max(high, self.high) - min(low, self.low)
        return type(self)(
            self.low if low >= self.low + margin * (self.high - self.low) else low - _HEADROOM * span,
            self.high if high <= self.high - margin * (self.high - self.low) else high + _HEADROOM * span,
        )

    @property
    def raw(self) -> bool:
        return True

    @property
    def counts_in_codes(self) -> bool:
        return True

    def judged(self, output: Pixels) -> Pixels:
        """Holes and sky lie at the ends of the scale, where they cannot outweigh the scene."""
        values = (output - np.float32(self.low)) / np.float32(self.high - self.low)
        return np.where(has_reading(output), values, values.clip(0, 1))

    def flicker(self, change: Change) -> float:
        return change.mean / (change.variance + TINY)

    def flicker_in_words(self, flicker: float) -> str:
        return f"Its values jump by {flicker**0.5:.1%} of their spread from frame to frame."

    def likeness(self, before: Pixels, after: Pixels) -> Sums:
        spreads = (self.variance(one) ** 0.5 for one in (before, after))
        return np.array([1, *spreads, correlation(moments(before, after)), after.mean() - before.mean()])

    def compare(self, likeness: Sums, before: Change, after: Change) -> DepthComparison:
        """Frames are correlated one by one, since relative depth has a scale of its own in each."""
        frames, old_spread, new_spread, correlations, offsets = likeness.tolist()
        reduction, contrast = ratio(before.mean, after.mean), ratio(new_spread, old_spread, 1e-6)
        return DepthComparison(
            net_reduction=reduction * min(contrast, 1) ** 2,
            flicker_reduction=reduction,
            detail=contrast,
            agreement=correlations / frames,
            offset=offsets / (old_spread + 1e-6),
        )

    def trained(self, output: "Tensor") -> "Tensor":
        return (output - self.low) / (self.high - self.low)

    def loss_to(self, output: "Tensor", target: "Tensor") -> "Tensor":
        """Shape, contrast and level apart, since a plain squared error is lowest for a flatter map."""
        new, old = self.unit_of(output), self.unit_of(target)
        new_level, old_level = output.mean((2, 3), keepdim=True), target.mean((2, 3), keepdim=True)
        shape = (output - new_level) / new - (target - old_level) / old
        return shape.square() + (new / old).log().square() + ((new_level - old_level) / old).square()

    def unit_of(self, output: "Tensor") -> "Tensor":
        """Its own spread, so that flattening earns nothing."""
        return (output.var((2, 3), keepdim=True).mean(1, keepdim=True) + _FLAT**2).sqrt()

    def to_planes(self, output: Pixels) -> list[Planes]:
        starts = range(0, output.shape[2], _MOST_IN_A_PART)
        return [Planes(output[..., at : at + _MOST_IN_A_PART] / self._unit, Nature.VALUES) for at in starts]

    def from_planes(self, parts: Sequence[Planes]) -> Pixels:
        return np.dstack([part.values for part in parts]) * self._unit

    @property
    def _unit(self) -> np.float32:
        """A power of two, so that what the filter leaves alone comes back to the last digit."""
        return np.float32(2.0 ** math.frexp(max(abs(self.low), abs(self.high)))[1])

    def stored(self, output: Pixels) -> Layers:
        return Layers(output)

    def shown(self, output: Pixels) -> Layers:
        """Grey or, for several values, the first three as red, green and blue."""
        values = self.judged(output[..., :3]).clip(0, 1)
        return Layers(np.dstack([values, np.full_like(values[..., :1], 0.5)]) if values.shape[2] == 2 else values)

    def legend(self, judged: Sequence[Pixels]) -> list[Swatch]:
        return [
            Swatch((grey,) * 3, f"{self.low + grey * (self.high - self.low):.3g}") for grey in (0, 0.25, 0.5, 0.75, 1)
        ]
