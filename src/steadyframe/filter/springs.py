"""How stiffly to tie each frame to the last: as much as the flicker found outweighs the doubt in measuring it."""

from collections.abc import Sequence

import numpy as np

from steadyframe.filter.chain import Spring
from steadyframe.filter.flicker import Flicker, Shift
from steadyframe.filter.maths import half_at, size_of
from steadyframe.image.pixels import Pixels, resized

MOST_STIFFNESS = 800.0
_STIFFNESS = 30.0
_SIGNIFICANT = 3.0
_REACH = 4
_SUSTAINED = 0.3

_MOST_BLIND_STIFFNESS = 60.0
_BLIND_SIGNIFICANT = 1.0
_BY_CHANCE = 2.0
_BLIND_SUSTAINED = 30.0
_SPARSE = 4
_TREND_REACH = 12
_TREND_SIGNIFICANT = 2.5


def with_source(flickers: Sequence[Flicker], strength: float) -> tuple[list[Spring], list[Spring]]:
    """For the whole frame and for its regions. The flicker is judged mostly where the source held still."""

    def springs(shifts: list[Shift]) -> list[Spring]:
        # In a fade the response errs the same way at every step, and the errors add up.
        real = np.stack([shift.real for shift in shifts])
        doubts = np.stack([shift.doubt for shift in shifts]) + _SUSTAINED * np.abs(real) * np.abs(_nearby(real) - real)
        energies = np.stack([shift.energy for shift in shifts])
        found = max(float((np.mean(energies / doubts) - _SIGNIFICANT) / np.mean(1 / doubts)), 0)
        plain = (energies - _SIGNIFICANT * doubts).clip(0)  # a rare jump is flicker as well
        return _tied(shifts, doubts, found + plain, MOST_STIFFNESS, strength)

    return springs([one.whole for one in flickers]), springs([one.regional for one in flickers])


def without_source(flickers: Sequence[Flicker], strength: float) -> tuple[list[Spring], list[Spring]]:
    """Flicker goes to and fro. A running median has none of it, and follows a fade or a lamp exactly."""
    whole, regional = [one.whole for one in flickers], [one.regional for one in flickers]
    steps = np.stack([shift.real for shift in whole])
    found, everywhere = _flicker_and_real(steps)
    found_here, here = _flicker_and_real(np.stack([shift.real[::_SPARSE, ::_SPARSE] for shift in regional]))
    here = np.stack([resized(doubt, size_of(regional[0].doubt)) for doubt in here])

    tones = np.stack([shift.tone for shift in whole])
    usual = half_at(everywhere, found + 1e-18).ravel()
    tones -= np.tensordot(_trend(steps.mean((1, 2, 3)), usual, found), tones, 1)
    whole = [shift._replace(tone=tone) for shift, tone in zip(whole, tones, strict=True)]

    def springs(shifts: list[Shift], real: Pixels, flicker: float) -> list[Spring]:
        doubts = np.stack([shift.doubt for shift in shifts])
        excess = max(flicker - _BLIND_SIGNIFICANT * float(np.median(doubts[:, ::_SPARSE, ::_SPARSE])), 0)
        return _tied(shifts, doubts + real, excess, _MOST_BLIND_STIFFNESS, strength)

    return springs(whole, everywhere, found), springs(regional, everywhere + here, found_here)


def _flicker_and_real(steps: Pixels) -> tuple[float, Pixels]:
    """The mean square step of the flicker, and a doubt that is large for each step that is part of a real change."""
    levels = np.cumsum(np.concatenate([np.zeros_like(steps[:1]), steps]), axis=0)
    lasting = np.sort(_windows(levels), axis=-1)[..., _REACH]
    found = 2 * float(np.median(np.square(levels - lasting).mean((0, 3))))
    swing = (np.ptp(_windows(lasting), axis=-1)[1:] - _BY_CHANCE * found**0.5).clip(0)
    return found, (_BLIND_SUSTAINED * np.abs(steps) * swing).mean(3, keepdims=True)


def _windows(levels: Pixels) -> Pixels:
    padded = np.pad(levels, [(_REACH, _REACH), (0, 0), (0, 0), (0, 0)], mode="edge")
    return np.lib.stride_tricks.sliding_window_view(padded, 2 * _REACH + 1, axis=0)


def _trend(steps: Pixels, usual: Pixels, flicker: float) -> Pixels:
    """The matrix that gives the least-squares slope around each step, where chance cannot explain that slope."""
    time = np.arange(len(steps))
    first, last = np.maximum(time - _TREND_REACH, 0)[:, None], np.minimum(time + _TREND_REACH, time[-1])[:, None]
    weights = ((time - first + 1) * (last - time + 1)).clip(0)
    weights = usual * weights / weights.sum(1, keepdims=True)
    count = last - first + 2
    chance = _TREND_SIGNIFICANT**2 * flicker * 6 / (count**3 - count)
    return (weights * (1 - chance / (np.square(weights @ steps)[:, None] + 1e-18)).clip(0)).astype(np.float32)


def _nearby(steps: Pixels) -> Pixels:
    """Each step summed with those around it."""
    time = np.arange(len(steps))
    return np.tensordot((np.abs(time - time[:, None]) <= _REACH).astype(np.float32), steps, 1)


def _tied(shifts: list[Shift], doubts: Pixels, found: float, most: float, strength: float) -> list[Spring]:
    stiffness = np.float32(strength * most) * half_at(doubts, _STIFFNESS * found / most + 1e-20)
    return [Spring(shift.tone, one) for shift, one in zip(shifts, stiffness, strict=True)]
