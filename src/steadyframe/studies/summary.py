"""Trials' figures as a mean and spread for each arm, as tables, and as 95% intervals between arms."""

import csv
import io
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from steadyframe.studies.trial import Arm, Outcome

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Spread:
    """Over seeds. With one seed, the deviation is None."""

    mean: float
    deviation: float | None
    count: int

    @property
    def standard_error(self) -> float:
        return math.inf if self.deviation is None else self.deviation / math.sqrt(self.count)

    def __str__(self) -> str:
        """Three figures, or all of a whole number.

        >>> print(Spread(24.613, 0.08, 3), Spread(0.07512, None, 1), Spread(905412, 0, 3))
        24.6 ± 0.1 0.0751 905412
        """
        decimals = min(6, max(0, 2 - math.floor(math.log10(abs(self.mean) or 1))))
        return f"{self.mean:.{decimals}f}" + (f" ± {self.deviation:.{decimals}f}" if self.deviation else "")


@dataclass(frozen=True)
class Row:
    arm: Arm
    figures: dict[str, Spread]


def summarize(outcomes: Sequence[Outcome]) -> list[Row]:
    """A row for each arm in which some trial succeeded."""
    arms: dict[tuple[tuple[str, str | float], ...], dict[str, list[float]]] = {}
    for outcome in outcomes:
        for name, value in outcome.findings.figures.items():
            arms.setdefault(tuple(outcome.trial.arm.items()), {}).setdefault(name, []).append(value)
    return [Row(dict(arm), {name: _spread(values) for name, values in found.items()}) for arm, found in arms.items()]


def cells(rows: Sequence[Row]) -> list[list[str]]:
    """A table of text, with its header first."""
    shown = [{**{k: f"{v:.4g}" if isinstance(v, float) else v for k, v in r.arm.items()}, **r.figures} for r in rows]
    columns = list(dict.fromkeys(name for row in shown for name in row))
    return [columns, *([str(row.get(name, "")) for name in columns] for row in shown)]


def as_csv(outcomes: Sequence[Outcome]) -> bytes:
    """A line for each trial."""
    lines = [{**one.trial.arm, "seed": one.trial.seed, **one.findings.figures} for one in outcomes]
    text = io.StringIO()
    writer = csv.DictWriter(text, [*dict.fromkeys(name for line in lines for name in line), "seconds", "error"])
    writer.writeheader()
    for line, outcome in zip(lines, outcomes, strict=True):
        values = {**line, "seconds": round(outcome.seconds, 2), "error": outcome.error}
        writer.writerow({name: _inert(value) if isinstance(value, str) else value for name, value in values.items()})
    return text.getvalue().encode(errors="replace")


def _spread(values: list[float]) -> Spread:
    return Spread(statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None, len(values))


def _inert(text: str) -> str:
    """One line, which no spreadsheet takes for a formula, whichever separator it splits on."""
    line = " ".join(text.replace(";", ",").split())
    return f"'{line}" if line.startswith(("=", "+", "-", "@")) else line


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
    top_variance, bottom_variance = ((t * one.standard_error / bottom.mean) ** 2 for one in (top, bottom))
    if bottom_variance >= 1:
        return None
    margin = math.sqrt(top_variance * (1 - bottom_variance) + estimate**2 * bottom_variance)
    return Interval("ratio", estimate, *((estimate + side * margin) / (1 - bottom_variance) for side in (-1, 1)))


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
