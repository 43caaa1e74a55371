"""The fine stage: the frames themselves, averaged along the motion. On each path it finds the o that minimizes

    sum |o(t) - p(t)|^2 + stiffness(t) |o(t) - o(t-1)|^2

for the frames p, by Thomas's algorithm: a pass back in time gathers the future, and one forward gives the result.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from steadyframe.filter.maths import blend_into, energy, half_at, size_of
from steadyframe.filter.motion import Route
from steadyframe.filter.packing import Packed, pack
from steadyframe.filter.scene import Bytes, Step
from steadyframe.image.flow import pull
from steadyframe.image.pixels import Pixels, extremes, resized

_CODES = np.arange(256, dtype=np.float32) / 255


class Averaging(NamedTuple):
    stiffness: Pixels
    """At the guide's size."""
    tolerance: float
    """The mismatch in the source at which a pixel is half trusted."""
    interpolation: int
    edge: float | None = None
    """The same for the planes themselves, where a large difference is an edge that the flow has missed."""


class Stop(NamedTuple):
    """A frame on the way."""

    planes: Callable[[], Pixels]
    """Makes a fresh array, so that only those in use take memory."""
    source: Bytes
    step: Step | None


class _Carried(NamedTuple):
    planes: Pixels
    source: Bytes
    worth: Pixels | None = None
    """In frames, at the guide's size. None for a result, which is final."""


def average(stops: Sequence[Stop], done: int, how: Averaging, before: tuple[Pixels, Bytes] | None) -> Iterator[Pixels]:
    """The first `done` results. `before` is the last one so far, with its source."""
    ways = [(stop.source, stop.step.back if stop.step else None) for stop in stops[:done]]
    waiting, futures = list(stops), list[tuple[Packed, Pixels]]()
    future, route, past = None, None, before and _Carried(*before)
    del stops, before  # each frame is let go as soon as it has been used
    while waiting:
        stop = waiting.pop()
        planes, worth = _joined(stop.planes(), np.ones_like(how.stiffness), stop.source, future, route, how)
        future, route = _Carried(planes, stop.source, worth), stop.step.ahead if stop.step else None
        if 0 < len(waiting) < done:
            futures.append((pack(planes, *extremes(planes)), worth))

    del future
    for index, (source, route) in enumerate(ways):
        if index:
            packed, worth = futures.pop()
            planes = packed.unpacked()
        planes, _ = _joined(planes, worth, source, past, route, how)
        past = _Carried(planes, source)
        yield planes


def _joined(
    own: Pixels, worth: Pixels, source: Bytes, other: _Carried | None, route: Route | None, how: Averaging
) -> tuple[Pixels, Pixels]:
    """A frame's belief and its neighbour's as one, and what that is worth."""
    if other is None or route is None:
        return own, worth
    moved = pull(other.planes, route.flow, how.interpolation)
    gate = resized(_agreement(source, other.source, route.flow, how.tolerance), size_of(own))
    if how.edge:
        gate = gate * half_at(np.square(energy(moved - own)), how.edge**4)
    spring: Pixels = how.stiffness * route.trust * resized(gate, size_of(worth))
    if other.worth is not None:
        arriving = pull(other.worth, route.flow, cv2.INTER_LINEAR)
        spring = spring * arriving / (spring + arriving)
    gate *= resized(np.divide(spring, spring + worth, dtype=np.float32), size_of(own))
    return blend_into(moved, own, gate), worth + spring


def _agreement(source: Bytes, other: Bytes, flow: Pixels, tolerance: float) -> Pixels:
    """For each of the source's own pixels, so that no caption or thin line is too small to count."""
    here, there = (cv2.cvtColor(one, cv2.COLOR_RGB2RGBA) for one in (source, other))  # four channels warp faster
    difference = cv2.absdiff(here, pull(there, flow, cv2.INTER_LINEAR))  # type: ignore[arg-type]
    # Read in both orders, neither red nor blue counts for little.
    mismatch = cv2.max(*(cv2.cvtColor(difference, order) for order in (cv2.COLOR_RGBA2GRAY, cv2.COLOR_BGRA2GRAY)))
    table = np.exp2(-np.minimum((_CODES / tolerance) ** 4, 30))
    return np.asarray(cv2.LUT(cv2.GaussianBlur(mismatch, (3, 3), 0), table), np.float32)[..., None]
