"""The broad stage's solve. Along each path of the motion it finds the correction c that minimizes

    sum  weight(t) |c(t) - wanted(t)|^2  +  stiffness(t) |c(t) - c(t-1) + shift(t)|^2

The system is tridiagonal. One pass gathers what the past says of each frame, and one what the future says.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2

from steadyframe.image.flow import pull
from steadyframe.image.pixels import Pixels


class Belief(NamedTuple):
    value: Pixels
    weight: Pixels
    """(H, W, 1): how many frames it is worth."""


class Spring(NamedTuple):
    """Ties a frame to the one before. It lies on the later frame's pixels."""

    shift: Pixels
    stiffness: Pixels
    flows: tuple[Pixels, Pixels] | None = None
    """Back and ahead. None for the whole frame, which goes nowhere."""


def solve(
    wanted: Sequence[Belief], springs: Sequence[Spring | None], before: Belief | None
) -> tuple[list[Pixels], list[Belief]]:
    """Each frame's correction, and what is believed of it from the past alone: the `before` of the next frame."""
    pasts = []
    for own, spring in zip(wanted, springs, strict=True):
        if before and spring:
            moved = _moved(before, spring.flows and spring.flows[0])
            own = _both(own, _through(moved, -spring.shift, spring.stiffness))
        pasts.append(before := own)

    corrections, future = [], None
    for own, spring, past in reversed(list(zip(wanted, springs, pasts, strict=True))):
        corrections.append(_both(past, future).value)
        future = spring and _moved(
            _through(_both(own, future), spring.shift, spring.stiffness), spring.flows and spring.flows[1]
        )
    return corrections[::-1], pasts


def _both(one: Belief, other: Belief | None) -> Belief:
    if other is None:
        return one
    weight = one.weight + other.weight
    return Belief(one.value + other.weight / weight * (other.value - one.value), weight)


def _through(belief: Belief, shift: Pixels, stiffness: Pixels) -> Belief:
    return Belief(belief.value + shift, belief.weight * stiffness / (belief.weight + stiffness))


def _moved(belief: Belief, flow: Pixels | None) -> Belief:
    """What comes into view takes the belief at the frame's edge."""
    if flow is None:
        return belief
    return Belief(*(part if part.size == 1 else pull(part, flow, cv2.INTER_LINEAR) for part in belief))
