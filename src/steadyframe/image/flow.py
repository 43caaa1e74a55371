"""The motion between two frames of a real video, by dense inverse search (Kroeger et al. 2016).

A flow is (H, W, 2), as x, y in pixels: how far from each pixel its content lies in the other frame.
"""

import functools
import math

import cv2
import numpy as np
from numpy.typing import NDArray

from steadyframe.image.pixels import MOST_CHANNELS, Pixels, in_fours, resized

_SMALLEST_SIDE = 32


def guide_of(pixels: Pixels, most_pixels: int, *, linear: bool = False) -> Pixels:
    """The frame as flow is estimated on it: three channels in 0..1, and no larger than it need be."""
    height, width = pixels.shape[:2]
    shrink = math.ceil(math.sqrt(height * width / most_pixels))  # whole factors are several times faster
    size = (max(_SMALLEST_SIDE, round(width / shrink)), max(_SMALLEST_SIDE, round(height / shrink)))
    guide = resized(pixels, size)
    if linear:
        light = np.maximum(guide, 0)
        guide = (light / (light + 4 * np.median(light) + np.float32(1e-6))) ** 0.45
    return np.repeat(guide, 3, axis=2) if guide.shape[2] == 1 else guide


def estimate_flow(guide: Pixels, other: Pixels, *, quick: bool = False) -> Pixels:
    """`quick` takes fewer iterations and 60% of the time. Searching at half size would be quicker still, but it
    rounds off moving outlines, and a filter then smears them."""
    search = cv2.DISOpticalFlow.create(cv2.DISOpticalFlow_PRESET_MEDIUM)
    search.setFinestScale(0)
    search.setPatchStride(4)
    search.setGradientDescentIterations(4 if quick else 12)
    search.setVariationalRefinementIterations(2 if quick else 5)
    search.setVariationalRefinementDelta(15)
    search.setVariationalRefinementGamma(5)
    return np.asarray(search.calc(_grey_bytes(guide), _grey_bytes(other), None), np.float32)  # type: ignore[call-overload]


def reversed_flow(flow: Pixels) -> Pixels:
    """The way back, by one fixed-point step. It is wrong at occlusions, but costs far less than a second search."""
    return -pull(flow, -flow, cv2.INTER_LINEAR)


def stays_visible(flow: Pixels, reverse: Pixels) -> NDArray[np.bool_]:
    """Where going there and back ends at the start (Sundaram et al. 2010), without leaving the frame."""
    back = pull(reverse, flow, cv2.INTER_LINEAR)
    agrees = np.square(flow + back).sum(2) < 0.01 * (np.square(flow) + np.square(back)).sum(2) + 0.5
    return agrees & stays_inside(flow, margin_px=2)


def stays_inside(flow: Pixels, margin_px: float) -> NDArray[np.bool_]:
    height, width = flow.shape[:2]
    last = (width - 1 - margin_px, height - 1 - margin_px)
    return cv2.inRange(flow + pixel_grid(height, width), (margin_px, margin_px), last) > 0


def pull(pixels: Pixels, flow: Pixels, interpolation: int = cv2.INTER_CUBIC) -> Pixels:
    """Bring the other frame's `pixels` into line with this one. They may have any size."""
    if pixels.shape[2] > MOST_CHANNELS:
        return in_fours(lambda some: pull(some, flow, interpolation), pixels)
    height, width = pixels.shape[:2]
    stretch = np.array([width / flow.shape[1], height / flow.shape[0]], np.float32)
    offsets = resized(flow * np.tile(stretch, (flow.shape[1], 1)), (width, height))  # numpy is slow along 2 values
    method = interpolation | cv2.WARP_RELATIVE_MAP
    return np.atleast_3d(cv2.remap(pixels, offsets, None, method, borderMode=cv2.BORDER_REPLICATE))


@functools.lru_cache(maxsize=4)
def pixel_grid(height: int, width: int) -> Pixels:
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)


def _grey_bytes(guide: Pixels) -> NDArray[np.uint8]:
    return np.asarray(cv2.convertScaleAbs(cv2.transform(guide, np.full((1, 3), 255 / 3))))
