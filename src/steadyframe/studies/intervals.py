"""95% confidence intervals on the difference and the ratio of two arms' means, whose spreads may differ."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from steadyframe.studies.summary import Spread

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Interval:
    of: Literal["difference", "ratio"]
    estimate: float
    low: float
    high: float

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high

    def __str__(self) -> str:
        """To two figures of its width.

        >>> print(Interval("difference", 2.712, -0.3, 5.724), Interval("ratio", 1.5612, 1.5, 1.6224), sep="; ")
        +2.7 (-0.3 to +5.7); 1.56 times (1.50 to 1.62)
        """
        decimals = min(6, max(0, 1 - math.floor(math.log10(self.high - self.low or 0.1))))
        form, unit = (f".{decimals}f", " times") if self.of == "ratio" else (f"+.{decimals}f", "")
        return f"{self.estimate:{form}}{unit} ({self.low:{form}} to {self.high:{form}})"


def difference(first: Spread, second: Spread) -> Interval | None:
    """Welch's interval on first - second. None if either has only one seed."""
    if first.deviation is None or second.deviation is None:
        return None
    gap = first.mean - second.mean
    margin = _welch_t(first, second) * math.hypot(first.standard_error, second.standard_error)
    return Interval("difference", gap, gap - margin, gap + margin)


def ratio(top: Spread, bottom: Spread) -> Interval | None:
    """Fieller's interval: each r for which top - r bottom could be zero. None if the bottom itself could be."""
    if top.deviation is None or bottom.deviation is None or not bottom.mean:
        return None
    estimate = top.mean / bottom.mean
    t = _welch_t(top, Spread(top.mean, abs(estimate) * bottom.deviation, bottom.count))
    top_doubt, bottom_doubt = ((t * one.standard_error / bottom.mean) ** 2 for one in (top, bottom))
    if bottom_doubt >= 1:
        return None
    margin = math.sqrt(top_doubt * (1 - bottom_doubt) + estimate**2 * bottom_doubt)
    return Interval("ratio", estimate, *((estimate + side * margin) / (1 - bottom_doubt) for side in (-1, 1)))


def student_t(freedom: float) -> float:
    """The bound that |t| keeps within, with the chance `CONFIDENCE`.

    >>> round(student_t(4), 3)
    2.776
    """
    # With t = sqrt(freedom) tan(angle), the density is cos(angle)^(freedom - 1) over a finite range.
    edges = np.linspace(0, math.pi / 2, 4097)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(CONFIDENCE * mass[-1], mass, edges[1:]))


def _welch_t(*spreads: Spread) -> float:
    variances = [(one.standard_error**2, one.count) for one in spreads if one.deviation]
    if not variances:
        return 0
    total = sum(variance for variance, _ in variances)
    return student_t(1 / sum((variance / total) ** 2 / (count - 1) for variance, count in variances))
