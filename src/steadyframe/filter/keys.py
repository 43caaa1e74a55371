"""Carry a key frame's look both ways through its shot.

The frames before a key need it sooner than the filter can look ahead. So the shot is read once beforehand, and a small
picture of how every so many frames should look is kept. The filter holds to those, wherever it is started.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from steadyframe.errors import SteadyframeError, option, require
from steadyframe.filter.holding import LOOK_STRIDE, Hold, View
from steadyframe.filter.motion import Route
from steadyframe.filter.scene import Scene, scene_of, step_between
from steadyframe.image.pixels import Pixels
from steadyframe.kinds.kind import Kind
from steadyframe.kinds.planes import Nature, Planes

Read = Callable[[int, int], Iterable[tuple[Pixels | None, Pixels]]]
"""The source and the output of each frame from one index up to another."""

_CHUNK = 64


class _Seen(NamedTuple):
    number: int
    view: View
    routes: tuple[Route, Route] | None
    """Back to the frame before, and ahead from that one. None at a cut."""


Walk = Iterator[tuple[int, View, Route | None]]
"""From a key outward: each frame, and the way from it to the one before it in the walk."""


def find_looks(
    read: Read, keys: Sequence[int], frames: int, kind: Kind, *, linear_source: bool = False
) -> dict[int, Pixels]:
    """Between two keys of one shot, the look passes evenly from one to the other."""
    for key in keys:
        require(key in range(frames), "key", key, f"a frame from 0 to {frames - 1}")

    def see(first: int, stop: int) -> Iterator[_Seen]:
        scene: Scene | None = None
        for index, (source, output) in enumerate(read(first, stop), first):
            planes = kind.to_planes(output)[0]
            check_keyable(kind, planes, option("key"))
            earlier, scene = scene, scene_of(source, planes.values, linear=linear_source)
            step = step_between(earlier, scene)
            yield _Seen(index, View.of(scene, planes), (step.back, step.ahead) if step else None)

    bounds = [-1, *sorted(set(map(int, keys))), frames]
    found: defaultdict[int, dict[int, Pixels]] = defaultdict(dict)
    for last, key, following in zip(bounds, bounds[1:], bounds[2:], strict=False):
        for walk in (_behind(see, key, max(last, 0)), _ahead(see(key, min(following + 1, frames)))):
            for index, look in _looks(walk):
                found[index][key] = look
    return {index: _between(index, looks) for index, looks in found.items()}


def check_keyable(kind: Kind, planes: Planes, asked: str) -> None:
    if planes.nature is Nature.VOTES:
        raise SteadyframeError(f"{asked} holds a tone or a scale, and {kind} has neither. Leave it out.")


def _ahead(frames: Iterator[_Seen]) -> Walk:
    yield (key := next(frames)).number, key.view, None
    for index, view, routes in frames:
        if routes is None:
            return
        yield index, view, routes[0]


def _behind(see: Callable[[int, int], Iterator[_Seen]], key: int, first: int) -> Walk:
    """A clip is read forward, so this goes back a chunk at a time."""
    for top in range(key, first, -_CHUNK):
        chunk = list(see(max(first, top - _CHUNK), top + 1))[::-1]
        if top == key:
            yield key, chunk[0].view, None
        for later, earlier in itertools.pairwise(chunk):
            if later.routes is None:
                return
            yield earlier.number, earlier.view, later.routes[1]


def _looks(walk: Walk) -> Iterator[tuple[int, Pixels]]:
    """At the key, at every stride, and where the walk ends, which may be where the filter begins."""
    hold = None
    for index, view, route in walk:
        hold = hold.moved(route) if hold and route else Hold.at(view, view.planes)
        if route is None or index % LOOK_STRIDE == 0:
            hold = Hold.at(view, hold.recolouring(view)[1] if route else view.planes)
            yield index, hold.reference.planes.astype(np.float16)
    if hold and route and index % LOOK_STRIDE:
        yield index, hold.recolouring(view)[1].astype(np.float16)


def _between(index: int, looks: dict[int, Pixels]) -> Pixels:
    """Takes each key's look for this frame. Half floats keep a long shot's looks small."""
    middle = index if index in looks else min(index + LOOK_STRIDE // 2, max(looks))  # of the frames that it serves
    weights = [1 / (abs(middle - key) + 1e-6) for key in looks]
    return np.average(list(looks.values()), axis=0, weights=weights).astype(np.float16)
