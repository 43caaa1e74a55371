"""How stiffly to tie each frame to the last: as much as the flicker found outweighs the doubt in measuring it."""

from collections.abc import Sequence

import numpy as np

from steadyframe.filter.chain import Spring
from steadyframe.filter.flicker import Flicker, Shift
from steadyframe.filter.maths import half_at

MOST_STIFFNESS = 800.0
_STIFFNESS = 30.0
_MOST_BLIND_STIFFNESS = 300.0
_SIGNIFICANT = 3.0
_BLIND_SIGNIFICANT = 1.0
_OUTLIER = 4.0
_TREND_REACH = 4
_TREND_SIGNIFICANT = 2.5


def with_source(flickers: Sequence[Flicker], strength: float) -> tuple[list[Spring], list[Spring]]:
    """For the whole frame and for its regions. The flicker is judged mostly where the source held still."""

    def springs(shifts: list[Shift]) -> list[Spring]:
        excess = sum(float(np.mean(shift.energy / shift.doubt)) - _SIGNIFICANT for shift in shifts)
        found = max(excess, 0) / sum(float(np.mean(1 / shift.doubt)) for shift in shifts)
        return [_spring(shift, found, MOST_STIFFNESS, strength) for shift in shifts]

    return springs([one.whole for one in flickers]), springs([one.regional for one in flickers])


def without_source(flickers: Sequence[Flicker], strength: float) -> tuple[list[Spring], list[Spring]]:
    """Flicker goes to and fro all the time. So a trend is a real fade, and a lone jump is a real lamp or flash."""

    def springs(shifts: list[Shift], found: float) -> list[Spring]:
        doubts = (shift.doubt + _STIFFNESS * (shift.energy - _OUTLIER**2 * found).clip(0) for shift in shifts)
        doubted = (shift._replace(doubt=doubt) for shift, doubt in zip(shifts, doubts, strict=True))
        return [_spring(shift, found, _MOST_BLIND_STIFFNESS, strength) for shift in doubted]

    steps = np.array([one.brightening for one in flickers])
    # The scatter of each frame's brightness, from second differences, which a fade does not have.
    scatter = 1.48 * float(np.median(np.abs(np.diff(steps)))) / 6**0.5 if len(steps) > 1 else 0
    whole = []
    for index, flicker in enumerate(flickers):
        near = slice(max(0, index - _TREND_REACH), index + _TREND_REACH + 1)
        trend, chance = float(steps[near].mean()), _TREND_SIGNIFICANT * scatter * 2**0.5 / len(steps[near])
        real = max(0, 1 - chance**2 / (trend**2 + 1e-18))
        fade = real * np.mean([one.whole.tone for one in flickers[near]], axis=0)
        tone, energy, doubt = flicker.whole
        whole.append(Shift(tone - fade, energy, doubt + (real * trend) ** 2))
    regional = [one.regional for one in flickers]
    found = 2 * scatter**2 - _BLIND_SIGNIFICANT * float(np.median([one.whole.doubt for one in flickers]))
    typical = np.median([(one.energy - _BLIND_SIGNIFICANT * one.doubt)[::3, ::3] for one in regional])
    return springs(whole, max(found, 0)), springs(regional, max(float(typical), 0))


def _spring(shift: Shift, found: float, most: float, strength: float) -> Spring:
    return Spring(shift.tone, np.float32(strength * most) * half_at(shift.doubt, _STIFFNESS * found / most + 1e-20))
