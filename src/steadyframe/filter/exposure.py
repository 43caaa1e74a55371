"""Uneven exposure and density, as in old film and time-lapses: flicker with no rhythm.

It is told from real change by its course in time. Flicker goes to and fro by about the same amount all along. So a
change is real if it lasts, or if it is far larger than the rest, as a flash in a steady clip is.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyframe.filter.coupling import Coupling
from steadyframe.filter.light_step import LightMap, steadying_gains
from steadyframe.filter.maths import Matrix, energy, half_at
from steadyframe.image.pixels import Pixels, blurred

Mask = NDArray[np.bool_]

_OPPONENTS = np.array([[1, 1, 1], [1, 0, -1], [-0.5, 1, -0.5]]) / np.array([[3], [2], [1.5]])
"""Brightness and two differences of colour. They flicker, and really change, apart from each other."""
_UNSEEN, _UNSEEN_LIFT, _UNSEEN_DROP = 0.003, 0.008, 0.02
_DARK = 0.02
_OUTLIER = 8.0
_MEDIAN_REACH = 4
_BREAK_COST, _SLOPE_COST = 32.0, 8.0
"""In variances of the flicker."""
_STIFFNESS = 80.0
_REGION_SIGMA = 1.5
_REGION_STIFFNESS = 30.0
_REGION_CHANCE = 12.0


class Exposure(NamedTuple):
    """The whole frame's correction. The first three fields are (T, 3)."""

    gains: Pixels
    """The log gain at the pivot."""
    lifts: Pixels
    """The share of the pivot that is added to black, and taken from the gain."""
    pivots: Pixels
    """The picture's usual colour."""
    breaks: Mask
    """The steps at which the light really jumps."""
    rest: Sequence[LightMap]
    """The steps, less the whole frame's change."""


def even_exposure(steps: Sequence[LightMap], strength: float) -> Exposure:
    tones, pivots, rest = zip(*map(_whole_change, steps), strict=True)
    series = (np.stack(tones) @ _OPPONENTS.T).reshape(len(steps), -1).T
    filled = _dropouts(series)
    evened = map(partial(_evened, strength=strength), series + np.diff(filled), [_UNSEEN] * 3 + [_UNSEEN_LIFT] * 3)
    corrections, breaks = zip(*evened, strict=True)
    by_channel = ((filled + corrections).T.reshape(-1, 2, 3) @ np.linalg.inv(_OPPONENTS).T).astype(np.float32)
    return Exposure(by_channel[:, 0], by_channel[:, 1], np.stack([pivots[0], *pivots]), breaks[0], rest)


def _whole_change(step: LightMap) -> tuple[Pixels, Pixels, LightMap]:
    """The gain and lift that most of the frame follows, the pivot, and what they leave of the step."""
    change, colours = (np.ascontiguousarray(one.reshape(-1, 3).T) for one in (step.change, step.level))
    # By precision alone, one patch of sky would speak for the whole frame.
    weights = own = (step.weight**0.3 * energy(step.level) ** 0.7).ravel()
    for _ in range(2):
        shares = weights / weights.sum()
        pivot = 1 / ((1 / (colours + _DARK)) @ shares)
        shadow = pivot[:, None] / (colours + _DARK) - 1
        gain, lift = change @ shares, (shadow * change) @ shares / (np.square(shadow) @ shares + 0.05)
        rest = change - gain[:, None] - lift[:, None] * shadow
        misfit = np.abs(rest.mean(0))
        weights = own * half_at(np.square(misfit), (_OUTLIER * float(misfit @ shares)) ** 2 + 1e-8)
    return np.stack([gain, lift]), pivot, step._replace(change=rest.T.reshape(step.change.shape).copy())


def _dropouts(series: Matrix) -> Matrix:
    """What fills in each lone dark picture. Unlike a lone bright one, it cannot be a flash."""
    before, down, up, after = (np.pad(series[0], 2)[at:][: series.shape[1] + 1] for at in range(4))
    depth = np.minimum(-down, up)
    is_lone = (depth > _UNSEEN_DROP) & (np.abs([before, down + up, after]).max(0) < depth / 4)
    return np.diff(np.pad(series, ((0, 0), (1, 1)))) / 2 * is_lone


def _evened(steps: Matrix, unseen: float, strength: float) -> tuple[Matrix, Mask]:
    """The least correction that brings a series' steps near to those of its real course, and that course's breaks."""
    levels = np.concatenate([[0], np.cumsum(steps)])
    if (flicker := float(_flicker_in(levels))) <= unseen:
        return 0 * levels, np.zeros(len(steps), bool)
    slopes, breaks = real_course(levels / flicker)
    difference = np.diff(np.eye(len(levels)), axis=0)
    ties = difference.T * (strength * _STIFFNESS * ~breaks)
    correction = np.linalg.solve(np.eye(len(levels)) + ties @ difference, ties @ (flicker * slopes - steps))
    return correction * min(flicker / unseen - 1, 1), breaks


def _flicker_in(levels: NDArray[Any]) -> NDArray[Any]:
    """The standard deviation of what goes to and fro, by two measures that ignore a fade or a switch: the distance from
    the running median, and how far each step undoes the last. Time is the first axis."""

    def tamed(values: NDArray[Any]) -> NDArray[Any]:
        limit = 5 * np.median(np.abs(values), axis=0)
        return np.asarray(values.clip(-limit, limit))

    padded = np.pad(levels, [(_MEDIAN_REACH, _MEDIAN_REACH)] + [(0, 0)] * (levels.ndim - 1), mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * _MEDIAN_REACH + 1, axis=0)
    from_median = np.square(tamed(levels - np.sort(windows, axis=-1)[..., _MEDIAN_REACH])).mean(0)
    steps = np.diff(levels, axis=0)
    swings = tamed(steps - np.median(steps, axis=0))
    swings -= swings.mean(0)
    undone = -(swings[1:] * swings[:-1]).sum(0) / max(len(steps) - 1, 1)
    # A light that is switched every few frames escapes the median, but most of its steps are none.
    middling_step = np.sort(np.abs(steps), axis=0)[3 * len(steps) // 5]
    return np.asarray(np.minimum(np.sqrt(np.maximum(from_median, undone)), 2 * middling_step))


def real_course(levels: Matrix) -> tuple[Matrix, Mask]:
    """The slope at each step, and the steps where the course breaks, for levels whose flicker is 1.

    The course is made of level and sloping pieces. Each must save more squared error than chance could, and dynamic
    programming finds the cheapest (Jackson et al. 2005).

    >>> slopes, breaks = real_course(np.array([1.0, -1, 0, 1, -1, 9, 11, 10, 9]))
    >>> breaks.nonzero()[0].tolist(), bool(slopes.any())
    ([4], False)
    """
    time = np.arange(len(levels))
    sums = np.cumsum(np.pad([levels, levels**2, levels * time], ((0, 0), (1, 0))), axis=1)
    total, squares, moment = sums[:, None, 1:] - sums[:, :-1, None]  # by a piece's first frame and its last
    count = (time - time[:, None] + 1).clip(1)
    moment -= total * (time + time[:, None]) / 2
    slope = moment / np.maximum((count**3 - count) / 12, 1e-9) * (count > 2)
    saved = (slope * moment - _SLOPE_COST).clip(0)
    costs = squares - total**2 / count - saved + _BREAK_COST
    cheapest, firsts = np.zeros(len(levels) + 1), []
    for last in range(len(levels)):
        options = cheapest[: last + 1] + costs[: last + 1, last]
        firsts.append(int(options.argmin()))
        cheapest[last + 1] = options.min()
    slopes, breaks, last = np.zeros(len(levels) - 1), np.zeros(len(levels), bool), len(levels) - 1
    while last >= 0:
        first = firsts[last]
        slopes[first:last] = slope[first, last] * saved[first, last] / (saved[first, last] + _SLOPE_COST)
        breaks[first], last = True, first - 1
    return slopes, breaks[1:]


def even_density(exposure: Exposure, strength: float) -> list[Pixels] | None:
    """Each picture's smooth log gain, for what the whole frame's correction leaves. None if that is steady."""
    changes, variances = map(np.stack, zip(*map(_regional_change, exposure.rest), strict=True))
    levels = np.cumsum(np.concatenate([0 * changes[:1], changes]), axis=0)
    flicker = float(np.median(np.square(_flicker_in(levels[:, ::4, ::4])).mean(-1)))
    flicker -= float(np.median(variances[:, ::4, ::4])) + 2 * _UNSEEN**2
    if flicker <= 0:
        return None
    variances += _lasting(levels, flicker)
    variances[exposure.breaks] += np.square(changes[exposure.breaks]).mean(-1, keepdims=True)
    stiffnesses = strength * _REGION_STIFFNESS * half_at(variances, 2 / 3 * flicker)
    flows = (step.flows for step in exposure.rest)
    return steadying_gains([Coupling(*one) for one in zip(changes, stiffnesses, flows, strict=True)])


def _regional_change(step: LightMap) -> tuple[Pixels, Pixels]:
    """The smooth part of a step, and the variance of its error."""
    rough = energy(step.change - blurred(step.change, 1))
    weight = step.weight * half_at(rough, 4 * float(np.median(rough[::2, ::2])) + 1e-5)
    seen = blurred(weight, _REGION_SIGMA) + np.float32(0.01 * weight.mean() + 1e-6)
    change = np.divide(blurred(weight * step.change, _REGION_SIGMA), seen, dtype=np.float32)
    scatter = blurred(weight * energy(step.change - change), _REGION_SIGMA)
    return change, np.divide(0.05 * scatter + 0.1, seen, dtype=np.float32)


def _lasting(levels: Pixels, flicker: float) -> Pixels:
    """For each step, the square of the change across it that chance cannot explain, in one picture or over several."""
    sums, after = np.cumsum(np.concatenate([0 * levels[:1], levels]), axis=0), np.arange(1, len(levels))
    found = np.zeros_like(levels[1:, ..., :1])
    for reach in (1, _MEDIAN_REACH):
        first, stop = (after - reach).clip(0), (after + reach).clip(max=len(levels))
        early, late = (count.astype(np.float32)[:, None, None, None] for count in (after - first, stop - after))
        change = (sums[stop] - sums[after]) / late - (sums[after] - sums[first]) / early
        squares = np.square(change) @ np.full((3, 1), 1 / 3, np.float32)
        found += 3 / reach * (squares - _REGION_CHANCE * flicker * (1 / early + 1 / late)).clip(0)
    return found
