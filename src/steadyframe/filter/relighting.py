"""Look for each kind of flicker that footage can have by itself, and add up the gains that cancel them.

Each kind is sought in what the last one leaves: rolling bands, slow pulses, uneven exposure, and then either lamps or
uneven density. Nothing is resampled, and where no kind is found there is nothing to do.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steadyframe.filter import findings
from steadyframe.filter.bands import find_bands
from steadyframe.filter.exposure import even_density, even_exposure
from steadyframe.filter.lamps import LONGEST_BEAT, lamp_gains, lamp_reach
from steadyframe.filter.light_step import BLACK, LightStep, after_gains
from steadyframe.filter.maths import grey, mixed, size_of
from steadyframe.filter.pulses import pulse_gains
from steadyframe.filter.rhythm import Cause, Rhythm, find_rhythms
from steadyframe.image.pixels import Pixels, resized

_PAST, _FUTURE = 32, 28
"""The pictures around a block in which all but slow pulses are sought."""
_UNDER_A_KEY = 0.02
"""Evening the exposure any more would pull a key frame toward its neighbours."""
_UNSEEN = 0.004
_MARGIN = 0.02
"""How near a value is to black or white if it counts as such."""
_BLOWN_SHARE = 0.01


class Relighting(NamedTuple):
    """For one picture, at the guide's size."""

    log_gain: Pixels
    offset: Pixels

    def plus(self, other: "Relighting", share: float) -> "Relighting":
        return Relighting(self.log_gain + share * other.log_gain, self.offset + share * other.offset)

    def applied_to(self, values: Pixels) -> Pixels:
        """In place, at any size."""
        log_gain, offset = self if values.shape[2] == 3 else map(grey, self)
        values *= resized(np.exp(log_gain), size_of(values))
        if offset.any():
            values += resized(offset, size_of(values))
        return values


def relight(
    steps: Sequence[LightStep], wanted: range, smalls: Sequence[Pixels], strength: float, *, keyed: bool
) -> tuple[list[Relighting | None], list[str]]:
    """For the wanted pictures, which `smalls` show, and what was found. Step t leads from picture t to the next."""
    if not steps:
        return [None], []
    search = _Search(steps, wanted, strength)
    rhythms = search.take_out_pulses() if search.trusts_flow else []
    beats = [one for one in rhythms if one.cause is Cause.LAMPS and one.period <= LONGEST_BEAT]
    cause = rhythms[0].cause if rhythms else None
    if cause is not Cause.SIGNAL:
        by_region = search.trusts_flow and not beats and cause is not Cause.MOTION
        search.even(strength * (_UNDER_A_KEY if keyed else 1), by_region=by_region)
    if not search.found:
        return [None] * len(wanted), []
    return [*(search.with_lamps(beats) if beats else search.without_lamps(smalls))], search.found


class _Search:
    """The gains found so far for the pictures near a block, and what they leave of the steps."""

    def __init__(self, steps: Sequence[LightStep], wanted: range, strength: float) -> None:
        first, last = max(wanted.start - _PAST, 0), min(wanted.start + _FUTURE, len(steps))
        self._steps, self._wanted = steps[first:last], range(wanted.start - first, wanted.stop - first)
        self._strength, self._share = strength, min(strength, 1) ** 0.5
        self._rest, self._first = [step.cells for step in steps], first
        self._gains = np.zeros((last - first + 1, *steps[0].cells.change.shape), np.float32)
        self._lifts, self._pivots = np.zeros((2, len(self._gains), 3), np.float32)
        self._bands = find_bands(self._steps)
        self.trusts_flow = not (self._bands and self._bands.drags_flow)
        self.found: list[str] = []
        if self._bands:
            self.found.append(findings.of_bands(self._bands.number))
            gains = [self._bands.gain(at, size_of(self._gains[0])) for at in range(len(self._gains))]
            self._rest, self._first = after_gains(self._rest[first:], gains), 0

    def take_out_pulses(self) -> list[Rhythm]:
        """Gives all the rhythms. Those of lamps leave the steps too, but their gains are for `with_lamps` to find."""
        rhythms = find_rhythms(self._rest, self._first + len(self._steps))
        if signals := [one for one in rhythms if one.cause is Cause.SIGNAL and one.depth > rhythms[0].depth / 2]:
            return signals
        flickers = [one for one in rhythms if one.cause is Cause.LAMPS]
        for rhythm in flickers:
            gains = pulse_gains(self._rest, rhythm, self._first + self._wanted[len(self._wanted) // 2])
            changes = zip(self._rest, np.diff(gains, axis=0), strict=True)
            self._rest = [step._replace(change=step.change + change) for step, change in changes]
            if rhythm.period > LONGEST_BEAT:
                self._gains += self._share * gains[self._first :][: len(self._gains)]
        self.found += [findings.of_rhythm(one) for one in flickers[:1]]
        return rhythms

    def even(self, strength: float, *, by_region: bool) -> None:
        exposure = even_exposure(self._rest[self._first :][: len(self._steps)], strength)
        self._gains += exposure.gains[:, None, None]
        self._lifts, self._pivots = exposure.lifts, exposure.pivots
        if by_region and (density := even_density(exposure, strength)):
            self._gains += np.stack(density)
        if not self.found and max(np.abs(self._gains).max(), np.abs(self._lifts).max()) > _UNSEEN:
            self.found.append(findings.UNEVEN)

    def without_lamps(self, smalls: Sequence[Pixels]) -> list[Relighting]:
        relightings = []
        is_blown = all(np.mean(np.abs(small[::4, ::4] - 1) < _MARGIN) > _BLOWN_SHARE for small in smalls)
        for at, small in zip(self._wanted, smalls, strict=True):
            gain = self._gain(at, size_of(small)) - self._lifts[at]
            # Black bars are no part of the picture, and are not lifted with it.
            offset = mixed((small / _MARGIN).clip(0, 1), np.diag(self._lifts[at] * self._pivots[at]))
            if is_blown:  # a highlight that is blown out has not followed the light, and must not turn grey
                follows = (np.abs(small - 1) / (np.abs(gain) + _MARGIN)).clip(0, 1)
                gain, offset = np.maximum(gain, follows * gain), follows * offset
            relightings.append(Relighting(gain, offset))
        return relightings

    def with_lamps(self, beats: Sequence[Rhythm]) -> list[Relighting]:
        first, last = max(self._wanted.start - lamp_reach(beats), 0), self._wanted[-1] + lamp_reach(beats)
        steps = [step.pixels for step in self._steps[first:last] if step.pixels]
        gains = [self._gain(first + at, size_of(steps[0].change)) for at in range(len(steps) + 1)]
        if self._bands or self._gains.any():
            steps = after_gains(steps, gains)
        wanted = range(self._wanted.start - first, self._wanted.stop - first)
        lamps = zip(wanted, lamp_gains(steps, beats, wanted, self._strength), strict=True)
        totals = (gains[at] + self._share * gain for at, gain in lamps)
        return [Relighting(total, np.float32(BLACK) * np.expm1(total)) for total in totals]

    def _gain(self, at: int, size: tuple[int, int]) -> Pixels:
        gain = resized(self._gains[at], size)
        return gain + self._share * self._bands.gain(at, size) if self._bands else gain
