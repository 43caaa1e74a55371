"""Trials' figures as a mean and spread for each arm, and as CSV."""

import csv
import io
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from steadyframe.studies.trial import Arm, Outcome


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
