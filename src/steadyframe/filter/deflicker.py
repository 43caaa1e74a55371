"""The filter's one engine: frames are pushed in, and come out steady a stated number of frames later."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from steadyframe.errors import SteadyframeError, option, require
from steadyframe.filter.keyframes import KeyTarget, check_keyable
from steadyframe.filter.motion import Track, scene_of, step_between
from steadyframe.filter.shot import Shot
from steadyframe.filter.sourceless import Footage
from steadyframe.filter.strength import (
    DEFAULT_LOOKAHEAD,
    DEFAULT_SMOOTH,
    MOST_LOOKAHEAD,
    Schedule,
    check_smooth,
    strength_of,
)
from steadyframe.image.arrays import Form, as_floats, check_input_range, read_input, top_code
from steadyframe.image.pixels import Pixels, is_finite
from steadyframe.kinds.detect import KINDS, check_kind, detect_kind
from steadyframe.kinds.evidence import Evidence, Stored
from steadyframe.kinds.kind import Kind


class Filter:
    """The engine, for one clip. It takes finite float frames of a known kind, and checks nothing."""

    def __init__(
        self,
        kind: Kind,
        smooth: float,
        *,
        lookahead: int = DEFAULT_LOOKAHEAD,
        start: int = 0,
        linear_source: bool = False,
        looks: Mapping[int, KeyTarget] | None = None,
        texture: bool = False,
    ) -> None:
        self.kind, self.index = kind, start
        self.track: Track | None = None
        """Of the frame that was pushed last."""
        self._schedule = Schedule(strength_of(smooth), lookahead)
        self._linear_source, self._targets = linear_source, looks or {}
        self._exact: dict[int, Pixels] = {}
        """The results for the key frames that wait."""
        self._texture = texture
        self._shots: deque[Shot] = deque()
        self._waiting, self._channels = 0, 0

    @property
    def delay(self) -> int:
        """A frame comes out when this many more have been pushed."""
        return self._schedule.lookahead if self._schedule.strength else 0

    @property
    def warm_up(self) -> int:
        """After this many frames, it no longer shows where the filter was started."""
        return self._schedule.warm_up if self._schedule.strength else 0

    @property
    def remarks(self) -> tuple[str, ...]:
        """What was found in the frame that came out last, for `findings.sentences`."""
        return self._shots[0].remarks

    def push(
        self, source: Pixels | None, output: Pixels, track: Track | None = None, key: bool = False
    ) -> list[Pixels]:
        """The frames that are done. `track` spares finding the flow, where an earlier stage has found it."""
        parts = self.kind.to_planes(output)
        if key:
            check_keyable(self.kind, parts[0], option("key", True))
        track = track or self.find_track(source, output, self.track)
        target = KeyTarget(1, {}, output) if key else self._targets.get(self.index)
        if target and target.exact is not None:
            self._exact[self.index], parts = target.exact.copy(), self.kind.to_planes(target.exact)
        step = track.step if output.shape[2] == self._channels else None  # from grey to colour is a cut
        if step is None:
            natures = [part.nature for part in parts]
            footage = Footage(self.kind.linear, self._texture) if source is None else None
            self._shots.append(Shot(natures, self._schedule, self.index, footage))
        self._shots[-1].add(parts, track.scene, step, target)
        self.track, self._channels = track, output.shape[2]
        self.index += 1
        self._waiting += 1
        return [self._take()] if self._waiting > self.delay else []

    def find_track(self, source: Pixels | None, output: Pixels, earlier: Track | None) -> Track:
        """For the frame after `earlier`. It changes nothing, so it may run beside `push`."""
        planes = self.kind.to_planes(output)[0].values if source is None else output
        scene, is_live = scene_of(source, planes, linear=self._linear_source), not self._schedule.lookahead
        return Track(scene, step_between(earlier and earlier.scene, scene, "live" if is_live else "usual"))

    def drain(self) -> Iterator[Pixels]:
        """The frames that still wait, at the clip's end."""
        while self._waiting:
            yield self._take()

    def _take(self) -> Pixels:
        while not self._shots[0].waiting:
            self._shots.popleft()
        parts, exact = self._shots[0].take(), self._exact.pop(self.index - self._waiting, None)
        self._waiting -= 1
        return self.kind.from_planes(parts) if exact is None else exact


class Deflicker:
    """Steadies frames as they come.

    >>> import numpy as np
    >>> live = Deflicker(kind="matte", lookahead=0)
    >>> source, matte = np.zeros((36, 64, 3), np.uint8), np.ones((36, 64), np.float32)
    >>> [frame.shape for frame in live.push(source, matte)], live.flush()
    ([(36, 64)], [])

    Arrays are channels-last, and tensors may be either. Floats are 0..1 and integers fill their type, except for depth
    and labels. Each result has the type of the frame that it was made from.

    To begin in the middle of a clip, push `warm_up` frames early and drop their results. `start` is the index in the
    clip of the first frame pushed, and `looks` come from `find_targets`.

    With no source, `texture` steadies fine texture too.
    """

    def __init__(
        self,
        kind: str | Kind = "picture",
        *,
        smooth: float = DEFAULT_SMOOTH,
        lookahead: int = DEFAULT_LOOKAHEAD,
        start: int = 0,
        linear_source: bool = False,
        looks: Mapping[int, KeyTarget] | None = None,
        texture: bool = False,
    ) -> None:
        check_smooth(smooth)
        check_kind(kind.name if isinstance(kind, Kind) else str(kind))
        require(lookahead in range(MOST_LOOKAHEAD + 1), "lookahead", lookahead, f"a whole number to {MOST_LOOKAHEAD}")
        self._kind, self._smooth, self._lookahead, self._linear_source = kind, smooth, int(lookahead), linear_source
        self._texture = texture
        self._forms: deque[Form] = deque()
        self._shapes: tuple[object, ...] | None = None
        self._begin(start, looks)

    @property
    def delay(self) -> int:
        """A frame comes out when this many more have been pushed."""
        return self._filter.delay

    @property
    def warm_up(self) -> int:
        """After this many frames, it no longer shows where the filter was started."""
        return self._filter.warm_up

    def push(self, source: Any, processed: Any, *, key: bool = False) -> list[Any]:
        """The frames that are done. `source` is None where there is no steady one. A `key` frame's look is held for
        the rest of its shot. A frame that is refused leaves the filter as it was."""
        if not self._smooth:
            return [processed]
        form, values = Form.of(processed)
        pixels = None if source is None else read_input(source)
        kind = self._filter.kind
        if self._shapes is None and isinstance(self._kind, str):
            seen = Evidence([as_floats(values, raw=False)], stored=Stored(top_code(values.dtype)))
            kind = detect_kind(seen, self._kind) if is_finite(seen.outputs[0]) else kind
        output = as_floats(values, raw=kind.counts_in_codes)
        shapes = self._checked(pixels, output, kind)
        self._filter.kind = kind
        done = self._filter.push(pixels, output, key=key)
        self._forms.append(form)
        self._shapes = shapes
        return list(map(self._as_given, done))

    def flush(self) -> list[Any]:
        """The frames that still wait. The next one pushed starts a new clip."""
        done = list(map(self._as_given, self._filter.drain()))
        self._begin(0, None)
        return done

    def _begin(self, start: int, looks: Mapping[int, KeyTarget] | None) -> None:
        """A kind that is given by name is fitted to the clip's first frame."""
        kind = KINDS[self._kind]() if isinstance(self._kind, str) else self._kind
        self._filter = Filter(
            kind,
            self._smooth,
            lookahead=self._lookahead,
            start=start,
            linear_source=self._linear_source,
            looks=looks,
            texture=self._texture,
        )
        self._shapes = None

    def _checked(self, source: Pixels | None, output: Pixels, kind: Kind) -> tuple[object, ...]:
        """Returns the two shapes, which every later frame must have too."""
        index, shapes = self._filter.index, (None if source is None else source.shape[:2], output.shape)
        if self._shapes not in (None, shapes):
            raise SteadyframeError(
                f"The source and the processed frame have the shapes {shapes}, after {self._shapes}. "
                "Call flush() between clips."
            )
        if not is_finite(output) or not (source is None or is_finite(source)):
            raise SteadyframeError(f"Frame {index} holds NaN or infinity. Replace those values first.")
        if source is not None and not self._linear_source:
            check_input_range(source[::16], f"pass {option('linear_source', True)}")
        if misfit := kind.misfit(output):
            raise SteadyframeError(
                f"Frame {index} is not {kind}: {misfit}. Scale the frames, or pass another {option('kind')}."
            )
        return shapes

    def _as_given(self, output: Pixels) -> Any:
        return self._forms.popleft().written(output, raw=self._filter.kind.counts_in_codes)
