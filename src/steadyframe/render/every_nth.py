"""Run the model on one frame in N, and carry its outputs to the frames between along the flow.

The model sees every frame whose index is a multiple of N, the last frame, and both sides of each cut. Where too much
of a frame between can be followed to neither side, it sees that frame too. All of this depends on the source alone, so
a frame comes out the same wherever a render began.
"""

import itertools
import time
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import cv2
import numpy as np

from steadyframe.errors import SteadyframeError, option, warn
from steadyframe.filter.maths import blend_into, energy, frame_mean, half_at, size_of, variance
from steadyframe.filter.motion import Route, Scene, Track, step_between
from steadyframe.image.flow import pull
from steadyframe.image.pixels import Pixels, as_grey, as_rgb, blurred, resized
from steadyframe.kinds.comparison import correlation, moments
from steadyframe.kinds.kind import Kind
from steadyframe.kinds.planes import Nature, Planes
from steadyframe.media.clip import ClipFrame
from steadyframe.media.sampling import sample_frames
from steadyframe.progress import OnProgress
from steadyframe.render.pair import Pair
from steadyframe.render.stages import FromModel, RenderFrame

MOST_EVERY = 32

_HALF_MATCHING = 0.35
"""The mismatch in the source, as a share of its contrast, at which a carried pixel is half trusted."""
_UNTRUSTED = 0.2
_MOST_UNTRUSTED = 0.004
"""The share of a frame, in patches and not in thin outlines, that may be trusted from neither side."""
_PATCH = np.ones((5, 5), np.uint8)
_KEEPS_BRIGHTNESS = 0.9
_TIMED_FRAMES = 16
_SEEN, _CARRIED = "seen by the model", "carried"


class _Input(NamedTuple):
    number: int
    frame: ClipFrame
    track: Track


class _Way(NamedTuple):
    """From a frame to one that the model saw, at the size of the guide."""

    flow: Pixels
    trust: Pixels


@dataclass
class _Costs:
    """Seconds, to tell the user if the model would be quicker by itself."""

    model: list[float] = field(default_factory=list)
    carrying: float = 0
    carried: int = 0


@dataclass(frozen=True)
class EveryNth:
    inner: FromModel
    every: int
    shares_flow: bool
    """Whether a later stage needs the flow anyway."""

    def __post_init__(self) -> None:
        if self.kind.has_look and not self._colorizes():
            raise SteadyframeError(
                f"{option('every')} serves depth, mattes, classes and colorizers. This model makes other pictures, "
                "whose detail would smear or pulse if it were carried from other frames. Leave it out."
            )

    @property
    def pair(self) -> Pair:
        return self.inner.pair

    @property
    def kind(self) -> Kind:
        return self.inner.kind

    @property
    def warm_up(self) -> int:
        return self.every

    def frames(self, span: range) -> Generator[RenderFrame, None, None]:
        costs = _Costs()
        with closing(self._inputs(self.inputs_of(span), costs)) as inputs:
            yield from (frame for frame in self._in_groups(inputs, costs) if frame.index in span)

    def inputs_of(self, span: range) -> range:
        first, last = span.start // self.every * self.every, -(-(span.stop - 1) // self.every) * self.every
        return range(first, last + 1)

    def identity(self) -> dict[str, object]:
        return {"every": self.every, **self.inner.identity()}

    def findings(self, remarks: Counter[str]) -> list[str]:
        made = remarks[_SEEN] + remarks[_CARRIED]
        return [f"The model saw {remarks[_SEEN]} of the {made} frames that were made."] if made else []

    def prepared(self, kind: Kind, on_progress: OnProgress) -> Self:
        return replace(self, inner=self.inner.prepared(kind, on_progress))

    def _colorizes(self) -> bool:
        """Whether the model leaves the brightness as it is, and invents the colours."""
        runner, frames = self.inner.runner, list(sample_frames(self.pair.clock, 2))
        if runner.model.geometry.scale != 1 or self.kind.linear or self.kind.has_alpha():
            return False
        brightness = sum(moments(as_grey(frame), as_grey(runner.judged(frame))) for frame in frames)
        return correlation(np.asarray(brightness)) > _KEEPS_BRIGHTNESS and runner.colorizes(frames)

    def _inputs(self, span: range, costs: _Costs) -> Generator[_Input, None, None]:
        scene = None
        with closing(self.pair.frames(span)) as frames:
            for index, _, frame in frames:
                began = time.perf_counter()
                earlier, scene = scene, Scene.of_source(frame.pixels, linear=self.pair.linear_source)
                track = Track(scene, step_between(earlier, scene))
                costs.carrying += 0 if self.shares_flow else time.perf_counter() - began
                yield _Input(index, frame, track)

    def _in_groups(self, inputs: Iterator[_Input], costs: _Costs) -> Iterator[RenderFrame]:
        """A group runs from one frame that the model must see to the next."""
        if (first := next(inputs, None)) is None:
            return
        yield (last := self._seen(first, costs))
        while group := list(itertools.islice(inputs, self.every)):
            cuts = [at for at, one in enumerate(group) if one.track.step is None]
            ends = sorted({*cuts, *(at + 1 for at in cuts), len(group)} - {0})
            for start, stop in itertools.pairwise([0, *ends]):
                end = self._seen(group[stop - 1], costs)
                yield from self._between(last, group[start : stop - 1], end, costs)
                yield (last := end)

    def _between(
        self, earlier: RenderFrame, inputs: Sequence[_Input], later: RenderFrame, costs: _Costs
    ) -> Iterator[RenderFrame]:
        if not inputs:
            return
        began = time.perf_counter()
        assert earlier.track
        assert later.track
        steps = [track.step for track in (*(one.track for one in inputs), later.track) if track.step]
        scenes = [one.track.scene for one in inputs]
        backs = _ways(earlier.track.scene, scenes, [step.back for step in steps[:-1]])
        aheads = _ways(later.track.scene, scenes[::-1], [step.ahead for step in steps[:0:-1]])[::-1]
        untrusted = [_untrusted_share(*ways) for ways in zip(backs, aheads, strict=True)]
        costs.carrying += time.perf_counter() - began
        if max(untrusted) > _MOST_UNTRUSTED:
            worst = int(np.argmax(untrusted))
            middle = self._seen(inputs[worst], costs)
            yield from self._between(earlier, inputs[:worst], middle, costs)
            yield middle
            yield from self._between(middle, inputs[worst + 1 :], later, costs)
            return

        ends = _with_the_same_labels(*map(self._carried_part, (earlier, later)))
        for one, back, ahead in zip(inputs, backs, aheads, strict=True):
            began, nearness = time.perf_counter(), (later.index - one.number) / (later.index - earlier.index)
            output = self._output(_blended(ends, back, ahead, nearness), one.frame)
            costs.carrying += time.perf_counter() - began
            costs.carried += 1
            self._warn_if_slower(costs)
            yield self._frame(one, output, _CARRIED)

    def _seen(self, one: _Input, costs: _Costs) -> RenderFrame:
        began = time.perf_counter()
        output = self.inner.output_of(self.inner.runner, one.number, one.frame)
        costs.model.append(time.perf_counter() - began)
        del costs.model[:-_TIMED_FRAMES]
        return self._frame(one, output, _SEEN)

    def _frame(self, one: _Input, output: Pixels, remark: str) -> RenderFrame:
        """A model that is shown for comparison sees every frame."""
        before = self.inner.output_of(self.inner.compared, one.number, one.frame) if self.inner.compared else None
        return RenderFrame(one.number, one.frame, output, before, one.frame.alpha, one.track, (remark,))

    def _carried_part(self, frame: RenderFrame) -> Planes:
        """Of a colorizer's picture, what it adds to the source's brightness. Mattes and classes go as votes."""
        assert frame.source
        if self.kind.has_look:
            return Planes(frame.output - as_grey(frame.source.pixels), Nature.TEXTURE)
        return Planes(frame.output, Nature.VALUES) if self.kind.linear else self.kind.to_planes(frame.output)[0]

    def _output(self, carried: Planes, source: ClipFrame) -> Pixels:
        if self.kind.has_look:
            return carried.values + as_rgb(as_grey(source.pixels))
        return carried.values if self.kind.linear else self.kind.from_planes([carried])

    def _warn_if_slower(self, costs: _Costs) -> None:
        if costs.carried == _TIMED_FRAMES and (each := costs.carrying / costs.carried) > np.median(costs.model):
            warn(
                f"The model takes {1000 * np.median(costs.model):.0f} ms a frame, and carrying its output takes "
                f"{1000 * each:.0f}. It would be quicker without {option('every')}."
            )


def _ways(end: Scene, scenes: Sequence[Scene], routes: Sequence[Route]) -> list[_Way]:
    """For frames ever further from the one that the model saw, each with its route to the one before it."""
    ways, flow, trust = [], None, None
    contrast = _HALF_MATCHING**2 * variance(end.guide)
    for scene, route in zip(scenes, routes, strict=True):
        flow = route.flow if flow is None else route.flow + pull(flow, route.flow, cv2.INTER_LINEAR)
        trust = route.trust if trust is None else np.minimum(route.trust, pull(trust, route.flow, cv2.INTER_LINEAR))
        change = scene.guide - pull(end.guide, flow, cv2.INTER_LINEAR)
        mismatch = blurred(energy(change - frame_mean(change)), 1)  # a fade is no mismatch
        ways.append(_Way(flow, trust * half_at(np.square(mismatch), contrast**2)))
    return ways


def _untrusted_share(back: _Way, ahead: _Way) -> float:
    untrusted = (np.maximum(back.trust, ahead.trust) < _UNTRUSTED).astype(np.uint8)
    return float(np.mean(cv2.morphologyEx(untrusted, cv2.MORPH_OPEN, _PATCH)))


def _blended(ends: tuple[Planes, Planes], back: _Way, ahead: _Way, nearness: float) -> Planes:
    """Each side counts by its nearness in time, and by how far its way is trusted."""
    earlier, later = (
        pull(end.values, way.flow, cv2.INTER_LINEAR) for end, way in zip(ends, (back, ahead), strict=True)
    )
    of_earlier, of_later = nearness * (back.trust + 1e-3), (1 - nearness) * (ahead.trust + 1e-3)
    share = resized(np.divide(of_earlier, of_earlier + of_later, dtype=np.float32), size_of(later))
    return ends[0]._replace(values=blend_into(earlier, later, share))


def _with_the_same_labels(one: Planes, other: Planes) -> tuple[Planes, Planes]:
    labels = tuple(sorted({*one.labels, *other.labels}))

    def arranged(planes: Planes) -> Planes:
        if planes.labels == labels:
            return planes
        values = np.zeros((*planes.values.shape[:2], len(labels)), np.float32)
        values[..., [labels.index(label) for label in planes.labels]] = planes.values
        return planes._replace(values=values, labels=labels)

    return arranged(one), arranged(other)
