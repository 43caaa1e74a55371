"""Lamps that beat with the frame rate, each with shadows of its own.

However many there are, and whatever their phases, a point of the scene sees one sine wave. Its amplitude and phase are
fitted for each pixel, from the steps nearby along the motion. So nothing is blurred, and shadows keep their edges.
"""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from steadyframe.filter.coupling import Coupling
from steadyframe.filter.light_step import LightMap, after_gains, steadying_gains
from steadyframe.filter.maths import Matrix, energy, half_at, mixed, size_of
from steadyframe.filter.rhythm import Rhythm, waves_of
from steadyframe.image.flow import pull
from steadyframe.image.pixels import Pixels, blurred, resized

LONGEST_BEAT = 11
"""In pictures. The steps of a slower one are too faint to be measured pixel by pixel."""
LAMP_REACH = 14
_MEMORY = 0.5
"""In periods. A fit over more is spoilt by the flow's errors, and by lamps that beat at nearly the same rate."""
_OUTLIER = 6.0
"""In the rhythm's usual steps."""
_SPREAD = 2.0
"""How far a pixel's amplitude may be from its surroundings', in the rhythm's usual depth."""
_APART = 0.08
"""In cycles a picture. One fit takes in the rhythms that are nearer to its own."""
_SMOOTHING_REACH = 3
_STIFFNESS = 15.0
_FAINT = 0.02
_SLOW_PX = 1.5
_MISMATCH_COST = 30.0

Sums = list[Pixels]
"""The normal equations, in fours, which warp fastest. The first two hold the colours' products with the cosine's and
the sine's step, and the square of that step. The third has the product of the two steps in its last channel."""


def lamp_reach(rhythms: Sequence[Rhythm]) -> int:
    """The pictures on each side that `lamp_gains` should be given."""
    return min(round(1.5 * max(one.period for one in rhythms)) + 1, LAMP_REACH)


def lamp_gains(steps: Sequence[LightMap], rhythms: Sequence[Rhythm], wanted: range, strength: float) -> list[Pixels]:
    """The log gains that cancel the rhythms, for the wanted pictures. Step t leads from picture t to the next."""
    around = range(max(wanted.start - _SMOOTHING_REACH, 0), min(wanted.stop + _SMOOTHING_REACH, len(steps) + 1))
    gains, main = _fitted_gains(steps, rhythms[0], around), rhythms[0]
    rest = after_gains(steps[around.start :], gains)
    others = (one for one in rhythms if abs(one.frequency - main.frequency) > _APART and one.depth > main.depth / 4)
    if other := next(others, None):
        more = _fitted_gains(rest, other, range(len(around)))
        rest = after_gains(rest, more)
        gains = [one + extra for one, extra in zip(gains, more, strict=True)]
    smoothing = _smoothing(rest, main.depth, strength)
    inside = (picture - around.start for picture in wanted)
    return [gains[at] + resized(smoothing[at], size_of(gains[at])) for at in inside]


def _fitted_gains(steps: Sequence[LightMap], rhythm: Rhythm, wanted: range) -> list[Pixels]:
    waves, decay = waves_of(rhythm.frequency, len(steps) + 1), math.exp(-rhythm.frequency / _MEMORY)
    limit = _OUTLIER * rhythm.depth * 2 * math.sin(math.pi * rhythm.frequency)
    own = [_sums(step, cause, limit) for step, cause in zip(steps, np.diff(waves, axis=0), strict=True)]

    def added(sums: Sums, others: Sums | None, share: float) -> Sums:
        return [np.atleast_3d(cv2.scaleAdd(b, share, a)) for a, b in zip(sums, others, strict=True)] if others else sums

    def moved(sums: Sums, flow: Pixels) -> Sums:
        return [pull(one, flow, cv2.INTER_LINEAR) for one in sums]

    pasts: list[Sums] = [[]]
    for sums, step in zip(own[: wanted.stop - 1], steps, strict=False):
        pasts.append(added(sums, moved(pasts[-1], step.flows[0]), decay))
    gains, future = [], Sums()
    for index in reversed(range(wanted.start, len(waves))):
        if index < len(steps):
            future = moved(added(own[index], future, decay), steps[index].flows[1])
        if index in wanted:
            past = pasts.pop()
            gains.append(_gain(added(past, future, 1) if past else future, waves[index], _SPREAD * rhythm.depth))
    return gains[::-1]


def _sums(step: LightMap, cause: Matrix, limit: float) -> Sums:
    weight = step.weight * np.square(half_at(energy(step.change), limit**2))
    data = np.asarray(cv2.merge([step.change * mixed(weight, np.ones((3, 1))), weight]), np.float32)
    return [mixed(data, np.diag([one] * 3 + [one * one])) for one in cause] + [weight * np.float32(cause.prod())]


def _gain(sums: Sums, wave: Matrix, spread: float) -> Pixels:
    """A pixel that has seen little leans on the pixels around it."""
    size = size_of(sums[0])
    around = _fitted([blurred(resized(one, (size[0] // 4, size[1] // 4)), 1) for one in sums], 0.005 / spread**2)
    leaning: list[Any] = [
        cv2.scaleAdd(resized(prior, size), spread**-2, one) for one, prior in zip(sums, around, strict=False)
    ]
    cosines, sines = _fitted([*leaning, sums[2]], spread**-2)
    return np.asarray(
        cv2.cvtColor(cv2.addWeighted(cosines, -wave[0], sines, -wave[1], 0), cv2.COLOR_RGBA2RGB), np.float32
    )


def _fitted(sums: Sums, ridge: float) -> tuple[Pixels, Pixels]:
    """The cosine's and the sine's amplitudes, with nothing in the fourth channel."""
    first, second, both = sums[0][..., 3:] * 1.001 + ridge, sums[1][..., 3:] * 1.001 + ridge, sums[2]
    scale = 1 / (first * second - both * both)
    first, second, both = (mixed(one * scale, np.array([[1.0], [1], [1], [0]])) for one in (first, second, both))
    return second * sums[0] - both * sums[1], first * sums[1] - both * sums[0]


def _smoothing(steps: Sequence[LightMap], depth: float, strength: float) -> list[Pixels]:
    """Real lamps are no pure waves, and a codec roughens them. So the faint change that is left is smoothed away too,
    where the scene moves slowly and the flow fits."""
    size, couplings = (steps[0].change.shape[1] // 2, steps[0].change.shape[0] // 2), []
    for step in steps:
        weight = np.sqrt(step.weight.clip(1e-6))
        seen = blurred(resized(weight, size), 0.4)
        change, level = blurred(resized(step.change * weight, size), 0.4) / seen, resized(step.level, size)
        back, ahead = (resized(flow, size) / np.float32(2) for flow in step.flows)
        is_faint = half_at(np.square(blurred(energy(change * level), 0.7)), _FAINT**4)
        is_slow = half_at(energy(back), _SLOW_PX**2 / 8)
        fits = half_at(_MISMATCH_COST * energy(level) / np.square(seen), depth**2)
        couplings.append(Coupling(change, strength * _STIFFNESS * is_faint * is_slow * fits, (back, ahead)))
    return steadying_gains(couplings)
