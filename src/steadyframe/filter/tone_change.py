"""Split an output's change along the motion into what the source caused, which must stay, and flicker."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadyframe.filter.maths import Matrix, energy, frame_mean, grey, half_at, size_of, variance
from steadyframe.filter.motion import Step
from steadyframe.image.flow import pull
from steadyframe.image.pixels import Pixels, blurred, resized

_MEMORY = 0.9
_RIDGE = 0.1
_TOE = 0.06

Average = Callable[[Pixels], Pixels]

_REGION_SIGMA = 1.0
_UNFORESEEN = 0.35
"""The share of the response to a real change that the fitted curve may get wrong."""
_SCATTER = 0.05
_WHOLE_SCATTER = 0.003
_LEAST_VARIANCE = 4e-6
_LOCAL_RIDGE = 0.3


class ResponseSums(NamedTuple):
    """The normal equations of the response, as decaying sums over the steps, in which flicker averages out."""

    gram: Matrix | float = 0.0
    cross: Matrix | float = 0.0
    energy: float = 0.0


class Response(NamedTuple):
    """How the output follows a change in the source, such as a fade or a lamp."""

    expected: Pixels
    """The output's change that the source's explains."""
    slope: Matrix
    """(C, 3): the straight line nearest to it."""
    invented: float
    """The share of the output's contrast that is no function of the source's colour: little for an upscaler."""


def respond(known: ResponseSums, step: Step, level: Pixels, change: Pixels) -> tuple[Response, ResponseSums]:
    """The frame itself suggests a tone curve, by how its bright and dark parts came out. The changes then amend it, by
    ridge regression: a faint change in the source must not explain a large one in the output."""
    before, after = (_curves(step.source.level + half * step.source.change) for half in (-0.5, 0.5))
    causes = after - before
    places, levels = (_rows(one - frame_mean(one))[::3] for one in (before + after, 2 * level))
    suggested = _regressed(places.T @ places, places.T @ levels, 0)
    invented = float(np.square(levels - places @ suggested).sum() / (np.square(levels).sum() + 1e-9))
    suggested *= (1 - invented) ** 4

    weighted = _rows(causes * step.source.agreement).T
    gram = _MEMORY * known.gram + weighted @ _rows(causes)
    cross = _MEMORY * known.cross + weighted @ _rows(change)
    total = _MEMORY * known.energy + float(np.sum(step.source.agreement * energy(change)))
    curve = suggested + _regressed(
        gram, cross - gram @ suggested, _RIDGE * total * step.source.variance / variance(level)
    )
    expected = (causes @ curve.astype(np.float32)).astype(np.float32)
    slope = _regressed(gram[:3, :3], gram[:3] @ curve, 0).T
    return Response(expected, slope, invented), ResponseSums(gram, cross, total)


def _curves(colours: Pixels) -> Pixels:
    """Each channel as it is and with its shadows stretched. Between them they make up most tone curves."""
    return np.dstack([colours, np.log(colours.clip(0) + _TOE) / 3])


def _rows(pixels: Pixels) -> Matrix:
    return pixels.reshape(-1, pixels.shape[2]).astype(np.float64)


def _regressed(gram: Matrix, cross: Matrix, ridge: float) -> Matrix:
    return np.asarray(
        np.linalg.solve(gram + (ridge + 1e-4 * np.trace(gram) + 1e-9) * np.eye(len(gram)), cross), np.float64
    )


class ToneChange(NamedTuple):
    """A change of tone from one frame to the next. The whole frame's has one pixel."""

    tone: Pixels
    """(H, W, 2C): the logarithm of each channel's gain, then each channel's offset."""
    energy: Pixels
    """The mean square of the change that it makes to the picture."""
    variance: Pixels
    """Of the error in measuring it, in the units of `energy`."""
    real: Pixels
    """The source's own change in brightness."""


@dataclass(frozen=True)
class ToneFlicker:
    whole: ToneChange
    regional: ToneChange
    """What is left after `whole`."""
    response: Response
    picture_variance: float


def find_flicker(earlier: Pixels, later: Pixels, step: Step, known: ResponseSums) -> tuple[ToneFlicker, ResponseSums]:
    """Takes two outputs at the guide's size."""
    source, grid = step.source, size_of(step.source.change)
    before, after = resized(pull(earlier, step.back.flow), grid), resized(later, grid)
    # The gain is fitted to the level midway. Against either end, noise would pass for one.
    change, level = after - before, (after + before) / np.float32(2)
    spread = variance(level)
    response, known = respond(known, step, level, change)
    change -= response.expected

    # Where the output's own edges do not line up, the flow is wrong, whatever the source says.
    rough = blurred(energy(change - blurred(change, 1)), 0.7)
    weights = source.agreement * half_at(rough, 4 * float(np.median(rough[::2, ::2])) + 1e-3 * spread)

    def region_mean(values: Pixels) -> Pixels:
        return blurred(values, _REGION_SIGMA)

    whole, everywhere = _fit_tone(change, level, weights, frame_mean, 0.01 * spread)
    change -= everywhere
    regional, here = _fit_tone(change, level, weights, region_mean, _LOCAL_RIDGE * spread)

    seen, seen_here = frame_mean(weights) + 1e-3, region_mean(weights) + 1e-3
    error = _WHOLE_SCATTER * frame_mean(weights * energy(change)) + _LEAST_VARIANCE / 10 * spread
    error_here = _SCATTER * region_mean(weights * energy(change - here)) / seen_here + _LEAST_VARIANCE * spread
    relit = source.change * np.float32((spread / source.variance) ** 0.5)
    relit_here = region_mean(weights * relit) / seen_here
    relit = _fit_tone(relit, source.level, weights, frame_mean, 1e-6)[1]
    error += _UNFORESEEN**2 * frame_mean(energy(relit))
    error_here += _UNFORESEEN**2 * energy(relit_here)
    real, real_here = frame_mean(grey(relit)), grey(relit_here)
    return ToneFlicker(
        ToneChange(whole, frame_mean(energy(everywhere)), error / np.square(seen), real),
        ToneChange(regional, region_mean(energy(here)), error_here / seen_here, real_here),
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
