"""Decide from the spread over seeds whether a paper's claim held."""

import math
from collections.abc import Callable, Sequence

from steadyframe.experiments.page import Claim
from steadyframe.studies.summary import Row, Spread

HELD, FAILED, UNCLEAR, NOT_RUN = "held", "failed", "unclear", "not run"
_STANDARD_ERRORS = 2


def lookup(rows: Sequence[Row], figure: str) -> Callable[..., Spread | None]:
    """A function from some of an arm's choices to its figure. It gives None if no such trial succeeded."""
    return lambda **arm: next((row.figures.get(figure) for row in rows if arm.items() <= row.arm.items()), None)


def exceeds(claim: str, paper: str, more: Spread | None, less: Spread | None) -> Claim:
    """That one figure is above another. A difference within two standard errors decides nothing."""
    if more is None or less is None:
        return Claim(claim, paper, "", NOT_RUN)
    gap, doubt = more.mean - less.mean, _STANDARD_ERRORS * math.hypot(more.standard_error, less.standard_error)
    return Claim(claim, paper, f"{more} against {less}", UNCLEAR if abs(gap) <= doubt else HELD if gap > 0 else FAILED)


def is_below(claim: str, paper: str, less: Spread | None, more: Spread | None) -> Claim:
    verdict = exceeds(claim, paper, more, less).verdict
    return Claim(claim, paper, "" if verdict == NOT_RUN else f"{less} against {more}", verdict)


def ratio_within(claim: str, paper: str, top: Spread | None, bottom: Spread | None, low: float, high: float) -> Claim:
    if top is None or bottom is None:
        return Claim(claim, paper, "", NOT_RUN)
    ratio = top.mean / bottom.mean
    return Claim(claim, paper, f"{ratio:.2f} times: {top} against {bottom}", HELD if low <= ratio <= high else FAILED)


def best_rates(rows: Sequence[Row], validation: str) -> list[Row]:
    """Of rows that differ only in learning rate, the one with the lowest validation figure."""
    groups: dict[tuple[str | float, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(value for name, value in row.arm.items() if name != "rate"), []).append(row)
    return [min(group, key=lambda row: row.figures[validation].mean) for group in groups.values()]
