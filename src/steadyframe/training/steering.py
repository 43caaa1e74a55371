"""What a run does after each check: set the strength, keep the weights, go back, or give up."""

import math

from steadyframe.kinds.comparison import Bound
from steadyframe.training.judge import Judgement
from steadyframe.training.plan import Plan

_ALPHAS = (0.25, 0.997)
_GAIN = 6.0
_LARGEST_MOVE = 0.5
_AIMED_MARGIN, _LEAST_MARGIN = 0.06, 0.02
"""Inside each limit, since a model keeps less on other clips than on the images held out."""
_MOST_KEPT = 0.97
"""Any training at all costs the rest."""
_MOST_CHANGED, _MOST_FADED = 0.07, 0.3
"""Past a limit. A weaker strength undoes fading, but does not bring back what a model has forgotten."""
_FIRST_CHANCE = 0.25
"""The share of a run that always gets its chance."""


def passes(bound: Bound, plan: Plan, *, on_own_clip: bool = False) -> bool:
    return bound.spare >= min(0 if on_own_clip else _LEAST_MARGIN, _MOST_KEPT - _LEAST_MARGIN - plan.keep)


def objection(now: Judgement | None, plan: Plan) -> str | None:
    """Why these weights must not be handed back, if they must not."""
    if now is None:
        return "its output became NaN or infinite"
    if not passes(now.tightest, plan):
        return now.tightest.finding
    if plan.fixed_alpha is None and not now.gain >= plan.least_gain:
        return f"it is only {now.gain:.2f} times as steady, which is too little to show in a clip"
    return None


def next_alpha(alpha: float, now: Judgement, plan: Plan) -> float:
    """Higher while there is fidelity to spare, and lower when it runs short."""
    spare = now.tightest.spare - min(_AIMED_MARGIN, (1 - plan.keep) / 2)
    odds = alpha / (1 - alpha) * math.exp(max(-_LARGEST_MOVE, min(_GAIN * spare, _LARGEST_MOVE)))
    return max(_ALPHAS[0], min(odds / (1 + odds), _ALPHAS[1]))


def has_gone_wrong(now: Judgement) -> bool:
    """Past what a change of strength would mend."""
    return not (-now.tightest.spare < (_MOST_FADED if now.tightest.is_fading else _MOST_CHANGED) and now.gain > 0.7)


def is_going_nowhere(best_gain: float, done: float, plan: Plan) -> bool:
    """Gains come early, so half way through a run has to have what it needs."""
    return done >= _FIRST_CHANCE and best_gain < plan.least_gain ** min(1, 2 * done)
