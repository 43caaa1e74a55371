"""Steady fine texture that is drawn anew in every frame, with no source to say what is real.

Each frame is averaged with its neighbours along the motion. Such texture makes every neighbour differ by about as much,
and only finely. So one that differs more than the best, or broadly, is misplaced or shows a real change.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from steadyframe.filter.maths import energy, half_at, size_of
from steadyframe.filter.motion import Route, Step
from steadyframe.image.flow import pull
from steadyframe.image.pixels import Pixels, blurred, resized

REACH = 3
"""The neighbours on each side."""
_POOL_SIGMA = 2.5
_SLACK = 1.3
_BROAD_SIGMA = 1.5
_BROAD_COST = 9.0
_MOST_DIFFERENCE = 0.3
"""A larger one is a thing, such as a ball or a spark, that is too small for the flow."""


class _Neighbour(NamedTuple):
    """The last three fields have the guide's size."""

    difference: Pixels
    gate: Pixels
    spread: Pixels
    """The mean square of the difference."""
    broad: Pixels
    """The same, of its smooth part."""
    trust: Pixels

    @classmethod
    def of(cls, frame: Pixels, other: Pixels, route: Route) -> "_Neighbour":
        difference, size = pull(other, route.flow), size_of(route.flow)
        difference -= frame
        squares, smooth = energy(difference), blurred(resized(difference, size), _BROAD_SIGMA)
        spread, broad = (blurred(one, _POOL_SIGMA) for one in (resized(squares, size), energy(smooth)))
        return cls(difference, half_at(np.square(squares), _MOST_DIFFERENCE**4), spread, broad, route.trust)


def steadied(frames: Sequence[Pixels], steps: Sequence[Step], own: int, strength: float) -> Pixels:
    """The frame at `own`. Step t leads from frame t to the next."""
    frame = frames[own]
    earlier = zip(frames[:own][::-1], accumulate((step.back for step in steps[:own][::-1]), Route.then), strict=True)
    later = zip(frames[own + 1 :], accumulate((step.ahead for step in steps[own:]), Route.then), strict=True)
    if not (neighbours := [_Neighbour.of(frame, *one) for one in (*earlier, *later)]):
        return frame
    least = np.min([one.spread for one in neighbours], axis=0) + 1e-7
    total, change = np.ones_like(frame[..., :1]), np.zeros_like(frame)
    for difference, gate, spread, broad, trust in neighbours:
        excess = (spread - _SLACK * least).clip(0) + _BROAD_COST * broad
        weight = gate * resized(min(strength, 2) * trust * half_at(np.square(excess), np.square(least)), size_of(frame))
        change += weight * difference
        total += weight
    return frame + change / total
