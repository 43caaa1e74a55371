"""Tell frames with something in them from black, titles and fades."""

import numpy as np

from steadyframe.image.flow import guide_of
from steadyframe.image.pixels import Pixels

_LEAST_VISIBLE = 1.5 / 255
_LEAST_CONTENT = 0.15


def content(frame: Pixels, *, linear: bool = False) -> float:
    """The share of the frame that stands out from its commonest tone, however dark the frame is."""
    small = guide_of(frame, 128 * 128, linear=linear)
    apart = np.abs(small - np.median(small, axis=(0, 1))).max(2)
    return float(np.mean(apart > max(_LEAST_VISIBLE, 0.03 * np.quantile(apart, 0.99))))


def has_content(frame: Pixels, *, linear: bool = False) -> bool:
    return content(frame, linear=linear) > _LEAST_CONTENT
