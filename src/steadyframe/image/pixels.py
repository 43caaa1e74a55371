"""Pictures as arrays: float32, (H, W, C), RGB."""

import math
from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.float32]

MOST_CHANNELS = 4
"""That OpenCV resamples at once."""

_ROUNDING_COLOUR = 0.04
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def as_rgb(pixels: Pixels) -> Pixels:
    return np.repeat(pixels, 3, axis=2) if pixels.shape[2] == 1 else pixels


def as_grey(pixels: Pixels) -> Pixels:
    return pixels[..., :3] @ _LUMA[:, None] if pixels.shape[2] >= 3 else pixels[..., :1]


def is_grey(pixels: Pixels, slack: float = 1) -> bool:
    """Whether RGB has no colour, but for `slack` times what a codec's rounding leaves."""
    red, green, blue = np.moveaxis(pixels[::2, ::2, :3], 2, 0)
    return bool(max(np.abs(red - green).max(), np.abs(blue - green).max()) < slack * _ROUNDING_COLOUR)


def extremes(pixels: Pixels) -> tuple[float, float]:
    return cv2.minMaxLoc(pixels.reshape(len(pixels), -1))[:2]


def is_finite(pixels: Pixels) -> bool:
    return math.isfinite(cv2.norm(pixels.reshape(len(pixels), -1), cv2.NORM_L1))


def to_integers(pixels: Pixels, bits: int) -> NDArray[np.uint8] | NDArray[np.uint16]:
    scaled = np.clip(pixels, 0, 1) * (2**bits - 1) + 0.5
    return scaled.astype(np.uint8) if bits == 8 else scaled.astype(np.uint16)


def in_fours(function: Callable[[Pixels], Pixels], pixels: Pixels) -> Pixels:
    starts = range(0, pixels.shape[2], MOST_CHANNELS)
    return np.dstack([function(np.ascontiguousarray(pixels[..., at : at + MOST_CHANNELS])) for at in starts])


def resized(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    """To (width, height), averaging when it shrinks."""
    if pixels.shape[1::-1] == size:
        return pixels
    if pixels.shape[2] > MOST_CHANNELS:
        return in_fours(lambda some: resized(some, size), pixels)
    interpolation = cv2.INTER_AREA if size[0] < pixels.shape[1] else cv2.INTER_LINEAR
    return np.atleast_3d(np.asarray(cv2.resize(pixels, size, interpolation=interpolation)))


def shrunk(pixels: Pixels, most_pixels: int) -> Pixels:
    """The whole picture, in its own shape, with no more pixels than this."""
    height, width = pixels.shape[:2]
    scale = min(1, math.sqrt(most_pixels / (height * width)))
    return resized(pixels, (max(1, round(width * scale)), max(1, round(height * scale))))


def blurred(pixels: Pixels, sigma: float) -> Pixels:
    """A Gaussian blur, with the edge pixels repeated outward."""
    return np.atleast_3d(np.asarray(cv2.GaussianBlur(pixels, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE)))


def linear_to_srgb(light: Pixels) -> Pixels:
    light = np.clip(light, 0, 1)
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055).astype(np.float32)
