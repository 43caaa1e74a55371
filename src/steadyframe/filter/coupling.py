"""The broad stage's solve. Along each path of the motion it finds the correction c that minimizes

    sum  weight(t) |c(t) - wanted(t)|^2  +  stiffness(t) |c(t) - c(t-1) + shift(t)|^2

The system is tridiagonal. A forward pass estimates each frame from the past, and a backward pass from the future.
The stiffness is as great as the flicker found outweighs the variance of its measurement.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from steadyframe.filter.maths import half_at
from steadyframe.filter.strength import MOST_STIFFNESS
from steadyframe.filter.tone_change import ToneChange
from steadyframe.image.flow import pull
from steadyframe.image.pixels import Pixels

_REACH = 4
"""The frames on each side that show whether a change lasts."""
_STIFFNESS_AT_EQUAL_VARIANCE = 30.0
_SIGNIFICANT = 3.0
_LASTING_VARIANCE = 0.3


class ToneEstimate(NamedTuple):
    value: Pixels
    weight: Pixels
    """(H, W, 1): the inverse of its variance, where one frame alone has 1."""


class Coupling(NamedTuple):
    """Ties a frame to the one before. It lies on the later frame's pixels."""

    shift: Pixels
    stiffness: Pixels
    flows: tuple[Pixels, Pixels] | None = None
    """Back and ahead. None for a change of the whole frame, which has no position."""


def solve(
    wanted: Sequence[ToneEstimate], couplings: Sequence[Coupling | None], before: ToneEstimate | None
) -> tuple[list[Pixels], list[ToneEstimate]]:
    """Each frame's correction, and its estimate from the past alone, which is the `before` of a later call."""
    pasts = []
    for own, coupling in zip(wanted, couplings, strict=True):
        if before and coupling:
            moved = _moved(before, coupling.flows and coupling.flows[0])
            own = _both(own, _through(moved, -coupling.shift, coupling.stiffness))
        pasts.append(before := own)

    corrections, future = [], None
    for own, coupling, past in reversed(list(zip(wanted, couplings, pasts, strict=True))):
        corrections.append(_both(past, future).value)
        future = coupling and _moved(
            _through(_both(own, future), coupling.shift, coupling.stiffness), coupling.flows and coupling.flows[1]
        )
    return corrections[::-1], pasts


def _both(one: ToneEstimate, other: ToneEstimate | None) -> ToneEstimate:
    if other is None:
        return one
    weight = one.weight + other.weight
    return ToneEstimate(one.value + other.weight / weight * (other.value - one.value), weight)


def _through(estimate: ToneEstimate, shift: Pixels, stiffness: Pixels) -> ToneEstimate:
    return ToneEstimate(estimate.value + shift, estimate.weight * stiffness / (estimate.weight + stiffness))


def _moved(estimate: ToneEstimate, flow: Pixels | None) -> ToneEstimate:
    """What comes into view takes the estimate at the frame's edge."""
    if flow is None:
        return estimate
    return ToneEstimate(*(part if part.size == 1 else pull(part, flow, cv2.INTER_LINEAR) for part in estimate))


def couplings_with_source(shifts: Sequence[ToneChange], strength: float) -> list[Coupling]:
    """Steps count toward the usual flicker by their precision, so mostly where the source held still."""
    real, time = np.stack([shift.real for shift in shifts]), np.arange(len(shifts))
    # In a fade the response errs the same way at every step, and the errors add up.
    around = np.tensordot((np.abs(time - time[:, None]) <= _REACH).astype(np.float32), real, 1) - real
    variances = np.stack([shift.variance for shift in shifts]) + _LASTING_VARIANCE * np.abs(real * around)
    energies = np.stack([shift.energy for shift in shifts])
    usual = max(float((np.mean(energies / variances) - _SIGNIFICANT) / np.mean(1 / variances)), 0)
    rare = (energies - _SIGNIFICANT * variances).clip(0)
    limit = _STIFFNESS_AT_EQUAL_VARIANCE / MOST_STIFFNESS * (usual + rare) + 1e-20
    stiffness = np.float32(strength * MOST_STIFFNESS) * half_at(variances, limit)
    return [Coupling(shift.tone, one) for shift, one in zip(shifts, stiffness, strict=True)]
