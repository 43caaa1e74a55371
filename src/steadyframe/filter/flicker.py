"""Split an output's change along the motion into what the source caused, which must stay, and flicker."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadyframe.filter.maths import energy, frame_mean, grey, half_at, size_of, variance
from steadyframe.filter.response import Evidence, Response, respond
from steadyframe.filter.scene import Step
from steadyframe.image.flow import pull
from steadyframe.image.pixels import Pixels, blurred, resized

Average = Callable[[Pixels], Pixels]

_REGION_SIGMA = 1.0
_BLIND_REGION_SIGMA = 2.0
_UNFORESEEN = 0.35
"""The share of the response to a real change that the fitted curve may get wrong."""
_SCATTER = 0.05
_WHOLE_SCATTER = 0.003
_LEAST_DOUBT = 4e-6
_LOCAL_RIDGE = 0.3


class Shift(NamedTuple):
    """A change of tone from one frame to the next. The whole frame's has one pixel."""

    tone: Pixels
    """(H, W, 2C): the logarithm of each channel's gain, then each channel's offset."""
    energy: Pixels
    """The square of what it does to the picture."""
    doubt: Pixels
    """The square of how wrong that may be."""
    real: Pixels
    """The change in brightness that may be real: the source's or, if there is none, this one's own."""


@dataclass(frozen=True)
class Flicker:
    whole: Shift
    regional: Shift
    """What is left after `whole`."""
    response: Response | None
    variance: float


def find_flicker(earlier: Pixels, later: Pixels, step: Step, known: Evidence | None) -> tuple[Flicker, Evidence | None]:
    """Takes two outputs at the guide's size. With no source, nothing is `known` and every change is put down here."""
    grid = size_of(step.change)
    before, after = resized(pull(earlier, step.back.flow), grid), resized(later, grid)
    # The gain is fitted to the level midway. Against either end, noise would pass for one.
    change, level = after - before, (after + before) / np.float32(2)
    spread, response = variance(level), None
    if known is not None:
        response, known = respond(known, step, level, change)
        change -= response.expected

    # Where the output's own edges do not line up, the flow is wrong, whatever the source says.
    rough = blurred(energy(change - blurred(change, 1)), 0.7)
    weights = step.agreement * half_at(rough, 4 * float(np.median(rough[::2, ::2])) + 1e-3 * spread)

    def region_mean(values: Pixels) -> Pixels:
        return blurred(values, _BLIND_REGION_SIGMA if known is None else _REGION_SIGMA)

    whole, everywhere = _fit_tone(change, level, weights, frame_mean, 0.01 * spread)
    change -= everywhere
    if known is None:
        regional, here = _fit_gain(change, level, weights, region_mean)
    else:
        regional, here = _fit_tone(change, level, weights, region_mean, _LOCAL_RIDGE * spread)

    seen, seen_here = frame_mean(weights) + 1e-3, region_mean(weights) + 1e-3
    doubt = _WHOLE_SCATTER * frame_mean(weights * energy(change)) + _LEAST_DOUBT / 10 * spread
    doubt_here = _SCATTER * region_mean(weights * energy(change - here)) / seen_here + _LEAST_DOUBT * spread
    real, real_here = frame_mean(everywhere), here
    if known is not None:
        relit = step.change * np.float32((spread / step.variance) ** 0.5)
        relit_here = region_mean(weights * relit) / seen_here
        relit = _fit_tone(relit, step.level, weights, frame_mean, 1e-6)[1]
        doubt += _UNFORESEEN**2 * frame_mean(energy(relit))
        doubt_here += _UNFORESEEN**2 * energy(relit_here)
        real, real_here = frame_mean(grey(relit)), grey(relit_here)
    return Flicker(
        Shift(whole, frame_mean(energy(everywhere)), doubt / np.square(seen), real),
        Shift(regional, region_mean(energy(here)), doubt_here / seen_here, real_here),
        response,
        spread,
    ), known


def _fit_tone(change: Pixels, level: Pixels, weights: Pixels, average: Average, ridge: float) -> tuple[Pixels, Pixels]:
    """The gain and offset that best explain the change, and the change that they make."""
    weights = weights.repeat(level.shape[2], 2)
    total, weighted = average(weights) + 1e-3, weights * level
    mean_change, mean_level = average(weights * change) / total, average(weighted) / total
    covariance = average(weighted * change) / total - mean_change * mean_level
    gain = covariance / ((average(weighted * level) / total - mean_level**2).clip(0) + ridge)
    offset = mean_change - gain * mean_level
    return np.dstack([gain, offset]), np.asarray(gain * level + offset, np.float32)


def _fit_gain(change: Pixels, level: Pixels, weights: Pixels, average: Average) -> tuple[Pixels, Pixels]:
    """As `_fit_tone` with no offset, since light and exposure multiply."""
    weighted = weights * level
    gain = average(weighted * change) / (average(weighted * level) + 1e-3 * average(weights) + 1e-6)
    return np.dstack([gain, np.zeros_like(gain)]), np.asarray(gain * level, np.float32)
