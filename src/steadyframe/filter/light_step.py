"""How the light changes from one picture to the next. Every kind of flicker with no source is found in these steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from steadyframe.filter.coupling import Coupling, ToneEstimate, solve
from steadyframe.filter.maths import grey, half_at, mixed, size_of
from steadyframe.filter.motion import Step
from steadyframe.image.flow import pull
from steadyframe.image.pixels import Pixels, blurred, resized, shrunk

_CELLS = 3600
_STRIPS = 8
BLACK = 0.005
"""Added to every value, so that black has a logarithm."""
_CLIPPED = (0.98, 1.02)
_NOISE = 0.006
_CORNER = 1e-4


class LightMap(NamedTuple):
    """A step, at one size. It lies on the later picture."""

    change: Pixels
    """(H, W, 3): the logarithm of each channel's gain."""
    weight: Pixels
    """(H, W, 1): the inverse of its variance, as far as the mismatch along the flow shows that."""
    level: Pixels
    """(H, W, 3): the colours, midway between the two pictures."""
    flows: tuple[Pixels, Pixels]
    """Back and ahead."""


def after_gains(steps: Sequence[LightMap], gains: Sequence[Pixels]) -> list[LightMap]:
    """What is left of the first steps once their pictures have had these log gains."""
    return [
        step._replace(change=step.change + later - pull(earlier, step.flows[0], cv2.INTER_LINEAR))
        for step, (earlier, later) in zip(steps, pairwise(gains), strict=False)
    ]


def steadying_gains(couplings: Sequence[Coupling]) -> list[Pixels]:
    """For each picture, the least log gain that cancels these changes between them."""
    unchanged = ToneEstimate(np.zeros((1, 1, 1), np.float32), np.ones((1, 1, 1), np.float32))
    return solve([unchanged] * (len(couplings) + 1), [None, *couplings], None)[0]


class Lines(NamedTuple):
    """A step, line by line. Each line is cut into a few strips, and each field is (lines, strips, ...)."""

    change: Pixels
    weight: Pixels
    flow: Pixels
    """How many lines away the strip was in the earlier picture."""
    in_place: Pixels
    """The change if the motion is not followed."""


@dataclass
class LightStep:
    pixels: LightMap | None
    """At the guide's size. It is dropped once the step is too old for lamps to need it."""
    cells: LightMap
    lines: tuple[Lines, Lines]
    """The rows, and the columns."""
    logs: Pixels
    """(H, W): the later picture's log brightness, at half the guide's size."""

    @classmethod
    def between(cls, earlier: Pixels, later: Pixels, step: Step) -> "LightStep":
        """Takes RGB at the guide's size."""
        flows, black = (step.back.flow, step.ahead.flow), np.float32(BLACK)
        before, after, unmoved = (one.clip(0) + black for one in (pull(earlier, flows[0]), later, earlier))
        then, now, level = grey(before), grey(after), (before + after) / np.float32(2)
        # A change of light is smooth or faint. What is left at the edges shows where the flow is wrong.
        around, brightness = blurred(now, 1.5), grey(level)
        mismatch = blurred(np.square(now - then * around / blurred(then, 1.5)), 1.5)
        weight = step.back.trust / (mismatch + _NOISE**2) * brightness
        pixels = LightMap(np.log(after / before), weight * brightness, level, flows)

        # A clipped highlight cannot follow the light, so it must not speak for its surroundings.
        weight[cv2.inRange(np.maximum(then, now), *_CLIPPED) > 0] *= 0.01
        weight += 1e-6
        # On a plain wall the flow follows any bands, which then seem to keep still. Only corners hold it to the scene.
        corners = np.asarray(cv2.cornerMinEigenVal(now / around, 5), np.float32)[..., None].clip(0)
        lines = _lines(before, after, unmoved, weight * (1.01 - half_at(corners, _CORNER)), flows[0])
        logs = np.log(resized(now, (now.shape[1] // 2, now.shape[0] // 2))[..., 0])
        return cls(pixels, _cells(before, after, weight, flows), lines, logs)


def _cells(before: Pixels, after: Pixels, weight: Pixels, flows: tuple[Pixels, Pixels]) -> LightMap:
    total, for_each = shrunk(weight, _CELLS), mixed(weight, np.ones((3, 1)))
    grid = size_of(total)
    start, end = (np.divide(resized(one * for_each, grid), total, dtype=np.float32) for one in (before, after))
    back, ahead = (mixed(resized(flow, grid), np.diag(np.divide(grid, size_of(flow)))) for flow in flows)
    level = (start + end) / np.float32(2)
    return LightMap(np.log(end / start), total * grey(level), level, (back, ahead))


def _lines(before: Pixels, after: Pixels, unmoved: Pixels, weight: Pixels, flow: Pixels) -> tuple[Lines, Lines]:
    (width, height), for_each = size_of(after), mixed(weight, np.ones((3, 1)))
    start, end = before * for_each, after * for_each
    planes = start, end, flow * mixed(end, np.full((2, 3), 1 / 3)), unmoved, after

    def along(axis: int, size: tuple[int, int]) -> Lines:
        start, end, moved, first, last = (
            np.asarray(cv2.resize(one, size, interpolation=cv2.INTER_AREA), np.float32).swapaxes(0, axis)
            for one in planes
        )
        total = grey(end)
        return Lines(np.log(end / start), total, moved[..., 1 - axis, None] / total, np.log(last / first))

    return along(0, (_STRIPS, height)), along(1, (width, _STRIPS))
