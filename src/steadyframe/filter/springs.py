"""How stiffly to tie each frame to the last: as much as the flicker found outweighs the doubt in measuring it."""

from collections.abc import Sequence

import numpy as np

from steadyframe.filter.chain import Spring
from steadyframe.filter.flicker import Shift
from steadyframe.filter.maths import half_at
from steadyframe.image.pixels import Pixels

MOST_STIFFNESS = 800.0
REACH = 4
"""The frames on each side that show whether a change lasts."""
_STIFFNESS_AT_EQUAL_DOUBT = 30.0
_SIGNIFICANT = 3.0
_LASTING_DOUBT = 0.3


def springs_with_source(shifts: Sequence[Shift], strength: float) -> list[Spring]:
    """The flicker is judged mostly where the source held still."""
    real, time = np.stack([shift.real for shift in shifts]), np.arange(len(shifts))
    # In a fade the response errs the same way at every step, and the errors add up.
    around = np.tensordot((np.abs(time - time[:, None]) <= REACH).astype(np.float32), real, 1) - real
    doubts = np.stack([shift.doubt for shift in shifts]) + _LASTING_DOUBT * np.abs(real * around)
    energies = np.stack([shift.energy for shift in shifts])
    usual = max(float((np.mean(energies / doubts) - _SIGNIFICANT) / np.mean(1 / doubts)), 0)
    rare = (energies - _SIGNIFICANT * doubts).clip(0)
    return tied(shifts, doubts, usual + rare, MOST_STIFFNESS, strength)


def tied(
    shifts: Sequence[Shift], doubts: Pixels, flicker: Pixels | float, most: float, strength: float
) -> list[Spring]:
    stiffness = np.float32(strength * most) * half_at(doubts, _STIFFNESS_AT_EQUAL_DOUBT / most * flicker + 1e-20)
    return [Spring(shift.tone, one) for shift, one in zip(shifts, stiffness, strict=True)]
