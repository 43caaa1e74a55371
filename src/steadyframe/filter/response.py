"""How the output follows a change in the source, such as a fade or a lamp. That much of its own change is real."""

from typing import NamedTuple

import numpy as np

from steadyframe.filter.maths import Matrix, energy, frame_mean, variance
from steadyframe.filter.scene import Step
from steadyframe.image.pixels import Pixels

_MEMORY = 0.9
_RIDGE = 0.1
_TOE = 0.06


class Evidence(NamedTuple):
    """Fading sums over the steps so far. Over several, flicker averages out and the response stays."""

    gram: Matrix | float = 0.0
    cross: Matrix | float = 0.0
    energy: float = 0.0


class Response(NamedTuple):
    expected: Pixels
    """The output's change that the source's explains."""
    slope: Matrix
    """(C, 3): the straight line nearest to it."""
    invented: float
    """The share of the output's contrast that is no function of the source's colour: little for an upscaler."""


def respond(known: Evidence, step: Step, level: Pixels, change: Pixels) -> tuple[Response, Evidence]:
    """The frame itself suggests a tone curve, by how its bright and dark parts came out. The changes then amend it, by
    ridge regression: a faint change in the source must not explain a large one in the output."""
    before, after = (_curves(step.level + half * step.change) for half in (-0.5, 0.5))
    causes = after - before
    places, levels = (_rows(one - frame_mean(one))[::3] for one in (before + after, 2 * level))
    suggested = _regressed(places.T @ places, places.T @ levels, 0)
    invented = float(np.square(levels - places @ suggested).sum() / (np.square(levels).sum() + 1e-9))
    suggested *= (1 - invented) ** 4

    weighted = _rows(causes * step.agreement).T
    gram = _MEMORY * known.gram + weighted @ _rows(causes)
    cross = _MEMORY * known.cross + weighted @ _rows(change)
    total = _MEMORY * known.energy + float(np.sum(step.agreement * energy(change)))
    curve = suggested + _regressed(gram, cross - gram @ suggested, _RIDGE * total * step.variance / variance(level))
    expected = (causes @ curve.astype(np.float32)).astype(np.float32)
    slope = _regressed(gram[:3, :3], gram[:3] @ curve, 0).T
    return Response(expected, slope, invented), Evidence(gram, cross, total)


def _curves(colours: Pixels) -> Pixels:
    """Each channel as it is and with its shadows stretched. Between them they make up most tone curves."""
    return np.dstack([colours, np.log(colours.clip(0) + _TOE) / 3])


def _rows(pixels: Pixels) -> Matrix:
    return pixels.reshape(-1, pixels.shape[2]).astype(np.float64)


def _regressed(gram: Matrix, cross: Matrix, ridge: float) -> Matrix:
    return np.asarray(
        np.linalg.solve(gram + (ridge + 1e-4 * np.trace(gram) + 1e-9) * np.eye(len(gram)), cross), np.float64
    )
