"""Carry a key frame's colours, or the corrections painted on it, both ways through its shot.

The frames before a key need it sooner than the filter can look ahead. So the shot is read once beforehand, and a small
picture is kept of how some of its frames should look. The filter matches those, wherever it is started.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyframe.errors import SteadyframeError, option, require
from steadyframe.filter.key_path import Dissolve, KeyPath, Thumbnail, matched, takes_only_colour
from steadyframe.filter.motion import Route, Scene, Step, scene_of, step_between
from steadyframe.filter.strength import KEY_STRIDE
from steadyframe.image.pixels import Pixels
from steadyframe.kinds.kind import Kind
from steadyframe.kinds.planes import Nature, Planes

_CHUNK = 64
_NEAR = 24
"""A picture is kept for every frame this near to a key, and further off for one in every KEY_STRIDE."""

Read = Callable[[int, int], Iterable[tuple[Pixels | None, Pixels]]]
"""The source and the output of each frame from one index up to another."""
Paint = Callable[[Pixels], Pixels]
"""From a key frame's output to what the user has made of it."""


class KeyTarget(NamedTuple):
    """What the keys ask of one frame."""

    hold: float
    """How far to follow them: 1, but for a dissolve."""
    pictures: Mapping[int, NDArray[np.float16]]
    """For the parts of the output, by their number. Half floats keep a long shot's small."""
    exact: Pixels | None = None
    """The result itself, for a key frame."""


class _Seen(NamedTuple):
    number: int
    parts: list[Thumbnail]
    routes: tuple[Route, Route] | None
    """Back to the frame before, and ahead from that one. None at a cut."""


Walk = Iterator[tuple[_Seen, Route | None]]
"""From a key outward: each frame, and the way from it to the one before it in the walk."""


def find_targets(
    read: Read, keys: Mapping[int, Paint | None], frames: int, kind: Kind, *, linear_source: bool = False
) -> dict[int, KeyTarget]:
    """Between two keys of one shot, the colours pass evenly from one to the other."""

    def see(first: int, stop: int) -> Iterator[_Seen]:
        scene: Scene | None = None
        for index, (source, output) in enumerate(read(first, stop), first):
            parts = kind.to_planes(output)
            earlier, scene = scene, scene_of(source, parts[0].values, linear=linear_source)
            step = step_between(earlier, scene, "thorough")
            yield _Seen(index, [Thumbnail.of(scene, part) for part in parts], (step.back, step.ahead) if step else None)

    def is_kept(index: int) -> bool:
        return index % KEY_STRIDE == 0 or any(abs(index - key) <= _NEAR for key in keys)

    exact, painted = {}, {}
    for key, paint in keys.items():
        require(key in range(frames), "key", key, f"a frame from 0 to {frames - 1}")
        ((_, output),) = read(key, key + 1)
        check_keyable(kind, kind.to_planes(output)[0], option("key"), is_painted=paint is not None)
        exact[key] = paint(output) if paint else output
        painted[key] = [part.values for part in kind.to_planes(exact[key])] if paint else [None]

    bounds = [-1, *sorted(keys), frames]
    found: defaultdict[int, dict[int, KeyTarget]] = defaultdict(dict)
    for last, key, following in zip(bounds, bounds[1:], bounds[2:], strict=False):
        for walk in (_behind(see, key, max(last, 0)), _ahead(see(key, min(following + 1, frames)))):
            for index, target in _targets(walk, painted[key], is_kept):
                found[index][key] = target
    return {index: _between(index, targets)._replace(exact=exact.get(index)) for index, targets in found.items()}


def check_keyable(kind: Kind, planes: Planes, asked: str, *, is_painted: bool = False) -> None:
    is_matte = planes.nature is Nature.VOTES and not planes.labels
    if is_painted and not (is_matte or planes.nature is Nature.TEXTURE):
        raise SteadyframeError(f"A painted {asked} corrects a picture or a matte, and this is {kind.description}.")
    if not is_painted and planes.nature is Nature.VOTES:
        advice = "Give a painted image with it, or leave it out" if is_matte else "Leave it out"
        raise SteadyframeError(f"{asked} holds a tone or a scale, and {kind} has neither. {advice}.")


@dataclass
class KeyFollower:
    """Matches one part of a shot's outputs to the keys' targets, and carries the last picture between them."""

    part: int
    holds_tone: bool = False
    """Whether a key decided the newest frame's brightness."""
    _path: KeyPath | None = None
    _live: Dissolve | None = None
    """After a key that was pushed, for which no targets were found beforehand."""

    def followed(self, planes: Planes, scene: Scene, step: Step | None, index: int, target: KeyTarget | None) -> Pixels:
        stored, is_key = target.pictures.get(self.part) if target else None, target and target.exact is not None
        if is_key and stored is None and planes.nature is not Nature.VOTES:
            frame = Thumbnail.of(scene, planes)
            self._path, self._live = KeyPath.at(frame, frame.planes), Dissolve.at(frame)
            self.holds_tone = True
            return planes.values
        if stored is None and not (self._path and step and (target or self._live)):
            self._path, self.holds_tone = None, False
            return planes.values
        frame, hold = Thumbnail.of(scene, planes), target.hold if target else 0
        if stored is not None:
            self._path = KeyPath.at(frame, wanted := stored.astype(np.float32))
        else:
            assert self._path
            assert step
            self._path = self._path.moved(step.back)
            wanted = self._path.carried(frame)
            if self._live:
                live = self._live.moved(step.back, frame)
                self._live, hold = live if live.hold else None, live.hold
                self._path = self._path if index % KEY_STRIDE else KeyPath.at(frame, wanted)
        self.holds_tone = not takes_only_colour(frame.planes, wanted)
        return planes.values if is_key else matched(planes.values, frame, wanted, hold)


def _ahead(frames: Iterator[_Seen]) -> Walk:
    yield next(frames), None
    for frame in frames:
        if frame.routes is None:
            return
        yield frame, frame.routes[0]


def _behind(see: Callable[[int, int], Iterator[_Seen]], key: int, first: int) -> Walk:
    """A clip is read forward, so this goes back a chunk at a time."""
    for top in range(key, first, -_CHUNK):
        chunk = list(see(max(first, top - _CHUNK), top + 1))[::-1]
        if top == key:
            yield chunk[0], None
        for later, earlier in itertools.pairwise(chunk):
            if later.routes is None:
                return
            yield earlier, later.routes[1]


def _targets(
    walk: Walk, painted: list[Pixels] | list[None], is_kept: Callable[[int], bool]
) -> Iterator[tuple[int, KeyTarget]]:
    """The walk's last frame has pictures too, since the filter may begin there."""
    if (start := next(walk, None)) is None:
        return
    frame = start[0]
    paths = [KeyPath.at(part, part.wanted(values)) for part, values in zip(frame.parts, painted, strict=False)]
    dissolve, pictures = Dissolve.at(frame.parts[0]), [path.wanted for path in paths]

    def carried() -> list[Pixels]:
        return [path.carried(part) for path, part in zip(paths, frame.parts, strict=False)]

    def target() -> tuple[int, KeyTarget]:
        return frame.number, KeyTarget(dissolve.hold, {at: one.astype(np.float16) for at, one in enumerate(pictures)})

    yield target()
    for travelled, (frame, route) in enumerate(walk, 1):
        assert route
        paths, dissolve = [path.moved(route) for path in paths], dissolve.moved(route, frame.parts[0])
        is_renewed = travelled % KEY_STRIDE == 0  # before the chained flow's errors have added up
        pictures = carried() if is_renewed or is_kept(frame.number) else []
        paths = list(map(KeyPath.at, frame.parts, pictures)) if is_renewed else paths
        pictures = pictures if is_kept(frame.number) else []
        yield target()
        if not dissolve.hold:
            break
    pictures = pictures or carried()
    yield target()


def _between(index: int, targets: Mapping[int, KeyTarget]) -> KeyTarget:
    """One target from those of the keys on both sides."""
    if index in targets:
        return targets[index]
    weights = {key: (target.hold + 1e-6) / abs(index - key) for key, target in targets.items()}
    pictures = {}
    for part in targets[max(weights, key=weights.__getitem__)].pictures:
        keys = [key for key, target in targets.items() if part in target.pictures]
        mean = np.average([targets[key].pictures[part] for key in keys], axis=0, weights=[weights[key] for key in keys])
        pictures[part] = mean.astype(np.float16)
    return KeyTarget(max(target.hold for target in targets.values()), pictures)
