"""Choose each model's learning rate by its figure on validation data."""

import itertools
import math
import statistics
from collections.abc import Sequence

from steadyframe.studies.summary import Row
from steadyframe.studies.trial import Arm


def tuned_arms(arms: Sequence[Arm], rows: Sequence[Row], validation: str) -> list[Arm]:
    """Each model at its best rate, by the first seed's rows. With no rows, at the middle rate."""
    losses = {tuple(row.arm.values()): row.figures[validation].mean for row in rows}
    middle = statistics.median_high({float(arm["rate"]) for arm in arms})
    return [
        min(rivals, key=lambda arm: (losses.get(tuple(arm.values()), math.inf), arm["rate"] != middle))
        for _, rivals in itertools.groupby(arms, _without_rate)
    ]


def best_rates(rows: Sequence[Row], validation: str) -> list[Row]:
    """Of rows that differ only in rate, the one with the most seeds, and then the lowest validation figure."""
    ranked = sorted(rows, key=lambda row: (-row.figures[validation].count, row.figures[validation].mean))
    best = {_without_rate(row.arm): row for row in reversed(ranked)}
    return [row for row in rows if row is best[_without_rate(row.arm)]]


def how_tuned(best: Sequence[Row], rates: Sequence[float]) -> str:
    at_an_end = sum(row.arm["rate"] in (min(rates), max(rates)) for row in best)
    return (
        "Each model trains once at every learning rate, and the other seeds use the rate that did best on validation "
        f"data. For {at_an_end} of {len(best)} that was the lowest or highest tried."
    )


def _without_rate(arm: Arm) -> tuple[str | float, ...]:
    return tuple(value for name, value in arm.items() if name != "rate")
