"""A smooth field of colour matrices that takes a frame to a wanted look, where that is known, and guesses elsewhere."""

from collections.abc import Sequence

import numpy as np

from steadyframe.filter.maths import frame_mean, size_of, variance
from steadyframe.image.pixels import Pixels, blurred, resized

_RIDGES = (0.002, 0.01, 0.05)
_LITTLE_SEEN = 0.03


def fit_recolouring(planes: Pixels, wanted: Pixels, known: Pixels, sigmas: Sequence[float]) -> Pixels:
    """(H, W, C + 1, C): what to add for each channel's value, and for a constant. The whole frame is fitted first and
    then ever smaller regions, so that a place with nothing known follows the things around it that have its colour."""
    channels, size = planes.shape[2], (planes.shape[1] // 2, planes.shape[0] // 2)
    inputs = np.dstack([planes, np.ones_like(known)])
    products = (known * inputs)[..., None] * np.dstack([inputs, wanted - planes])[..., None, :]
    pooled = resized(products.reshape(*known.shape[:2], -1), size)
    matrices = np.zeros((*size[::-1], channels + 1, channels), np.float32)
    for near, ridge in zip([frame_mean(pooled), *(blurred(pooled, sigma) for sigma in sigmas)], _RIDGES, strict=False):
        gram, cross = np.split(near.reshape(*near.shape[:2], channels + 1, -1), [channels + 1], axis=3)
        # A gain is charged for what it does across the region's colours, and a level for what it does to their mean.
        centre = gram[..., -1:] / (gram[..., -1:, -1:] + 1e-9)
        spread = np.diag([ridge * variance(planes)] * channels + [1e-6])
        matrices += np.linalg.solve(gram + spread + _LITTLE_SEEN**2 * centre * centre.mT, cross - gram @ matrices)
    return matrices


def recoloured(planes: Pixels, matrices: Pixels) -> Pixels:
    *gains, offset = (resized(np.ascontiguousarray(row), size_of(planes)) for row in np.moveaxis(matrices, 2, 0))
    result = planes + offset
    for channel, gain in enumerate(gains):
        result += gain * planes[..., channel : channel + 1]
    return result
