"""The couplings for a clip with no source, whose real changes have to be told from flicker by their course in time.

Flicker goes to and fro. A running median has none of it, and follows a fade or a lamp exactly.
"""

from collections.abc import Sequence

import numpy as np

from steadyframe.filter.coupling import REACH, Coupling, coupled
from steadyframe.filter.maths import half_at, size_of
from steadyframe.filter.tone_change import ToneChange
from steadyframe.image.pixels import Pixels, resized

_MOST_STIFFNESS = 60.0
_SWING_BY_CHANCE = 2.0
_LASTING_VARIANCE = 30.0
_TREND_REACH = 12
_TREND_BY_CHANCE = 2.5
_SPARSE = np.s_[:, ::4, ::4]


def couplings_without_source(
    whole: Sequence[ToneChange], regional: Sequence[ToneChange], strength: float
) -> tuple[list[Coupling], list[Coupling]]:
    steps = np.stack([shift.real for shift in whole])
    flicker, real = _flicker_and_real(steps)
    flicker_here, real_here = _flicker_and_real(np.stack([shift.real for shift in regional])[_SPARSE])
    real_here = np.stack([resized(variance, size_of(regional[0].variance)) for variance in real_here])

    # A sunset is too slow to stand out from the flicker, so it is taken out of the steps instead.
    trend = _trend(steps.mean((1, 2, 3)), half_at(real, flicker + 1e-18).ravel(), flicker)
    slopes = np.tensordot(trend, np.stack([shift.tone for shift in whole]), 1)
    whole = [shift._replace(tone=shift.tone - slope) for shift, slope in zip(whole, slopes, strict=True)]

    def couplings(shifts: Sequence[ToneChange], lasting: Pixels, found: float) -> list[Coupling]:
        variances = np.stack([shift.variance for shift in shifts])
        return coupled(
            shifts, variances + lasting, max(found - float(np.median(variances[_SPARSE])), 0), _MOST_STIFFNESS, strength
        )

    return couplings(whole, real, flicker), couplings(regional, real + real_here, flicker_here)


def _flicker_and_real(steps: Pixels) -> tuple[float, Pixels]:
    """The mean square step of the flicker, and a variance that is large for each step that is part of a real change."""
    levels = np.cumsum(np.concatenate([np.zeros_like(steps[:1]), steps]), axis=0)
    lasting = np.sort(_windows(levels), axis=-1)[..., REACH]
    flicker = 2 * float(np.median(np.square(levels - lasting).mean((0, 3))))
    swing = (np.ptp(_windows(lasting), axis=-1)[1:] - _SWING_BY_CHANCE * flicker**0.5).clip(0)
    return flicker, (_LASTING_VARIANCE * np.abs(steps) * swing).mean(3, keepdims=True)


def _windows(levels: Pixels) -> Pixels:
    padded = np.pad(levels, [(REACH, REACH), (0, 0), (0, 0), (0, 0)], mode="edge")
    return np.lib.stride_tricks.sliding_window_view(padded, 2 * REACH + 1, axis=0)


def _trend(steps: Pixels, usual: Pixels, flicker: float) -> Pixels:
    """The matrix that gives the least-squares slope around each step, where chance cannot explain that slope."""
    time = np.arange(len(steps))
    first, last = np.maximum(time - _TREND_REACH, 0)[:, None], np.minimum(time + _TREND_REACH, time[-1])[:, None]
    weights = ((time - first + 1) * (last - time + 1)).clip(0)
    weights = usual * weights / weights.sum(1, keepdims=True)
    frames = last - first + 2
    chance = _TREND_BY_CHANCE**2 * flicker * 6 / (frames**3 - frames)
    return (weights * (1 - chance / (np.square(weights @ steps)[:, None] + 1e-18)).clip(0)).astype(np.float32)
