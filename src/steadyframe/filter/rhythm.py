"""Find light that rises and falls to a beat, as it does under mains lamps.

A rhythm is one frequency that stands out in the steps of many places. A fade, a switch and a flash have none.
"""

import functools
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyframe.filter.light_step import LightMap
from steadyframe.filter.maths import Matrix, size_of
from steadyframe.image.pixels import Pixels, resized, shrunk

Phasors = NDArray[np.complex128]
"""A wave's amplitude and phase, in each place."""

_PLACES = 400
_LEAST_STEPS, _ENOUGH_STEPS, _RECENT_STEPS = 10, 20, 40
_LEAST_CYCLES, _ENOUGH_CYCLES = 1.2, 3
_LONGEST_PERIOD = 68
_OVERSAMPLING = 8
_MOST_RHYTHMS = 3
_PROMINENCE = 25.0
"""How many times a rhythm's power must be that of the frequencies around it."""
_LIT_SHARE = 0.15
_FAINTEST = 0.012
_MOST_MISMATCH = 0.03
_QUICK = 0.28
"""In cycles a picture. A coloured light that beats faster is a lamp, unless it glares in two colours by turns."""
_WHITE, _GLARING = 0.4, 0.08


class Cause(Enum):
    LAMPS = auto()
    SIGNAL = auto()
    """A light of a pure colour, such as a police car's, which is meant to flash."""
    MOTION = auto()
    """Blades or slats that pass too fast for the flow to follow."""


class Rhythm(NamedTuple):
    frequency: float
    """In cycles a picture."""
    depth: float
    """The amplitude of the log brightness, where it shows."""
    cause: Cause
    lamps: int

    @property
    def period(self) -> float:
        return 1 / self.frequency


def waves_of(frequency: float, count: int) -> Matrix:
    """(count, 2): the cosine and the sine."""
    phases = 2 * np.pi * frequency * np.arange(count)
    return np.stack([np.cos(phases), np.sin(phases)], axis=1)


def find_rhythms(steps: Sequence[LightMap], recent: int) -> list[Rhythm]:
    """The deepest first. A slow one needs all the steps, and a quick one is sought in those just before `recent`."""
    if len(steps) < _LEAST_STEPS:
        return []
    size = size_of(shrunk(steps[0].weight, _PLACES))
    weights, levels = (np.stack([resized(getattr(step, name), size) for step in steps]) for name in ("weight", "level"))
    changes = np.stack([resized(step.change * step.weight, size) for step in steps]) / weights
    is_followed = np.median(weights[..., 0] / np.square(levels[..., 1] + 1e-3), axis=0) > _MOST_MISMATCH**-2
    # One flash must neither hide a rhythm nor pass for one.
    limit = 3 * np.sort(np.abs(changes), axis=0)[4 * len(steps) // 5]
    changes = changes.clip(-limit, limit)
    found = list(_rhythms_in(changes[:recent][-_RECENT_STEPS:], is_followed))
    if len(steps) > _RECENT_STEPS:
        edge = _ENOUGH_CYCLES / _RECENT_STEPS
        if slow := [one for one in _rhythms_in(changes, is_followed) if one.frequency < 1.1 * edge]:
            found = slow + [one for one in found if one.frequency > 1.2 * edge]
    return sorted(found, key=lambda one: -one.depth)


def _rhythms_in(changes: Pixels, is_followed: NDArray[np.bool_]) -> Iterator[Rhythm]:
    """Each is taken out of the steps before the next is sought."""
    count = len(changes)
    series = (changes - changes.mean(0)).reshape(count, -1)
    for _ in range(_MOST_RHYTHMS):
        if (frequency := _likeliest_frequency(series)) is None:
            return
        waves = np.diff(waves_of(frequency, count + 1), axis=0).astype(np.float32)
        waves -= waves.mean(0)
        gram = waves.T @ waves
        fit = np.linalg.solve(gram + 1e-3 * np.trace(gram) * np.eye(2, dtype=np.float32), waves.T @ series)
        series = series - waves @ fit
        phasors = (fit[0] + 1j * fit[1]).reshape(changes.shape[1:])
        prominence = ((fit * (gram @ fit)).sum(0) / _background(series, frequency)).reshape(phasors.shape).max(2)
        prominence *= is_followed & (np.square(np.abs(phasors)).mean(2) > _FAINTEST**2)
        # With few steps or few cycles, chance makes tall peaks.
        prominence *= min(1, count / _ENOUGH_STEPS) ** 2 * min(1, frequency * count / _ENOUGH_CYCLES) ** 2
        is_lit = prominence > _PROMINENCE
        is_small_lamp = frequency > _QUICK and np.mean(prominence > 4 * _PROMINENCE) > _LIT_SHARE / 3
        if is_lit.mean() < _LIT_SHARE and not is_small_lamp:
            return
        lit = phasors[is_lit]
        depth = float(np.median(np.abs(lit).max(1)))
        yield Rhythm(frequency, depth, _cause_of(phasors, is_lit, frequency, depth), _lamps_in(lit.mean(1)))


def _likeliest_frequency(series: Pixels) -> float | None:
    """Each place has one vote, so that fast motion cannot outshout the rest. None if it is too low to be sure of."""
    frequencies, bases = _bases(len(series))
    votes = np.square(_powers(bases, series) / (np.square(series).sum(0) + 1e-12)).mean(1)
    best = int(votes.argmax())
    low, top, high = np.pad(votes, 1, mode="reflect")[best : best + 3]
    between = np.clip((high - low) / (2 * (2 * top - low - high) + 1e-12), -1, 1)
    return float(frequencies[best] + between * (frequencies[1] - frequencies[0])) if best else None


def _background(series: Pixels, frequency: float) -> Pixels:
    """The power that each series has by chance near a frequency. Uneven exposure has most at the highest."""
    frequencies, bases = _bases(len(series))
    near = np.sort(_powers(bases[np.abs(frequencies - frequency) < 0.15][:: _OVERSAMPLING // 2], series), axis=0)
    overall = np.square(series).mean(0) * (0.5 + np.sin(np.pi * frequency) ** 2)
    return np.maximum(near[len(near) // 2] / np.log(2), overall, dtype=np.float32) + np.float32(1e-12)


def _cause_of(phasors: Phasors, is_lit: NDArray[np.bool_], frequency: float, depth: float) -> Cause:
    """Lamps raise all three channels together, and have a few phases. What moves has every phase, side by side."""
    lit = phasors[is_lit]
    plane = phasors[..., np.abs(lit).sum(0).argmax()] * is_lit
    beside = np.concatenate([(one[1:] * np.conj(one[:-1])).ravel() for one in (plane, plane.T)])
    travel = np.abs(beside.imag).sum() / (np.abs(beside).sum() + 1e-12)
    gathering = max(abs(np.exp(1j * order * np.angle(plane[is_lit])).mean()) for order in (1, 2, 3))
    if gathering < 2 * travel:
        return Cause.MOTION
    strongest = np.take_along_axis(lit, np.abs(lit).argmax(1)[:, None], 1)
    together = (lit * np.conj(strongest)).real
    whiteness = together.min(1).sum() / together.max(1).sum()
    is_signal = whiteness < _WHITE if frequency < _QUICK else whiteness < 0 and depth > _GLARING
    return Cause.SIGNAL if is_signal else Cause.LAMPS


def _lamps_in(phasors: Phasors) -> int:
    """How many phases the lit places gather round."""
    phases = np.linspace(0, 2 * np.pi, 24, endpoint=False)[:, None]
    density = np.exp(8 * np.cos(phases - np.angle(phasors))) @ np.abs(phasors)
    is_peak = (density > np.roll(density, 1)) & (density >= np.roll(density, -1))
    return max(1, int(np.sum(is_peak & (density > 0.15 * density.max()))))


def _powers(bases: Pixels, series: Pixels) -> Pixels:
    parts = np.square(bases.reshape(-1, len(series)) @ series)
    return np.add(parts[::2], parts[1::2], dtype=np.float32)


@functools.lru_cache(maxsize=4)
def _bases(count: int) -> tuple[Matrix, Pixels]:
    """The frequencies to try, and for each an orthonormal pair of waves with no mean."""
    lowest = max(_LEAST_CYCLES / count, 1 / _LONGEST_PERIOD)
    frequencies = np.arange(0.5 - 0.01 / count, lowest, -1 / (_OVERSAMPLING * count))[::-1]
    waves = np.stack([waves_of(frequency, count) for frequency in frequencies])
    return frequencies, np.linalg.qr(waves - waves.mean(1, keepdims=True))[0].mT.astype(np.float32, order="C")


def presence(changes: Pixels, model: Pixels, weights: Pixels, reach: float) -> Pixels:
    """(T + 1, 1, 1, 1): how far the steps near each picture bear out a model of them, as flicker may start or stop."""
    time, weighted = np.arange(len(model) + 1), weights * model
    near = np.exp(-0.5 * np.square((time[:, None] - time[1:] + 0.5) / max(reach, 2)))
    found, expected = (near @ np.einsum("tyxc,tyxc->t", weighted, one) for one in (changes, model))
    return (1.25 * found / (expected + 1e-12)).clip(0, 1).astype(np.float32).reshape(-1, 1, 1, 1)
