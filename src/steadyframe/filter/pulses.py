"""Slow pulses: a light whose beat is nearly a multiple of the frame rate, so that it swells and sinks slowly."""

from collections.abc import Sequence

import numpy as np

from steadyframe.filter.light_step import LightMap
from steadyframe.filter.maths import energy
from steadyframe.filter.rhythm import Rhythm, presence, waves_of
from steadyframe.image.pixels import Pixels, blurred

_MEMORY = 2.0
"""In periods."""
_SIGMA = 2.0
_PRIOR = 0.1


def pulse_gains(steps: Sequence[LightMap], rhythm: Rhythm, centre: int) -> Pixels:
    """(T, H, W, 3): the smooth log gains that cancel a rhythm, as it is around the picture `centre`.

    The wave is fitted together with a steady slope, so a fade stays. Each region leans on the whole frame's fit.
    """
    waves = waves_of(rhythm.frequency, len(steps) + 1).astype(np.float32)
    causes = np.column_stack([np.diff(waves, axis=0), np.ones(len(steps), np.float32)])
    changes, weights = np.stack([step.change for step in steps]), _weights(steps, rhythm, centre)
    gram = np.tensordot(weights[..., 0], causes[:, :, None] * causes[:, None], (0, 0))
    cross = np.tensordot(weights * changes, causes, (0, 0)).mT
    whole_gram = gram.mean((0, 1))
    ridge = np.diag([1e-3 * np.trace(whole_gram[:2, :2])] * 2 + [1e-9])
    whole, prior = np.linalg.solve(whole_gram + ridge, cross.mean((0, 1))), _PRIOR * whole_gram + ridge
    gram, cross = (blurred(one.reshape(*one.shape[:2], 9), _SIGMA).reshape(one.shape) for one in (gram, cross))
    amplitudes = np.linalg.solve(gram + prior, cross + prior @ whole)[:, :, :2].astype(np.float32)
    light = np.tensordot(waves, amplitudes, (1, 2))
    return -light * presence(changes, np.diff(light, axis=0), weights, rhythm.period / 4)


def _weights(steps: Sequence[LightMap], rhythm: Rhythm, centre: int) -> Pixels:
    """They fall with the distance in time, for a place that stands out, and for a step that does, such as a switch."""
    usual = [np.median(step.change[::3, ::3], axis=(0, 1)) for step in steps]
    apart = np.stack([energy(step.change - one) for step, one in zip(steps, usual, strict=True)])
    limit = 4 * np.quantile(apart[:, ::3, ::3], 0.75).item() + 1e-9
    weights = np.stack([step.weight for step in steps]) / (1 + apart / limit)
    sizes = np.abs(usual).mean(1)
    shares = np.exp(-0.5 * np.square((np.arange(len(steps)) - centre) / max(_MEMORY * rhythm.period, 12)))
    shares /= 1 + (sizes / (3 * np.quantile(sizes, 0.75) + 1e-6)) ** 8
    return np.multiply(weights, (shares / weights.mean((1, 2, 3)))[:, None, None, None], dtype=np.float32)
