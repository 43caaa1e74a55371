"""Carry a key frame's colours both ways through its shot.

The frames before a key need it sooner than the filter can look ahead. So the shot is read once beforehand, and a small
picture of how every so many frames should look is kept. The filter matches those, wherever it is started.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from steadyframe.errors import SteadyframeError, option, require
from steadyframe.filter.maths import energy, frame_mean, grey, half_at, size_of, variance
from steadyframe.filter.motion import Route, Scene, Step, scene_of, step_between
from steadyframe.filter.strength import KEY_STRIDE
from steadyframe.image.flow import pull
from steadyframe.image.pixels import Pixels, blurred, extremes, resized, shrunk
from steadyframe.kinds.kind import Kind
from steadyframe.kinds.planes import Nature, Planes

_RIDGES = (0.002, 0.01, 0.05)
_LITTLE_SEEN = 0.03

ITS_OWN = np.zeros((0, 0, 0), np.float32)
"""Stands for the frame itself, as the picture that a key frame should look like."""
_PIXELS = 8000
_SIGMAS = (6.0, 1.0)
_DARK = 0.02
_HALF_KNOWN = 0.05
_OUTLIER = 9.0

Read = Callable[[int, int], Iterable[tuple[Pixels | None, Pixels]]]
"""The source and the output of each frame from one index up to another."""

_CHUNK = 64


def fit_recolouring(planes: Pixels, wanted: Pixels, known: Pixels, sigmas: Sequence[float]) -> Pixels:
    """(H, W, C + 1, C): what to add for each channel's value, and for a constant. The whole frame is fitted first and
    then ever smaller regions, so that a place with nothing known follows the things around it that have its colour."""
    channels, size = planes.shape[2], (planes.shape[1] // 2, planes.shape[0] // 2)
    inputs = np.dstack([planes, np.ones_like(known)])
    products = (known * inputs)[..., None] * np.dstack([inputs, wanted - planes])[..., None, :]
    pooled = resized(products.reshape(*known.shape[:2], -1), size)
    matrices = np.zeros((*size[::-1], channels + 1, channels), np.float32)
    for near, ridge in zip([frame_mean(pooled), *(blurred(pooled, sigma) for sigma in sigmas)], _RIDGES, strict=False):
        gram, cross = np.split(near.reshape(*near.shape[:2], channels + 1, -1), [channels + 1], axis=3)
        # A gain is charged for what it does across the region's colours, and a level for what it does to their mean.
        centre = gram[..., -1:] / (gram[..., -1:, -1:] + 1e-9)
        spread = np.diag([ridge * variance(planes)] * channels + [1e-6])
        matrices += np.linalg.solve(gram + spread + _LITTLE_SEEN**2 * centre * centre.mT, cross - gram @ matrices)
    return matrices


def recoloured(planes: Pixels, matrices: Pixels) -> Pixels:
    *gains, offset = (resized(np.ascontiguousarray(row), size_of(planes)) for row in np.moveaxis(matrices, 2, 0))
    result = planes + offset
    for channel, gain in enumerate(gains):
        result += gain * planes[..., channel : channel + 1]
    return result


class Thumbnail(NamedTuple):
    """A frame and its source, at the size at which colours are matched."""

    source: Pixels
    planes: Pixels
    is_lit: bool
    """Whether it fades when the source does."""

    @classmethod
    def of(cls, scene: Scene, planes: Planes) -> "Thumbnail":
        source = shrunk(scene.guide, _PIXELS)
        is_lit = planes.nature is Nature.TEXTURE and scene.full is not None
        return cls(source, resized(planes.values, size_of(source)).copy(), is_lit)


class KeyPath(NamedTuple):
    """The flow back to a frame of known colours. Flows are chained, since a picture warped at each step would blur."""

    reference: Thumbnail
    flow: Pixels
    followed: Pixels

    @classmethod
    def at(cls, view: Thumbnail, look: Pixels) -> "KeyPath":
        still = np.zeros((*look.shape[:2], 2), np.float32)
        return cls(view._replace(planes=look.astype(np.float32)), still, np.ones_like(still[..., :1]))

    def moved(self, route: Route) -> "KeyPath":
        """One frame further from the reference."""
        size = size_of(self.flow)
        step = resized(route.flow, size) * np.divide(size, size_of(route.flow), dtype=np.float32)
        flow, followed = (pull(one, step, cv2.INTER_LINEAR) for one in (self.flow, self.followed))
        return KeyPath(self.reference, flow + step, np.minimum(followed, resized(route.trust, size)))

    def recolouring(self, view: Thumbnail) -> tuple[Pixels, Pixels]:
        """The matrices that give this frame the look, and the look as it is here."""
        source, wanted = (pull(one, self.flow) for one in self.reference[:2])
        then, now = (grey(one).clip(0) + _DARK for one in (source, view.source))
        mismatch = energy(view.source + _DARK - (source + _DARK) * blurred(now, 3) / blurred(then, 3))
        known = self.followed * np.square(half_at(blurred(mismatch, 0.7), _HALF_KNOWN**2))
        if view.is_lit:
            wanted = (wanted + _DARK) * (now / then) ** _gamma(then, grey(wanted).clip(0) + _DARK) - _DARK
        for _ in range(2):  # an edge that the motion has misplaced stands out from a fit to the whole frame
            misfit = energy(wanted - recoloured(view.planes, fit_recolouring(view.planes, wanted, known, ())))
            usual = float(np.sum(known * np.sqrt(misfit)) / (known.sum() + 1e-6)) ** 2
            misfit = np.minimum(misfit, energy(wanted - view.planes))  # what needs no change is no error
            known *= half_at(misfit, _OUTLIER * usual + 1e-4 * variance(view.planes))
        matrices = fit_recolouring(view.planes, wanted, known, _SIGMAS)
        guessed = recoloured(view.planes, matrices)
        ends = [*extremes(view.planes), *extremes(self.reference.planes)]
        return matrices, (guessed + known * (wanted - guessed)).clip(min(ends), max(ends))


@dataclass
class KeyFollower:
    """For one shot. It does nothing until it is given a look."""

    _hold: KeyPath | None = None

    @property
    def is_holding(self) -> bool:
        return self._hold is not None

    def held(self, planes: Planes, scene: Scene, step: Step | None, index: int, look: Pixels | None) -> Pixels:
        if look is None and self._hold is None:
            return planes.values
        view = Thumbnail.of(scene, planes)
        if look is not None:
            self._hold = KeyPath.at(view, look if look.size else view.planes)
        elif self._hold and step:
            self._hold = self._hold.moved(step.back)
        assert self._hold
        matrices, look = self._hold.recolouring(view)
        if index % KEY_STRIDE == 0:
            self._hold = KeyPath.at(view, look)
        values, ends = (
            recoloured(planes.values, matrices),
            [*extremes(planes.values), *extremes(self._hold.reference.planes)],
        )
        return values.clip(min(ends), max(ends), out=values)


def _gamma(source: Pixels, output: Pixels) -> float:
    causes, effects = (np.log(one) - frame_mean(np.log(one)) for one in (source, output))
    return float(np.clip(np.sum(causes * effects) / (np.sum(causes * causes) + 1e-6), 0, 2))


class _Seen(NamedTuple):
    number: int
    view: Thumbnail
    routes: tuple[Route, Route] | None
    """Back to the frame before, and ahead from that one. None at a cut."""


Walk = Iterator[tuple[int, Thumbnail, Route | None]]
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
            yield _Seen(index, Thumbnail.of(scene, planes), (step.back, step.ahead) if step else None)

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
        hold = hold.moved(route) if hold and route else KeyPath.at(view, view.planes)
        if route is None or index % KEY_STRIDE == 0:
            hold = KeyPath.at(view, hold.recolouring(view)[1] if route else view.planes)
            yield index, hold.reference.planes.astype(np.float16)
    if hold and route and index % KEY_STRIDE:
        yield index, hold.recolouring(view)[1].astype(np.float16)


def _between(index: int, looks: dict[int, Pixels]) -> Pixels:
    """Takes each key's look for this frame. Half floats keep a long shot's looks small."""
    middle = index if index in looks else min(index + KEY_STRIDE // 2, max(looks))  # of the frames that it serves
    weights = [1 / (abs(middle - key) + 1e-6) for key in looks]
    return np.average(list(looks.values()), axis=0, weights=weights).astype(np.float16)
