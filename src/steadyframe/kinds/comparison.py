"""A model against its baseline: how much less it flickers, and how much of its work it has kept."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from steadyframe.image.pixels import Pixels

DEFAULT_KEEP = 0.8
TINY = 1e-12

Sums = NDArray[np.float64]


class Bound(NamedTuple):
    """One thing that a model has to keep to be as good at its job as it was."""

    finding: str
    spare: float
    """How far inside its limit the figure lies, on the scale of a share. Negative if it is outside."""
    is_fading: bool = False
    """Whether a strength that the user fixed may cross it."""


def figure(label: str, spec: str) -> Any:
    """A field that tables show under this label, in this format."""
    return field(metadata={"label": label, "spec": spec})


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Each kind adds figures of its own. Shares are after / before, and reductions are before / after."""

    detail_name: ClassVar[str] = "contrast"

    net_reduction: float = figure("net reduction", "{:.2f}x")
    """The flicker reduction once fading is paid for, so that fading alone scores 1."""
    flicker_reduction: float = figure("flicker reduction", "{:.2f}x")
    detail: float = figure("{} kept", "{:.0%}")
    """What fading would lose: a picture's detail, a map's contrast, or the labels' area."""
    agreement: float = figure("agreement", "{:.0%}")

    def bounds(self, keep: float = DEFAULT_KEEP) -> list[Bound]:
        return [
            Bound(f"it agrees only {max(self.agreement, 0):.0%} with the original", self.agreement - keep),
            Bound(f"it keeps only {self.detail:.0%} of the {self.detail_name}", self.detail - keep),
        ]

    def tightest(self, keep: float = DEFAULT_KEEP) -> Bound:
        return min(self.bounds(keep), key=lambda bound: bound.spare)

    @property
    def kept(self) -> str:
        """In words that can follow "with"."""
        return f"{self.agreement:.0%} agreement and {self.detail:.0%} of the {self.detail_name}"

    @property
    def net_reduction_in_colour(self) -> float:
        return 0

    @property
    def remarks(self) -> list[str]:
        """What to look for in the frames, since the figures cannot judge it."""
        return []

    def rows(self) -> list[tuple[str, ...]]:
        known = ((one.metadata, value) for one in fields(self) if (value := getattr(self, one.name)) is not None)
        return [(about["label"].format(self.detail_name), about["spec"].format(value)) for about, value in known]


OfOneKind = TypeVar("OfOneKind", bound=Comparison)


def summarize(comparisons: Sequence[OfOneKind]) -> OfOneKind:
    """The geometric mean of the reductions, and the plain mean of the rest."""
    means: dict[str, Any] = {}
    for name in (one.name for one in fields(comparisons[0])):
        known = [value for one in comparisons if (value := getattr(one, name)) is not None]
        mean = geometric_mean if name.endswith("reduction") else lambda values: sum(values) / len(values)
        means[name] = mean(known) if known else None
    return type(comparisons[0])(**means)


def geometric_mean(values: Sequence[float]) -> float:
    return math.exp(sum(math.log(max(value, TINY)) for value in values) / len(values))


def ratio(numerator: float, denominator: float, slack: float = TINY) -> float:
    """1 where both are lost in the slack."""
    return float((numerator + slack) / (denominator + slack))


def total(values: Pixels) -> float:
    return float(values.sum(dtype=np.float64))


def moments(before: Pixels, after: Pixels) -> Sums:
    products = (before, after, before * before, after * after, before * after)
    return np.array([before.size, *map(total, products)])


def correlation(moments: Sums) -> float:
    """1 for two flat pictures, and 0 if only one is flat."""
    before, after, before_squared, after_squared, product = moments[1:] / moments[0]
    old, new = max(before_squared - before**2, 0), max(after_squared - after**2, 0)
    flat = 1e-7
    return float(np.clip((product - before * after + flat) / np.sqrt((old + flat) * (new + flat)), -1, 1))
