"""Carry a key frame's look both ways through its shot.

The frames before a key need it sooner than the filter can look ahead. So the shot is read once beforehand, and the
correction is noted at every few frames: a look. The filter then holds to those, wherever it is started.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import cv2
import numpy as np

from steadyframe.errors import SteadyframeError, option, require
from steadyframe.filter.broad import rigid
from steadyframe.filter.chain import Spring
from steadyframe.filter.links import Linker
from steadyframe.filter.scene import Scene, scene_of, step_between
from steadyframe.filter.schedule import LOOK_STRIDE
from steadyframe.image.flow import pull
from steadyframe.image.pixels import Pixels
from steadyframe.kinds.kind import Kind
from steadyframe.kinds.planes import Nature, Planes

Read = Callable[[int, int], Iterable[tuple[Pixels | None, Pixels]]]
"""The source and the output of each frame from one index up to another."""
Springs = Callable[[int, int], Iterator[Spring | None]]

UNCHANGED = np.zeros((1, 1, 1), np.float32)
_CHUNK = 128


def find_looks(
    read: Read, keys: Sequence[int], frames: int, kind: Kind, *, linear_source: bool = False
) -> dict[int, Pixels]:
    """Between two keys of one shot, the look passes evenly from one to the other."""
    for key in keys:
        require(key in range(frames), "key", key, f"a frame from 0 to {frames - 1}")

    def springs(first: int, stop: int) -> Iterator[Spring | None]:
        """For each frame after `first`. None at a cut."""
        scene: Scene | None = None
        linker = None
        for source, output in read(first, stop):
            planes = kind.to_planes(output)[0]
            check_keyable(kind, planes, option("key"))
            earlier, scene = scene, scene_of(source, planes.values, linear=linear_source)
            linker = linker or Linker(has_source=source is not None)
            link = linker.add(planes.values, scene, step_between(earlier, scene))
            if earlier:
                yield link and rigid(link)

    bounds = [-1, *sorted(set(map(int, keys))), frames]
    found: defaultdict[int, list[tuple[int, Pixels]]] = defaultdict(list)
    for last, key, following in zip(bounds, bounds[1:], bounds[2:], strict=False):
        for index, look in [*_behind(springs, key, last + 1), *_ahead(springs, key, following)]:
            found[index].append((abs(index - key), look))
    return {index: _between(looks) for index, looks in found.items()} | dict.fromkeys(bounds[1:-1], UNCHANGED)


def check_keyable(kind: Kind, planes: Planes, asked: str) -> None:
    if planes.nature is Nature.VOTES:
        raise SteadyframeError(f"{asked} holds a tone or a scale, and {kind} has neither. Leave it out.")


def _ahead(springs: Springs, key: int, stop: int) -> Iterator[tuple[int, Pixels]]:
    look = None
    for index, spring in enumerate(springs(key, stop), key + 1):
        if spring is None or spring.flows is None:
            return
        look = -spring.shift if look is None else pull(look, spring.flows[0], cv2.INTER_LINEAR) - spring.shift
        if index % LOOK_STRIDE == 0:
            yield index, look


def _behind(springs: Springs, key: int, first: int) -> Iterator[tuple[int, Pixels]]:
    """A clip is read forward, so this goes back a chunk at a time. The shot's first frame has a look too."""
    look, index = None, key
    while index > first:
        for spring in reversed(list(springs(max(first, index - _CHUNK), index + 1))):
            if spring is None or spring.flows is None:
                yield from [] if look is None or index % LOOK_STRIDE == 0 else [(index, look)]
                return
            look = pull(spring.shift if look is None else look + spring.shift, spring.flows[1], cv2.INTER_LINEAR)
            index -= 1
            if index % LOOK_STRIDE == 0:
                yield index, look


def _between(looks: list[tuple[int, Pixels]]) -> Pixels:
    """Each look comes with its distance from its key. Half floats keep an hour's looks small."""
    mean = np.average([look for _, look in looks], axis=0, weights=[1 / distance for distance, _ in looks])
    return mean.astype(np.float16)
