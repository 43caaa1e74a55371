"""Give back the fine contrast that averaging takes from a texture that is drawn anew in every frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from steadyframe.image.pixels import Pixels

_KEPT = 1.02
"""A little over the whole, since the next octave fades too and is given less back."""
_MOST_GAIN = 0.4
_RATE = 0.25
_SAMPLED_PIXELS = 150_000
_BAND_ROWS = 24


@dataclass
class Detail:
    _gain: float | None = None

    def restored(self, averaged: Pixels, contrast: float, share: float) -> Pixels:
        """`contrast` is the frame's from before, and `share` how much of the loss to make up."""
        lost = min(max(_KEPT * contrast / fine_contrast(averaged) - 1, 0), _MOST_GAIN) * share
        # The gain moves slowly, or it would flicker itself.
        gain = self._gain = lost if self._gain is None else self._gain + _RATE * (lost - self._gain)
        if gain < 0.01:
            return averaged
        soft = _softened(averaged)
        return np.atleast_3d(np.asarray(cv2.addWeighted(averaged, 1 + gain, soft, -gain, 0, dst=soft)))


def fine_contrast(pixels: Pixels) -> float:
    """On bands of rows spread over the frame, which are enough."""
    stride = _BAND_ROWS * max(1, pixels.shape[0] * pixels.shape[1] // _SAMPLED_PIXELS)
    bands = (pixels[top : top + _BAND_ROWS] for top in range(0, len(pixels), stride))
    return sum(cv2.norm(band, _softened(band), cv2.NORM_L2SQR) for band in bands) ** 0.5 + 1e-6


def _softened(pixels: Pixels) -> Pixels:
    return np.atleast_3d(np.asarray(cv2.GaussianBlur(pixels, (5, 5), 1.2, borderType=cv2.BORDER_REPLICATE)))
