"""The motion between two frames of a real video, by dense inverse search (Kroeger et al. 2016), and cuts.

A flow is (H, W, 2), as x, y in pixels: how far from each pixel its content lies in the other frame.
"""

import functools
import math

import cv2
import numpy as np
from numpy.typing import NDArray

from steadyframe.image.pixels import MOST_CHANNELS, Pixels, in_fours, resized

_SMALLEST_SIDE = 32

_THUMBNAIL_WIDTH = 96
_LEAST_LIKENESS = 0.45  # real cuts score under 0.2, and fast motion over 0.7
_MOST_CHANGE = 0.25
_NOISE = 0.004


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


def rough_flow(guide: Pixels, other: Pixels) -> Pixels:
    """A search at half size with small patches, refined once at full size. It takes 30% of a quick flow's time."""
    search, refinement = cv2.DISOpticalFlow.create(cv2.DISOpticalFlow_PRESET_MEDIUM), cv2.VariationalRefinement.create()
    search.setFinestScale(1)
    search.setPatchSize(4)
    search.setPatchStride(2)
    search.setGradientDescentIterations(4)
    search.setVariationalRefinementIterations(1)
    search.setVariationalRefinementDelta(15)
    search.setVariationalRefinementGamma(5)
    refinement.setFixedPointIterations(1)
    refinement.setSorIterations(3)
    refinement.setDelta(15)
    refinement.setGamma(5)
    here, there = _grey_bytes(guide), _grey_bytes(other)
    return np.asarray(refinement.calc(here, there, search.calc(here, there, None)), np.float32)  # type: ignore[call-overload]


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
    offsets, method = flow_at(flow, (pixels.shape[1], pixels.shape[0])), interpolation | cv2.WARP_RELATIVE_MAP
    if pixels.shape[2] > MOST_CHANNELS:
        return in_fours(lambda some: pull(some, offsets, interpolation), pixels)
    return np.atleast_3d(cv2.remap(pixels, offsets, None, method, borderMode=cv2.BORDER_REPLICATE))


def flow_at(flow: Pixels, size: tuple[int, int]) -> Pixels:
    """The same motion, for frames of this width and height."""
    if flow.shape[1::-1] == size:
        return flow
    stretch = np.array([size[0] / flow.shape[1], size[1] / flow.shape[0]], np.float32)
    return resized(flow * np.tile(stretch, (flow.shape[1], 1)), size)  # numpy is slow along 2 values


@functools.lru_cache(maxsize=4)
def pixel_grid(height: int, width: int) -> Pixels:
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)


def _grey_bytes(guide: Pixels) -> NDArray[np.uint8]:
    return np.asarray(cv2.convertScaleAbs(cv2.transform(guide, np.full((1, 3), 255 / 3))))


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
