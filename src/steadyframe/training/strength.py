"""The strength that sets itself."""

import math

from steadyframe.metrics.fidelity import Comparison

_LEAST_ALPHA = 0.1
_MOST_ALPHA = 0.997
_MOST_ALPHA_WHEN_STEADY = 0.985
_GAIN = 6.0
_LARGEST_MOVE = 0.5
_MARGIN = 0.06
"""Aimed above the share asked for, since a model keeps less detail on footage than on the images held out."""
_LEAST_COLOUR = 0.88
_KEPT_WHEN_STEADY = 0.96
_AIMED_DRIFT = 0.15
MOST_DRIFT = 0.2


def next_alpha(alpha: float, now: Comparison, keep_detail: float, *, steady: bool, drift: float = 0) -> float:
    """Raise alpha while there is detail and colour to spare, and lower it when either runs short.

    A `steady` model has nothing to buy with its detail, so it is made to keep nearly all of it. `drift` is how far a
    model has moved from the original, which can spoil its tones and leave their contrast whole.
    """
    wanted = max(keep_detail, _KEPT_WHEN_STEADY) if steady else keep_detail
    spare = now.detail - min(wanted + _MARGIN, (1 + wanted) / 2)
    if now.colour is not None:
        spare = min(spare, now.colour - min(max(wanted, _LEAST_COLOUR), _KEPT_WHEN_STEADY))
    if drift:
        spare = min(spare, _AIMED_DRIFT - drift)
    odds = alpha / (1 - alpha) * math.exp(max(-_LARGEST_MOVE, min(_GAIN * spare, _LARGEST_MOVE)))
    return max(_LEAST_ALPHA, min(odds / (1 + odds), _MOST_ALPHA_WHEN_STEADY if steady else _MOST_ALPHA))
