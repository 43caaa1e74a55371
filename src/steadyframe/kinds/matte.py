"""A matte or an edge map: 1 where something is, 0 where it is not, and little in between."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from steadyframe.image.pixels import Pixels, as_grey, extremes
from steadyframe.kinds.comparison import DEFAULT_KEEP, Bound, Comparison, Sums, figure, ratio, total
from steadyframe.kinds.evidence import LINEAR, Evidence, leaves_range
from steadyframe.kinds.kind import Change, Kind, Layers, Swatch
from steadyframe.kinds.planes import Planes, opacity_as_votes, opacity_of

if TYPE_CHECKING:
    from torch import Tensor

_FREE_SOFTNESS, _MOST_SOFTNESS = 1.2, 1.5
_LEAST_OPACITY = -1.5
"""No opacity overshoots this far, so lower values are logits."""


@dataclass(frozen=True, kw_only=True)
class MatteComparison(Comparison):
    """`agreement` is the soft intersection over union."""

    area: float = figure("area kept", "{:.0%}")
    softness: float = figure("softness", "{:.2f}x")
    """Of how much is neither 0 nor 1."""

    def bounds(self, keep: float = DEFAULT_KEEP) -> list[Bound]:
        softer = Bound(f"its edges are {self.softness:.1f} times as soft", (1 - self.softness / _MOST_SOFTNESS) / 2)
        return [*super().bounds(keep), softer]

    @property
    def kept(self) -> str:
        return f"{self.agreement:.0%} agreement and {self.area:.0%} of the area"


@dataclass(frozen=True)
class Matte(Kind):
    name: ClassVar[str] = "matte"
    rank: ClassVar[int] = 20
    description: ClassVar[str] = "a matte"
    finds_things: ClassVar[bool] = True

    channels: int = 1
    """Two are the background and the subject. Three are a grey picture."""
    logits: bool = False

    @classmethod
    def suits(cls, seen: Evidence) -> bool:
        if seen.channels != 1 or seen.likely_range in (None, LINEAR) or seen.resembles_source(seen.likely_range):
            return False
        values = seen.scaled(seen.likely_range)
        if seen.stored and not _is_clear_cut(values):
            is_a_close_up = np.mean((values > 0.1) & (values < 0.97)) > 0.1 and seen.is_smooth
            if seen.may_be_footage or seen.stored.linear or is_a_close_up:
                return False
        from_middle, peak = np.abs(values - 0.5), values.max()
        is_empty = np.median(values) < max(peak / 20, 0.002)  # and not small values of some other kind
        return bool(from_middle.max() < 0.75 and np.mean(from_middle > 0.35) > 0.6 and (peak > 0.85 or is_empty))

    @classmethod
    def fitted(cls, seen: Evidence) -> Self:
        is_grey = seen.channels == 3 and np.ptp(seen.scaled(), axis=1).mean() < 0.02
        cls._require_channels(seen, (1, 2, 3) if is_grey else (1, 2), "one, or the background and the subject")
        if seen.channels == 2:
            return cls(2, logits=not seen.sums_to_one)
        if seen.values.min() < _LEAST_OPACITY:
            return cls(seen.channels, logits=True)
        seen.check_range()
        return cls(seen.channels)

    @property
    def raw(self) -> bool:
        return self.logits or self.channels == 2

    def misfit(self, output: Pixels) -> str | None:
        if self.logits:
            return None
        low, high = extremes(output)
        if low < _LEAST_OPACITY or high > 1 - _LEAST_OPACITY:
            return f"it runs from {low:.3g} to {high:.3g}, as logits do, where earlier ones were opacities"
        return leaves_range(output)

    def judged(self, output: Pixels) -> Pixels:
        if self.channels == 2:
            output = output[..., 1:] - output[..., :1] if self.logits else output[..., 1:]
        return (1 + np.tanh(as_grey(output) / 2)) / 2 if self.logits else as_grey(output).clip(0, 1)

    def found(self, judged: Pixels) -> float:
        return float(np.mean(judged > 0.3))

    def things(self, judged: Pixels) -> dict[str, NDArray[np.bool_]]:
        return {"the subject": judged > 0.5}

    def flicker_in_words(self, flicker: float) -> str:
        return f"The matte changes by {flicker**0.5:.1%} of full opacity from frame to frame."

    def likeness(self, before: Pixels, after: Pixels) -> Sums:
        each = ([total(matte), total(matte * (1 - matte)), float(matte.std())] for matte in (before, after))
        return np.array([total(np.minimum(before, after)), total(np.maximum(before, after)), *next(each), *next(each)])

    def compare(self, likeness: Sums, before: Change, after: Change) -> MatteComparison:
        shared, either, old_area, old_soft, old_spread, new_area, new_soft, new_spread = likeness
        reduction, contrast = ratio(before.mean, after.mean), ratio(new_spread, old_spread, 1e-6)
        return MatteComparison(
            net_reduction=reduction * min(contrast, 1) ** 2,
            flicker_reduction=reduction,
            detail=contrast,
            agreement=ratio(shared, either),
            area=ratio(new_area, old_area),
            softness=ratio(new_soft, old_soft, 0.002 * old_area + 1e-6),
        )

    def trained(self, output: "Tensor") -> "Tensor":
        if self.channels == 2:
            output = output[:, 1:] - output[:, :1] if self.logits else output[:, 1:]
        output = output.mean(1, keepdim=True)
        return output.sigmoid() if self.logits else output.clamp(0, 1)

    def loss_to(self, output: "Tensor", target: "Tensor") -> "Tensor":
        """A squared error alone is lowest for grey wherever the original is in two minds, so softness costs too."""
        new, old = ((matte * (1 - matte)).mean() for matte in (output, target))
        return (output - target).square() + (new - _FREE_SOFTNESS * old).relu()

    @property
    def usual_variance(self) -> float:
        return 0.1

    def to_planes(self, output: Pixels) -> list[Planes]:
        return [opacity_as_votes(self.judged(output))]

    def from_planes(self, parts: Sequence[Planes]) -> Pixels:
        return self._as_output(opacity_of(parts[0]))

    def _as_output(self, matte: Pixels) -> Pixels:
        values = np.dstack([1 - matte, matte]) if self.channels == 2 else matte.repeat(self.channels, 2)
        if not self.logits:
            return values
        inside = values.clip(1e-6, 1 - 1e-6)
        return np.log(inside) if self.channels == 2 else np.log(inside / (1 - inside))

    def true_output(self, file: Layers, bits: int) -> Pixels:
        matte = as_grey(file.pixels) if file.alpha is None else file.alpha[..., None]
        return self._as_output(matte.clip(0, 1))

    def shown(self, output: Pixels) -> Layers:
        return Layers(self.judged(output))

    def legend(self, judged: Sequence[Pixels]) -> list[Swatch]:
        return [Swatch((grey,) * 3, meaning) for grey, meaning in [(0, "empty"), (0.5, "half"), (1, "solid")]]


def _is_clear_cut(values: Pixels) -> bool:
    """Night footage and a depth map also lie mostly near their ends, but little of what they show is quite solid."""
    return bool(np.mean(np.abs(values - 0.5) > 0.4) > 0.7 and np.mean(values > 0.97) > 0.3 * np.mean(values > 0.1))
