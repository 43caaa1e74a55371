"""Tell a scene cut from fast motion and from a change of light."""

import cv2
import numpy as np

from steadyframe.image.flow import pull
from steadyframe.image.pixels import Pixels, resized

_THUMBNAIL_WIDTH = 96
_LEAST_LIKENESS = 0.45  # real cuts score under 0.2, and fast motion over 0.7
_MOST_CHANGE = 0.25
_NOISE = 0.004


def is_cut(guide: Pixels, other: Pixels, flow: Pixels) -> bool:
    """True if, even along the flow, the frames' structure does not correlate or their colours are far apart."""
    height, width = guide.shape[:2]
    shrink = max(1, max(height, width) // _THUMBNAIL_WIDTH)
    size = (max(2, width // shrink), max(2, height // shrink))
    # A dense flow can bend any picture toward any other, so only its broad motion is allowed to explain the change.
    broad = np.asarray(cv2.GaussianBlur(resized(flow, size) / np.float32(shrink), (0, 0), 3), np.float32)
    here = resized(guide, size)
    there = pull(resized(other, size), broad)
    a, b = (picture - cv2.GaussianBlur(picture, (0, 0), 3) for picture in (here, there))
    likeness = (2 * np.mean(a * b) + _NOISE**2) / (np.mean(a * a) + np.mean(b * b) + _NOISE**2)
    return bool(likeness < _LEAST_LIKENESS or np.abs(here - there).mean() > _MOST_CHANGE)
