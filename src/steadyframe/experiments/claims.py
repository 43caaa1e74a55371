"""An experiment's conclusions: whether each claim held, from a 95% interval over seeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from steadyframe.studies.summary import Interval, Row, Spread, difference, ratio

HELD, FAILED, DIFFERENT, UNCLEAR, NOT_RUN = "held", "failed", "different", "unclear", "not run"
_SAME_WITHIN = 0.05


@dataclass(frozen=True)
class Claim:
    claim: str
    paper: str
    ours: str
    verdict: str
    interval: Interval | None = None
    """The 95% interval on the difference or the ratio of our two figures. A single seed gives none."""


@dataclass(frozen=True, kw_only=True)
class Conclusions:
    title: str
    material: str
    method: str
    claims: list[Claim]
    plot: bytes


def lookup(rows: Sequence[Row], figure: str) -> Callable[..., Spread | None]:
    """A function from some of an arm's choices to its figure. It gives None if no such trial succeeded."""
    return lambda **arm: next((row.figures.get(figure) for row in rows if arm.items() <= row.arm.items()), None)


def exceeds(claim: str, paper: str, more: Spread | None, less: Spread | None) -> Claim:
    """That the first figure is above the second. It is unclear while the interval on their difference holds zero."""
    return _differs(claim, paper, more, less, sign=1)


def is_below(claim: str, paper: str, less: Spread | None, more: Spread | None) -> Claim:
    return _differs(claim, paper, less, more, sign=-1)


def ratio_is(claim: str, paper: str, top: Spread | None, bottom: Spread | None, published: float) -> Claim:
    """That a ratio is the paper's. It holds if all its interval is within 5% of that, so noise cannot confirm it."""
    if top is None or bottom is None:
        return Claim(claim, paper, "", NOT_RUN)
    found, verdict = ratio(top, bottom), UNCLEAR
    if found and max(published - found.low, found.high - published) <= _SAME_WITHIN * published:
        verdict = HELD
    elif found and published not in found:
        verdict = DIFFERENT
    return Claim(claim, paper, f"{top} against {bottom}", verdict, found)


def _differs(claim: str, paper: str, first: Spread | None, second: Spread | None, sign: int) -> Claim:
    if first is None or second is None:
        return Claim(claim, paper, "", NOT_RUN)
    gap = difference(first, second)
    verdict = UNCLEAR if gap is None or 0 in gap else HELD if sign * gap.estimate > 0 else FAILED
    return Claim(claim, paper, f"{first} against {second}", verdict, gap)
