"""The way from a frame to its neighbour, and how far to trust it."""

from typing import NamedTuple

import cv2
import numpy as np

from steadyframe.filter.maths import blend_into, energy, mixed, size_of
from steadyframe.image.flow import estimate_flow, is_cut, pixel_grid, pull, reversed_flow, stays_inside
from steadyframe.image.pixels import Pixels, blurred, resized

_HALF_TRUSTED_STRAY_PX = 2.0
_FLAT = 1e-5
_NOISE = 0.003
_SAMPLE_STEP = 6


class Route(NamedTuple):
    flow: Pixels
    trust: Pixels
    """(H, W, 1): 1 where going there and back ends at the start, falling to 0 at occlusions."""


def find_routes(earlier: Pixels, later: Pixels) -> tuple[Route, Route] | None:
    """Back from the later guide, and ahead from the earlier one. None at a cut."""
    flow = estimate_flow(later, earlier, quick=True)
    if is_cut(later, earlier, flow):
        return None
    flow = settled(flow, *(mixed(guide, np.full((1, 3), 1 / 3)) for guide in (later, earlier)))
    reverse = reversed_flow(flow)
    return _route(flow, reverse), _route(reverse, flow)


def settled(flow: Pixels, grey: Pixels, other: Pixels) -> Pixels:
    """A flat area fits any flow. So the motion around a place replaces its own wherever it fits the source as well."""
    texture = np.asarray(cv2.cornerMinEigenVal(grey, 5), np.float32)[..., None]
    camera, sure = _camera_motion(flow, texture), texture / (texture + _FLAT)
    size = size_of(flow)
    nearby = blurred(resized(np.dstack([(flow - camera) * sure, sure]), (size[0] // 8, size[1] // 8)), 2)
    around = camera + resized(nearby[..., :2] / (nearby[..., 2:] + 0.01), size)

    def misfit(candidate: Pixels) -> Pixels:
        return blurred(np.square(grey - pull(other, candidate, cv2.INTER_LINEAR)), 3)

    allowed = misfit(flow) + _NOISE**2
    for simpler in (around, camera):
        flow = blend_into(simpler, flow, 1 / (1 + np.square(np.square(misfit(simpler) / allowed))))
    return flow


def _camera_motion(flow: Pixels, texture: Pixels) -> Pixels:
    """The affine flow that most of the textured half of the frame follows."""
    grid, sample = (
        pixel_grid(*flow.shape[:2]),
        np.s_[_SAMPLE_STEP // 2 :: _SAMPLE_STEP, _SAMPLE_STEP // 2 :: _SAMPLE_STEP],
    )
    textured = texture[sample][..., 0] >= np.median(texture[sample])
    points = grid[sample][textured]
    matrix, _ = cv2.estimateAffine2D(points, points + flow[sample][textured], ransacReprojThreshold=0.3, maxIters=200)
    return np.zeros_like(flow) if matrix is None else mixed(grid, matrix - np.eye(2, 3))


def _route(flow: Pixels, reverse: Pixels) -> Route:
    stray = 2 * energy(flow + pull(reverse, flow, cv2.INTER_LINEAR))
    trust = np.exp2(blurred(stray, 1) / -(_HALF_TRUSTED_STRAY_PX**2))
    return Route(flow, trust * stays_inside(flow, margin_px=-0.5)[..., None])
