"""A picture through both stages."""

import functools
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from steadyframe.filter.broad import BroadStage, Link, correct
from steadyframe.filter.fine import (
    Averaging,
    ContrastRestorer,
    FineFrame,
    FineSettings,
    Grain,
    average,
    find_grain,
    fine_contrast,
    fine_settings,
    fine_stiffness,
)
from steadyframe.filter.maths import Packed, mixed, pack, size_of
from steadyframe.filter.motion import Bytes, Scene, Step
from steadyframe.filter.strength import Schedule
from steadyframe.filter.tone_change import ResponseSums, find_flicker
from steadyframe.image.pixels import Pixels, extremes, resized
from steadyframe.kinds.planes import Nature, Planes

_RECENT_GRAINS = 4
_UNDER_A_KEY = 0.02
"""The broad stage's strength in a shot with a key frame. More would pull the key toward its neighbours."""


@dataclass
class _ToneFrame:
    planes: Packed
    source: Bytes | None
    is_key: bool
    link: Link | None = None
    grain: Grain | None = None
    correction: Pixels | None = None

    def corrected(self) -> Pixels:
        planes = self.planes.unpacked()
        if self.correction is not None:
            correct(planes, self.correction)
        return planes


class ToneFilter:
    """Filters one shot."""

    def __init__(self, nature: Nature, schedule: Schedule) -> None:
        self._nature, self._schedule = nature, schedule
        self._broad, self._detail = BroadStage(), ContrastRestorer()
        self._known: ResponseSums | None = ResponseSums()
        self._waiting: list[_ToneFrame] = []
        self._grains: deque[Grain] = deque(maxlen=_RECENT_GRAINS)
        self._extremes: deque[tuple[float, float]] = deque(maxlen=schedule.reach)
        self._newest: tuple[_ToneFrame, Pixels] | None = None
        self._last: tuple[Pixels, Bytes] | None = None

    def add(self, planes: Planes, scene: Scene, step: Step | None) -> None:
        values, small = planes.values, resized(planes.values, size_of(scene.guide)).copy()
        self._extremes.append(span := extremes(values))
        frame = _ToneFrame(pack(values, *span), scene.full, planes.is_key)
        if self._newest and step:
            earlier, earlier_small = self._newest
            flicker, self._known = find_flicker(earlier_small, small, step, self._known)
            frame.link = Link(step, flicker)
            if earlier.source is not None and frame.source is not None:
                frame.grain = find_grain(
                    (earlier.planes.unpacked(), values), (earlier.source, frame.source), *frame.link
                )
        self._waiting.append(frame)
        self._newest = frame, small

    def take(self, count: int, *, keyed: bool) -> Iterator[Planes]:
        """The next `count` frames. The work is done as they are asked for."""
        self._correct(count, self._schedule.strength * (_UNDER_A_KEY if keyed else 1))
        # Nothing may overshoot the frames nearby.
        low, high = min(span[0] for span in self._extremes), max(span[1] for span in self._extremes)
        for values in self._refined(count):
            yield Planes(values.clip(low, high, out=values), self._nature)

    def _correct(self, count: int, strength: float) -> None:
        corrections = self._broad.corrections([frame.link for frame in self._waiting], count, strength)
        for index, (frame, new) in enumerate(zip(self._waiting, corrections, strict=True)):
            # What was learnt since the last block comes in gradually, so that no step shows between blocks.
            old = new if frame.correction is None else frame.correction
            frame.correction = old + min(1, (index + 1) / count) * (new - old)

    def _refined(self, count: int) -> Iterator[Pixels]:
        frames, self._waiting = self._waiting[: count + self._schedule.fine_lookahead], self._waiting[count:]
        grains = [*self._grains, *(frame.grain for frame in frames if frame.grain)]
        self._grains.extend(frame.grain for frame in frames[:count] if frame.grain)
        if grains and self._newest and (settings := fine_settings(grains)):
            stiffness = resized(fine_stiffness(settings.stiffness, self._schedule), size_of(self._newest[1]))
            return self._averaged(frames, count, settings, Averaging(stiffness, settings.tolerance, cv2.INTER_CUBIC))
        self._last, self._detail = None, ContrastRestorer()
        return (frames.pop(0).corrected() for _ in range(count))

    def _averaged(
        self, frames: list[_ToneFrame], count: int, settings: FineSettings, how: Averaging
    ) -> Iterator[Pixels]:
        """Only what the source does not explain is averaged, so the source's own detail and changes stay."""
        size, contrasts = size_of(frames[0].planes.codes), deque[float]()

        def explained(source: Bytes) -> Pixels:
            return resized(mixed(source.astype(np.float32), settings.slope / 255), size)

        def unexplained(frame: _ToneFrame, source: Bytes) -> Pixels:
            planes = frame.corrected()
            contrasts.appendleft(fine_contrast(planes))  # the frames are asked for last first
            planes -= explained(source)
            return planes

        inputs = [
            FineFrame(
                functools.partial(unexplained, frame, frame.source),
                frame.source,
                frame.link.step if frame.link else None,
                frame.is_key,
            )
            for frame in frames
            if frame.source is not None
        ]
        sources, share = (
            [frame.source for frame in inputs[:count]],
            settings.stylized,
        )
        results = average(inputs, count, how, self._last and (self._last[0] - explained(self._last[1]), self._last[1]))
        self._last = None
        del frames, inputs  # `average` lets go of each frame that it has read
        for source, rest in zip(sources, results, strict=True):
            planes = explained(source)
            planes += rest
            if source is sources[-1]:
                self._last = planes.copy(), source
            yield self._detail.restored(planes, contrasts.popleft(), share)
