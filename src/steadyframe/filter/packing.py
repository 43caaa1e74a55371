"""Frames wait in 16 bits, which halves the filter's memory and keeps every 8-bit or 16-bit picture exactly."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from steadyframe.image.pixels import Pixels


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
