"""What the filter keeps of the source: each frame, and each step from one frame to the next."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from steadyframe.filter.maths import energy, half_at, mixed, size_of, variance
from steadyframe.filter.motion import Route, find_routes
from steadyframe.image.flow import guide_of, pull
from steadyframe.image.pixels import Pixels, as_rgb, blurred, resized, shrunk
from steadyframe.kinds.light import light_as_tones

Bytes = NDArray[np.uint8]

_GUIDE_PIXELS = 100_000
_GRID_PIXELS = 6400
_HALF_AGREEING = 0.04
_DARK = 0.03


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
        grey = mixed(small, np.full((1, 3), 1 / 3)).clip(0) + _DARK
        guide = as_rgb((grey / (2 * blurred(grey, 6))).clip(0, 1))
        return cls(guide, guide, None)


@dataclass(frozen=True)
class Step:
    """The routes have the guide's size. The rest lies on the grid, which is coarser still."""

    back: Route
    ahead: Route
    grid_flows: tuple[Pixels, Pixels]
    """Back and ahead."""
    agreement: Pixels
    """1 where the motion explains the source, apart from a smooth change of light."""
    level: Pixels
    change: Pixels
    variance: float


class Track(NamedTuple):
    """All that is known of a frame's motion. It is found once, and stages share it."""

    scene: Scene
    step: Step | None
    """From the frame before. None at a cut, and at the start."""


def step_between(earlier: Scene | None, later: Scene) -> Step | None:
    """None at a cut, and at the start."""
    if earlier is None or (routes := find_routes(earlier.tracked, later.tracked)) is None:
        return None
    back, ahead = routes
    level, difference = shrunk(later.guide, _GRID_PIXELS), later.guide - pull(earlier.guide, back.flow)
    grid, size = size_of(level), size_of(difference)
    change = resized(difference, grid)
    mismatch = energy(difference - resized(blurred(change, 1.5), size))
    agreement = resized(back.trust * np.square(half_at(mismatch, _HALF_AGREEING**2)), grid)
    shrink = np.diag(np.divide(grid, size))
    flows = mixed(resized(back.flow, grid), shrink), mixed(resized(ahead.flow, grid), shrink)
    return Step(back, ahead, flows, agreement, level - change / np.float32(2), change, variance(later.guide))


def scene_of(source: Pixels | None, planes: Pixels, *, linear: bool) -> Scene:
    return Scene.without_source(planes) if source is None else Scene.of_source(source, linear=linear)
