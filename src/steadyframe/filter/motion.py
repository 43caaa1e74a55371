"""The motion that the filter follows: what it keeps of each source frame, and each step from one to the next."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from steadyframe.filter.maths import blend_into, energy, grey, half_at, mixed, size_of, variance
from steadyframe.image.flow import (
    estimate_flow,
    flow_at,
    guide_of,
    is_cut,
    pixel_grid,
    pull,
    reversed_flow,
    rough_flow,
    stays_inside,
)
from steadyframe.image.pixels import Pixels, as_rgb, blurred, resized, shrunk
from steadyframe.kinds.light import light_as_tones

_HALF_TRUSTED_STRAY_PX = 2.0
_FLAT = 1e-5
_NOISE = 0.003
_SAMPLE_STEP = 6

Bytes = NDArray[np.uint8]
Effort = Literal["live", "usual", "thorough"]
"""Live video has no time for the usual flow. One that is followed far is searched both ways, which shows occlusions."""

_GUIDE_PIXELS = 100_000
_GRID_PIXELS = 6400
_HALF_AGREEING = 0.04
_DARK = 0.03
_USUAL_RANGE = 0.85
_MOST_GAIN = 12.0
"""Past this, a frame is so dark that its contrast is noise."""


class Route(NamedTuple):
    flow: Pixels
    trust: Pixels
    """(H, W, 1): 1 where going there and back ends at the start, falling to 0 at occlusions."""

    def resized(self, size: tuple[int, int]) -> "Route":
        return Route(flow_at(self.flow, size), resized(self.trust, size))

    def then(self, onward: "Route") -> "Route":
        """This route, continued from the frame at which it ends."""
        flow, trust = (pull(one, self.flow, cv2.INTER_LINEAR) for one in onward)
        return Route(self.flow + flow, self.trust * trust)


def find_routes(earlier: Pixels, later: Pixels, effort: Effort) -> tuple[Route, Route] | None:
    """Back from the later guide, and ahead from the earlier one. None at a cut."""
    flow = rough_flow(later, earlier) if effort == "live" else estimate_flow(later, earlier, quick=effort == "usual")
    if is_cut(later, earlier, flow):
        return None
    now, then = grey(later), grey(earlier)
    flow = settled(flow, now, then)
    reverse = settled(estimate_flow(earlier, later), then, now) if effort == "thorough" else reversed_flow(flow)
    return _route(flow, reverse), _route(reverse, flow)


def settled(flow: Pixels, here: Pixels, other: Pixels) -> Pixels:
    """A flat area fits any flow. So the motion around a place replaces its own wherever it fits the source as well."""
    texture = np.asarray(cv2.cornerMinEigenVal(here, 5), np.float32)[..., None]
    camera, sure = _camera_motion(flow, texture), texture / (texture + _FLAT)
    size = size_of(flow)
    nearby = blurred(resized(np.dstack([(flow - camera) * sure, sure]), (size[0] // 8, size[1] // 8)), 2)
    around = camera + resized(nearby[..., :2] / (nearby[..., 2:] + 0.01), size)

    def misfit(candidate: Pixels) -> Pixels:
        return blurred(np.square(here - pull(other, candidate, cv2.INTER_LINEAR)), 3)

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


@dataclass(frozen=True)
class Scene:
    guide: Pixels
    """Small, and RGB. Changes are measured on it."""
    tracked: Pixels
    """As large as the guide. Motion is found on it."""
    full: Bytes | None
    """The source at its own size, if there is one."""

    @classmethod
    def of_source(cls, source: Pixels, *, linear: bool) -> "Scene":
        shown = light_as_tones(source.clip(0)) if linear else source
        guide = guide_of(shown, _GUIDE_PIXELS).copy()
        tracked = guide_of(source, _GUIDE_PIXELS, linear=True) if linear else guide
        return cls(guide, tracked, np.asarray(cv2.convertScaleAbs(as_rgb(shown), alpha=255), np.uint8))

    @classmethod
    def without_source(cls, planes: Pixels) -> "Scene":
        """A picture over its own local brightness hardly changes with exposure, so it can stand in for a source."""
        small = guide_of(planes[..., :1] if planes.shape[2] != 3 else planes, _GUIDE_PIXELS)
        brightness = grey(small).clip(0) + _DARK
        guide = as_rgb((brightness / (2 * blurred(brightness, 6))).clip(0, 1))
        return cls(guide, guide, None)


class SourceChange(NamedTuple):
    """What the motion leaves of the source's change in one step, on the grid."""

    level: Pixels
    """Midway between the two frames."""
    change: Pixels
    agreement: Pixels
    """1 where the motion explains the source, apart from a smooth change of light."""
    variance: float
    """Of the later frame."""


@dataclass(frozen=True)
class Step:
    """From one frame to the next. The routes have the guide's size, and the grid is coarser still."""

    back: Route
    ahead: Route
    guides: tuple[Pixels, Pixels]
    """The earlier and the later."""
    gain: float = 1.0
    """Brings the source to the usual contrast, at which tolerances are stated."""

    @cached_property
    def grid_flows(self) -> tuple[Pixels, Pixels]:
        """Back and ahead."""
        back, ahead = (shrunk(route.flow, _GRID_PIXELS) for route in (self.back, self.ahead))
        shrink = np.diag(np.divide(size_of(back), size_of(self.back.flow)))
        return mixed(back, shrink), mixed(ahead, shrink)

    @cached_property
    def source(self) -> SourceChange:
        earlier, later = self.guides
        level, difference = shrunk(later, _GRID_PIXELS), later - pull(earlier, self.back.flow)
        change = resized(difference, size_of(level))
        mismatch = energy(difference - resized(blurred(change, 1.5), size_of(later)))
        agreement = self.back.trust * np.square(half_at(mismatch, (_HALF_AGREEING / self.gain) ** 2))
        return SourceChange(level - change / np.float32(2), change, resized(agreement, size_of(level)), variance(later))


class Track(NamedTuple):
    """All that is known of a frame's motion. It is found once, and stages share it."""

    scene: Scene
    step: Step | None
    """From the frame before. None at a cut, and at the start."""


def step_between(earlier: Scene | None, later: Scene, effort: Effort = "usual") -> Step | None:
    """None at a cut, and at the start. A dim or hazy source is followed as a bright one would be."""
    if earlier is None:
        return None
    guides, tracked, gain = (earlier.guide, later.guide), [earlier.tracked, later.tracked], 1.0
    if later.full is not None:
        gain, middle = _levels(guides)
        if later.tracked is later.guide:  # linear light is tracked at an exposure of its own
            tracked = [(guide * gain + (0.5 - middle * gain)).clip(0, 1) for guide in guides]
    routes = find_routes(tracked[0], tracked[1], effort)
    return routes and Step(*routes, guides, gain)


def _levels(guides: tuple[Pixels, Pixels]) -> tuple[float, float]:
    """The gain that gives two frames the usual range, and the middle of their own."""
    low, high = np.quantile([guide[::7, ::7] for guide in guides], [0.005, 0.995]).tolist()
    return _USUAL_RANGE / max(high - low, _USUAL_RANGE / _MOST_GAIN), (low + high) / 2


def scene_of(source: Pixels | None, planes: Pixels, *, linear: bool) -> Scene:
    return Scene.without_source(planes) if source is None else Scene.of_source(source, linear=linear)
