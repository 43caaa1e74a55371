"""Arithmetic on frames, through OpenCV: NumPy is several times slower along an axis as short as the channels."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from steadyframe.image.pixels import Pixels, in_fours

Matrix = NDArray[np.float64]


def mixed(pixels: Pixels, matrix: Matrix) -> Pixels:
    """Each pixel's channels, times the matrix."""
    return np.atleast_3d(np.asarray(cv2.transform(pixels, matrix)))


def grey(pixels: Pixels) -> Pixels:
    """(H, W, 1): the mean of the channels."""
    if pixels.shape[2] > 128:  # more than OpenCV takes
        return np.asarray(pixels.mean(2, keepdims=True))
    return mixed(pixels, np.full((1, pixels.shape[2]), 1 / pixels.shape[2]))


def energy(pixels: Pixels) -> Pixels:
    return grey(pixels * pixels)


def frame_mean(pixels: Pixels) -> Pixels:
    """(1, 1, C)."""
    rows = pixels.reshape(1, -1, pixels.shape[2])
    return np.full((1, 1, rows.shape[1]), 1 / rows.shape[1], np.float32) @ rows


def variance(pixels: Pixels) -> float:
    """The mean of each channel's, and never 0."""
    return float(np.mean(np.square(pixels - frame_mean(pixels)))) + 1e-6


def half_at(error: Pixels, limit: Pixels | float) -> Pixels:
    """A weight that is 1 for no error and a half at the limit."""
    return np.divide(limit, error + limit, dtype=np.float32)


def blend_into(other: Pixels, own: Pixels, share: Pixels) -> Pixels:
    """Overwrites `other` with `share` of itself and the rest of `own`. A fresh frame costs as much as the sum."""
    if own.shape[2] > 4:
        other -= own
        other *= share
        other += own
        return other
    weight = share[..., 0] * np.float32(1e4)  # blendLinear adds 1e-5 to the sum of the weights
    return np.atleast_3d(np.asarray(cv2.blendLinear(other, own, weight, 1e4 - weight, dst=other)))


def sampled(frame: Any, places: Pixels, interpolation: int) -> Pixels:
    """The frame's values at these x and y."""

    def at(some: Pixels) -> Pixels:
        return np.asarray(cv2.remap(some, places, None, interpolation, borderMode=cv2.BORDER_REPLICATE), np.float32)

    return in_fours(at, frame)


def size_of(pixels: NDArray[np.generic]) -> tuple[int, int]:
    return pixels.shape[1], pixels.shape[0]


class Packed(NamedTuple):
    codes: NDArray[np.uint16] | Pixels
    step: float
    zero: float

    def unpacked(self) -> Pixels:
        """A fresh array."""
        return _scaled(self.codes, self.step, self.zero, cv2.CV_32F)


def pack(pixels: Pixels, low: float, high: float) -> Packed:
    zero = min(low, 0)
    step = (max(high, 1) - zero) / 65535
    return Packed(_scaled(pixels, 1 / step, -zero / step, cv2.CV_16U), step, zero)


def _scaled(values: NDArray[np.uint16] | Pixels, gain: float, offset: float, depth: int) -> Pixels:
    rows = values.reshape(len(values), -1)
    scaled: Any = cv2.addWeighted(rows, gain, rows, 0, offset, dtype=depth)
    return scaled.reshape(values.shape)
