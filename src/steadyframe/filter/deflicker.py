"""The filter's one engine: frames are pushed in, and come out steady a stated number of frames later."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from steadyframe.errors import SteadyframeError, option, require
from steadyframe.filter.frames import check_pair, check_range, is_finite, kind_for, read_source
from steadyframe.filter.holding import ITS_OWN
from steadyframe.filter.keys import check_keyable
from steadyframe.filter.scene import Scene, scene_of, step_between
from steadyframe.filter.schedule import Schedule
from steadyframe.filter.shot import Shot
from steadyframe.filter.strength import DEFAULT_LOOKAHEAD, DEFAULT_SMOOTH, MOST_LOOKAHEAD, check_smooth, strength_of
from steadyframe.image.arrays import Form, as_floats
from steadyframe.image.pixels import Pixels
from steadyframe.kinds.detect import check_kind
from steadyframe.kinds.kind import Kind


class Deflicker:
    """Steadies frames as they come.

    >>> import numpy as np
    >>> live = Deflicker(kind="matte", lookahead=0)
    >>> source, matte = np.zeros((36, 64, 3), np.uint8), np.ones((36, 64), np.float32)
    >>> [frame.shape for frame in live.push(source, matte)], live.flush()
    ([(36, 64)], [])

    Arrays are channels-last and tensors channels-first. Floats are 0..1 and integers fill their type, except for depth
    and labels. Each result has the type of the frame that it was made from.

    To begin in the middle of a clip, push `warm_up` frames early and drop their results. `start` is the index in the
    clip of the first frame pushed, and `looks` come from `find_looks`.
    """

    def __init__(
        self,
        kind: str | Kind = "picture",
        *,
        smooth: float = DEFAULT_SMOOTH,
        lookahead: int = DEFAULT_LOOKAHEAD,
        start: int = 0,
        linear_source: bool = False,
        looks: Mapping[int, Pixels] | None = None,
    ) -> None:
        check_smooth(smooth)
        check_kind(kind.name if isinstance(kind, Kind) else str(kind))
        require(lookahead in range(MOST_LOOKAHEAD + 1), "lookahead", lookahead, f"a whole number to {MOST_LOOKAHEAD}")
        self._given_kind, self._kind, self._linear_source, self._looks = kind, kind, linear_source, looks or {}
        self._schedule = Schedule(strength_of(smooth), int(lookahead))
        self._index = start
        self._shots: deque[Shot] = deque()
        self._forms: deque[Form] = deque()
        self._scene: Scene | None = None
        self._shapes: tuple[object, ...] | None = None

    @property
    def delay(self) -> int:
        """A frame comes out when this many more have been pushed."""
        return self._schedule.lookahead if self._schedule.strength else 0

    @property
    def warm_up(self) -> int:
        """After this many frames, it no longer shows where the filter was started."""
        return self._schedule.warm_up if self._schedule.strength else 0

    def push(self, source: Any, processed: Any, *, key: bool = False) -> list[Any]:
        """The frames that are done. `source` is None where there is no steady one. A `key` frame's look is held for
        the rest of its shot. A frame that is refused leaves the filter as it was."""
        if not self._schedule.strength:
            return [processed]
        form, values = Form.of(processed)
        kind = self._kind if isinstance(self._kind, Kind) else kind_for(self._kind, [values])
        if isinstance(self._given_kind, str):
            check_range(values, kind)
        output, pixels = as_floats(values, raw=kind.raw), read_source(source, linear=self._linear_source)
        shapes = check_pair(pixels, output, self._shapes)
        parts = kind.to_planes(output)
        if key:
            check_keyable(kind, parts[0], option("key", True))
        if not all(map(is_finite, [pixels, *(part.values for part in parts)])):
            raise SteadyframeError(f"Frame {self._index} holds NaN or infinity. Replace those values first.")

        scene = scene_of(pixels, parts[0].values, linear=self._linear_source)
        step = step_between(self._scene, scene)
        if step is None:
            natures = [part.nature for part in parts]
            self._shots.append(Shot(natures, self._schedule, self._index, has_source=pixels is not None))
        self._shots[-1].add(parts, scene, step, ITS_OWN if key else self._looks.get(self._index))
        self._forms.append(form)
        self._kind, self._scene, self._shapes, self._index = kind, scene, shapes, self._index + 1
        return [self._take()] if len(self._forms) > self.delay else []

    def flush(self) -> list[Any]:
        """The frames that still wait. The next one pushed starts a new clip."""
        return list(self.drain())

    def drain(self) -> Iterator[Any]:
        """As `flush`, but one frame at a time, which takes less memory."""
        while self._forms:
            yield self._take()
        self._shots.clear()
        self._scene = self._shapes = None
        self._kind, self._index, self._looks = self._given_kind, 0, {}

    def _take(self) -> Any:
        while not self._shots[0].waiting:
            self._shots.popleft()
        assert isinstance(self._kind, Kind)
        return self._forms.popleft().written(self._kind.from_planes(self._shots[0].take()), raw=self._kind.raw)
