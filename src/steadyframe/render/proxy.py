"""A few seconds of a clip, small and in memory, on which settings can be tried one after another.

It has the stages of a render. Unlike a render of the same range, it decodes and runs the model once for all trials, and
its filter warms up for a few frames only.
"""

import bisect
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, Self

from steadyframe.errors import option, require
from steadyframe.filter.keyframes import KeyTarget
from steadyframe.filter.strength import HISTORY
from steadyframe.image.pixels import Pixels, resized
from steadyframe.kinds.depth import Depth
from steadyframe.kinds.kind import Kind
from steadyframe.media.clip import PIPE, ClipFrame, Source, seconds_in
from steadyframe.media.video.reader import VideoFile
from steadyframe.models.spec import ModelSpec
from steadyframe.progress import OnProgress, Progress, ignore
from steadyframe.render.deflicker import from_clip
from steadyframe.render.job import RenderOptions
from steadyframe.render.paintings import read_keys
from steadyframe.render.pair import Pair, check_clips, prefetched
from steadyframe.render.run import from_models
from steadyframe.render.stages import FromClip, Outputs, RenderFrame, Smoothed
from steadyframe.render.views import AsKind, Cutout, scaled_width
from steadyframe.report.preview import flattened

_MOST_FRAMES = 180
_MOST_HELD_BYTES = 1_500_000_000


class Proxy:
    def __init__(self, pair: Pair, unfiltered: Callable[[bool], Outputs], cutout: bool) -> None:
        """`unfiltered` is told whether a painted key adds colour."""
        self.pair, self._cutout, unfiltered = pair, cutout, functools.cache(unfiltered)
        # Whatever a render would warn of, or refuse, before its first frame comes now.
        pair.span(None, None)
        unfiltered(False)
        self._followed: tuple[object, Mapping[int, KeyTarget]] = None, {}
        self._held = functools.lru_cache(1)(lambda adds_colour, height: Held.of(unfiltered(adds_colour), height))

    @classmethod
    def of_clips(cls, source: str | None, processed: str, *, kind: str | None, cutout: bool, fps: float | None) -> Self:
        """The arguments are as for `deflicker`."""
        pair, options = _opened(source, processed, kind, cutout, fps)
        return cls(pair, functools.partial(from_clip, pair, options), cutout)

    @classmethod
    def of_model(cls, model: ModelSpec, source: str, *, kind: str | None, cutout: bool, fps: float | None) -> Self:
        """The arguments are as for `run`. The model sees frames at their full size."""
        pair, options = _opened(source, None, kind, cutout, fps)
        return cls(pair, lambda _: from_models([model.load()], pair, options, None, None), cutout)

    def span(self, start_s: float, seconds: int) -> range:
        """The frames of so many seconds. It begins earlier than asked where the clip would end too soon."""
        clip, time_of = range(self.pair.length or 0), self.pair.clock.time_of
        begin_s = min(seconds_in(start_s, "start"), time_of(len(clip)) - seconds)
        first = max(0, bisect.bisect_right(clip, begin_s, key=time_of) - 1)
        return clip[first : bisect.bisect_left(clip, time_of(first) + seconds, key=time_of)][:_MOST_FRAMES]

    def show(
        self,
        span: range,
        height: int,
        on_frame: Callable[[int, Pixels, Pixels], object],
        *,
        smooth: float,
        key: Mapping[int, Any],
        texture: bool,
        on_progress: OnProgress = ignore,
    ) -> str:
        """Gives `on_frame` each index, with RGB before and after the filter, and returns what was found."""
        keys, remarks = read_keys(key), Counter[str]()
        require(smooth > 0 or not keys, "smooth", smooth, f"above 0 for {option('key')} to act")
        held = self._held(any(painting and painting.has_colour for painting in keys.values()), height)
        steady = _BrieflyWarmed(held, smooth, keys, keeps_source=self._cutout, texture=texture)
        held.focus(steady._widened(span), ignore)
        same_keys = held, {at: painting and painting.checksum for at, painting in keys.items()}
        if self._followed[0] != same_keys:
            self._followed = same_keys, steady.prepared(held.kind, on_progress).targets
        steady = replace(steady, targets=self._followed[1])
        held.focus(steady._widened(span), on_progress)
        with prefetched(steady.frames(span)) as frames:
            for frame in frames:
                assert frame.before is not None
                remarks.update(frame.remarks)
                held.keep_flow(frame)
                on_frame(frame.index, self._shown(replace(frame, output=frame.before), held), self._shown(frame, held))
        return " ".join([f"The output is {held.kind}.", *steady.findings(remarks)])

    def _shown(self, frame: RenderFrame, outputs: Outputs) -> Pixels:
        """As in a video, where depth gets its scale last."""
        if isinstance(kind := outputs.kind, Depth):
            return flattened(kind.shown(frame.output))
        view = Cutout(self.pair.clips[0].info, False) if self._cutout else AsKind(self.pair.info, False)
        return flattened(view(frame, kind))


@dataclass(eq=False)
class Held:
    """A stage that shrinks frames to a height, and keeps those of one window for the next pass, as memory allows."""

    inner: Outputs
    height: int
    warm_up: int = 0
    _window: range = range(0)
    _on_progress: OnProgress = ignore
    _frames: dict[int, RenderFrame] = field(default_factory=dict)

    @classmethod
    def of(cls, inner: Outputs, height: int) -> Self:
        """A decoder shrinks pictures cheaply. It would also blend labels, which are therefore shrunk later."""
        if isinstance(inner, FromClip) and not inner.processed.panels:
            pair = inner.pair
            processed = _decoded_at(pair.processed, height) if inner.kind.has_look else pair.processed
            inner = replace(inner, pair=replace(pair, source=_decoded_at(pair.source, height), processed=processed))
        return cls(inner, height)

    @property
    def pair(self) -> Pair:
        return self.inner.pair

    @property
    def kind(self) -> Kind:
        return self.inner.kind

    def focus(self, window: range, on_progress: OnProgress) -> None:
        if window != self._window:  # the first frame that the filter gets must have no flow
            self._frames = {at: replace(frame, track=None) for at, frame in self._frames.items() if at in window}
        self._window, self._on_progress = window, on_progress

    def keep_flow(self, filtered: RenderFrame) -> None:
        """It is the same at every strength, and takes a third of the filter's time."""
        if frame := self._frames.get(filtered.index):
            self._frames[filtered.index] = replace(frame, track=filtered.track)

    def frames(self, span: range) -> Generator[RenderFrame, None, None]:
        span = range(self.pair.length or 0)[span.start : span.stop]
        for is_held, group in itertools.groupby(span, frozenset(self._frames).__contains__):
            part = list(group)
            frames = (self._frames[index] for index in part) if is_held else self._read(range(part[0], part[-1] + 1))
            with closing(frames):
                for frame in frames:
                    self._on_progress(Progress("Making the preview", span.index(frame.index) / len(span)))
                    yield frame

    def inputs_of(self, span: range) -> range:
        return self.inner.inputs_of(span)

    def identity(self) -> dict[str, object]:
        return {"height": self.height, **self.inner.identity()}

    def findings(self, remarks: Counter[str]) -> list[str]:
        return self.inner.findings(remarks)

    def prepared(self, kind: Kind, on_progress: OnProgress) -> Self:
        return self

    def _read(self, span: range) -> Generator[RenderFrame, None, None]:
        with closing(self.inner.frames(span)) as frames:
            for frame in map(self._shrunk, frames):
                size = frame.output.nbytes + (frame.source.pixels.nbytes if frame.source else 0)
                if frame.index in self._window and len(self._frames) * size < _MOST_HELD_BYTES:
                    self._frames[frame.index] = frame
                yield frame

    def _shrunk(self, frame: RenderFrame) -> RenderFrame:
        def shrink(pixels: Pixels, resize: Callable[[Pixels, tuple[int, int]], Pixels] = resized) -> Pixels:
            return resize(pixels, _size_at(pixels.shape[1], pixels.shape[0], self.height))

        def plane(alpha: Pixels | None) -> Pixels | None:
            return None if alpha is None else shrink(alpha[..., None])[..., 0]

        source = frame.source and ClipFrame(shrink(frame.source.pixels), plane(frame.source.alpha))
        output = shrink(frame.output, self.kind.resized)
        return RenderFrame(frame.index, source, output, output, plane(frame.alpha), remarks=frame.remarks)


class _BrieflyWarmed(Smoothed):
    def _widened(self, span: range) -> range:
        return range(max(0, span.start - HISTORY), super()._widened(span).stop)


def _opened(
    source: str | None, processed: str | None, kind: str | None, cutout: bool, fps: float | None
) -> tuple[Pair, RenderOptions]:
    options = RenderOptions(output=PIPE, kind=kind, cutout=cutout)  # nothing is written
    check_clips([source, processed], fps)
    return Pair.open(source, processed, fps, may_be_linear=kind == "light"), options


def _size_at(width: int, height: int, most_height: int) -> tuple[int, int]:
    return scaled_width(width, height, min(height, most_height)), min(height, most_height)


def _decoded_at(clip: Source | None, height: int) -> Source | None:
    return clip.scaled(_size_at(clip.info.width, clip.info.height, height)) if isinstance(clip, VideoFile) else clip
