"""Where a render's outputs come from, and the stages that change them. A stage wraps any other, and is one."""

import functools
import itertools
from collections import Counter, deque
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from steadyframe.errors import SteadyframeError, option, require
from steadyframe.filter import findings
from steadyframe.filter.deflicker import Filter
from steadyframe.filter.keyframes import KeyTarget, find_targets
from steadyframe.filter.motion import Track
from steadyframe.image.pixels import Pixels, is_finite, resized
from steadyframe.kinds.kind import Kind
from steadyframe.media.clip import ClipFrame, Source, clock
from steadyframe.progress import OnProgress, Progress
from steadyframe.render.paintings import Painting
from steadyframe.render.pair import Pair
from steadyframe.render.processed import Processed

if TYPE_CHECKING:
    from steadyframe.models.runner import Runner

_NO_PIXELS = np.empty((0, 0, 0), np.float32)


@dataclass(frozen=True)
class RenderFrame:
    """One frame on its way through the stages."""

    index: int
    source: ClipFrame | None
    output: Pixels
    before: Pixels | None = None
    """The output to show on the left, for `compare`."""
    alpha: Pixels | None = None
    """Of the input, for an output that has none of its own."""
    track: Track | None = None
    """The flow, once any stage has found it."""
    remarks: tuple[str, ...] = ()
    """What stages have to say of it. A render counts these over its frames, on workers too, for `findings`."""
    overshoot: NDArray[np.int16] | None = None
    """Of a processed video. It goes around the filter, and is added back to a video's luma."""


class Outputs(Protocol):
    """The outputs for a pair of clips. It is pickled for workers."""

    @property
    def pair(self) -> Pair: ...

    @property
    def kind(self) -> Kind: ...

    @property
    def warm_up(self) -> int:
        """How many frames are worked through, and not given, before each span. It includes the inner stages'."""

    def frames(self, span: range) -> Generator[RenderFrame, None, None]:
        """They end where the clip does. A frame is the same wherever the span begins or ends."""

    def inputs_of(self, span: range) -> range:
        """The pair's frames that decide these outputs."""

    def identity(self) -> dict[str, object]:
        """All else that decides them, as JSON holds it. A stopped render resumes only with the same."""

    def findings(self, remarks: Counter[str]) -> list[str]:
        """Sentences for the user, from the remarks on the frames that this run made."""

    def prepared(self, kind: Kind, on_progress: OnProgress) -> Self:
        """Ready to give frames of this kind, which for a resumed render is the one that its first run found."""


@dataclass(frozen=True)
class FromModel:
    """A model's outputs for the source. A frame that repeats the one before reuses them."""

    pair: Pair
    runner: "Runner"
    compared: "Runner | None"
    fingerprints: Mapping[str, str]
    warm_up: ClassVar[int] = 0

    @property
    def kind(self) -> Kind:
        return self.runner.kind

    @property
    def files(self) -> list[Path]:
        return [file for runner in self._runners for file in runner.model.files]

    def frames(self, span: range) -> Generator[RenderFrame, None, None]:
        size = self.runner.batch_size(self.pair.info.width, self.pair.info.height)
        last: Pixels | None = None
        with closing(self.pair.frames(span, depth=2 * size)) as inputs:
            while batch := list(itertools.islice(inputs, size)):
                pictures = [frame.pixels for _, _, frame in batch]
                are_new = [not _same(*pair) for pair in itertools.pairwise([last, *pictures])]
                new, last = list(itertools.compress(pictures, are_new)), pictures[-1]
                results = zip(*(runner.unchecked_outputs(new) for runner in self._runners), strict=True)
                for (index, _, frame), is_new in zip(batch, are_new, strict=True):
                    if is_new:
                        output, *before = (self._checked(one, index) for one in next(results))
                    yield RenderFrame(index, frame, output, before[0] if before else None, frame.alpha)

    def output_of(self, runner: "Runner", index: int, frame: ClipFrame) -> Pixels:
        """For a stage that chooses which frames the model sees."""
        return self._checked(runner.unchecked_outputs([frame.pixels])[0], index)

    def inputs_of(self, span: range) -> range:
        return span

    def findings(self, remarks: Counter[str]) -> list[str]:
        return []

    def identity(self) -> dict[str, object]:
        sample = [value for runner in self._runners for value in runner.sample()]
        return {**self.fingerprints, **self.runner.identity(), "sample": sample}

    def prepared(self, kind: Kind, on_progress: OnProgress) -> Self:
        return replace(
            self, runner=replace(self.runner, kind=kind), compared=self.compared and replace(self.compared, kind=kind)
        )

    @property
    def _runners(self) -> list["Runner"]:
        return [self.runner, self.compared] if self.compared else [self.runner]

    def _checked(self, output: Pixels, index: int) -> Pixels:
        if not is_finite(output):
            raise SteadyframeError(
                f"The model's output holds NaN or infinity for {_naming(self.pair.clock, index)}. "
                f"Check {option('range')}, or pass its output through torch.nan_to_num."
            )
        if misfit := self.kind.misfit(output):
            raise SteadyframeError(
                f"The model's output for {_naming(self.pair.clock, index)} is not {self.kind.description}, as it was "
                f"on the frames that were tried first: {misfit}. Make the model keep to one range, or say what it "
                f"gives with {option('output_range')} or {option('kind')}."
            )
        return output


@dataclass(frozen=True)
class FromClip:
    """The outputs that a processed clip holds."""

    pair: Pair
    processed: Processed
    kind: Kind
    compare: bool = False
    warm_up: ClassVar[int] = 0

    def frames(self, span: range) -> Generator[RenderFrame, None, None]:
        with closing(self.pair.frames(span)) as inputs:
            for index, given, whole in inputs:
                source, frame = self.processed.split(given, whole)
                output = self.processed.read(frame, self.kind)
                if misfit := self.processed.misfit(frame, self.kind) or self.kind.misfit(output):
                    raise SteadyframeError(
                        f"In {self.pair.info.path}, {_naming(self.pair.clips[-1], index)} is not "
                        f"{self.kind.description}, as the frames that were tried first are: {misfit}. "
                        f"Replace it, or pass another {option('kind')}."
                    )
                before = output if self.compare else None
                yield RenderFrame(index, source, output, before, frame.alpha, overshoot=frame.overshoot)

    def inputs_of(self, span: range) -> range:
        return span

    def findings(self, remarks: Counter[str]) -> list[str]:
        return []

    def identity(self) -> dict[str, object]:
        return {}

    def prepared(self, kind: Kind, on_progress: OnProgress) -> Self:
        return replace(self, kind=kind)


@dataclass(frozen=True)
class Shrunk(FromClip):
    """The same at a smaller width and height, so that a trial is cheap."""

    size: tuple[int, int] = (0, 0)

    def frames(self, span: range) -> Generator[RenderFrame, None, None]:
        with closing(super().frames(span)) as frames:
            for frame in frames:
                output, source = self.kind.resized(frame.output, self.size), frame.source
                if source and len(source.pixels) > self.size[1]:
                    source = ClipFrame(resized(source.pixels, self.size), self._alpha(source.alpha))
                before = None if frame.before is None else output
                yield replace(frame, source=source, output=output, before=before, alpha=self._alpha(frame.alpha))

    def _alpha(self, alpha: Pixels | None) -> Pixels | None:
        return None if alpha is None else resized(alpha[..., None], self.size)[..., 0]


@dataclass(frozen=True)
class Smoothed:
    """The filter. With `smooth` at 0, frames pass through."""

    inner: Outputs
    smooth: float
    keys: Mapping[int, Painting | None] = field(default_factory=dict)
    keeps_source: bool = False
    """Whether anything after it needs the source's frames, which otherwise do not wait in memory beside the filter."""
    targets: Mapping[int, KeyTarget] = field(default_factory=dict)
    texture: bool = False

    def __post_init__(self) -> None:
        frames = range(self.pair.length or 0)
        for key in self.keys:
            require(key in frames, "key", key, f"a frame from 0 to {len(frames) - 1}")

    @property
    def pair(self) -> Pair:
        return self.inner.pair

    @property
    def kind(self) -> Kind:
        return self.inner.kind

    @property
    def warm_up(self) -> int:
        return self._filter(0).warm_up + self.inner.warm_up

    def frames(self, span: range) -> Generator[RenderFrame, None, None]:
        wider = self._widened(span)
        with closing(self.inner.frames(wider)) as frames:
            steady = self._filtered(frames, wider.start) if self.smooth else frames
            yield from itertools.islice(steady, span.start - wider.start, span.stop - wider.start)

    def inputs_of(self, span: range) -> range:
        return self.inner.inputs_of(range(self.pair.length or 0) if self.keys else self._widened(span))

    def identity(self) -> dict[str, object]:
        keys = [f"{at}={painting.checksum:08x}" if painting else at for at, painting in self.keys.items()]
        return {"smooth": self.smooth, "key": keys, "texture": self.texture or None, **self.inner.identity()}

    def findings(self, remarks: Counter[str]) -> list[str]:
        return [*self.inner.findings(remarks), *findings.sentences(remarks)]

    def prepared(self, kind: Kind, on_progress: OnProgress) -> Self:
        inner, length = self.inner.prepared(kind, on_progress), self.pair.length or 0

        def read(first: int, stop: int) -> Iterator[tuple[Pixels | None, Pixels]]:
            for frame in inner.frames(range(first, stop)):
                on_progress(Progress.of_frames("Following the keys", frame.index, length))
                yield frame.source.pixels if frame.source else None, frame.output

        keys = {at: functools.partial(painting.over, kind) if painting else None for at, painting in self.keys.items()}
        targets = find_targets(read, keys, length, kind, linear_source=self.pair.linear_source)
        return replace(self, inner=inner, targets=targets)

    def _filter(self, start: int) -> Filter:
        return Filter(
            self.kind,
            self.smooth,
            start=start,
            linear_source=self.pair.linear_source,
            looks=self.targets,
            texture=self.texture,
        )

    def _widened(self, span: range) -> range:
        engine = self._filter(0)
        return range(max(0, span.start - engine.warm_up), span.stop + engine.delay)

    def _filtered(self, frames: Iterator[RenderFrame], start: int) -> Iterator[RenderFrame]:
        engine, waiting = self._filter(start), deque[RenderFrame]()

        def finished(output: Pixels) -> RenderFrame:
            frame = waiting.popleft()
            return replace(frame, output=output, remarks=frame.remarks + engine.remarks)

        for frame in _tracked(frames, engine):
            done = engine.push(frame.source.pixels if frame.source else None, frame.output, frame.track)
            source = frame.source if self.keeps_source else None
            waiting.append(replace(frame, source=source, output=_NO_PIXELS))
            yield from map(finished, done)
        yield from map(finished, engine.drain())


def _tracked(frames: Iterator[RenderFrame], engine: Filter) -> Iterator[RenderFrame]:
    """Each frame with its track, which a thread finds while the frame before is being filtered."""

    def with_track(frame: RenderFrame, earlier: Track | None) -> RenderFrame:
        source = frame.source.pixels if frame.source else None
        return replace(frame, track=frame.track or engine.find_track(source, frame.output, earlier))

    with ThreadPoolExecutor(1, thread_name_prefix="steadyframe") as tracker:
        pending: Future[RenderFrame] | None = None
        for frame in frames:
            earlier = pending and pending.result()
            pending = tracker.submit(with_track, frame, earlier.track if earlier else None)
            if earlier:
                yield earlier
        if pending:
            yield pending.result()


def _same(one: Pixels | None, other: Pixels | None) -> bool:
    if one is None or other is None:
        return False
    return np.array_equal(one[::16], other[::16]) and np.array_equal(one, other)  # a few rows settle most cases


def _naming(clip: Source, index: int) -> str:
    return f"frame {index} ({clip.name_of(index)}, at {clock(clip.time_of(index))})"
