"""A picture or a map of values through both stages."""

import functools
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from steadyframe.filter.broad import Broad, Link, correct
from steadyframe.filter.detail import Detail, fine_contrast
from steadyframe.filter.fine import Averaging, Stop, average
from steadyframe.filter.flicker import find_flicker
from steadyframe.filter.grain import Grain, Need, find_grain, need_of
from steadyframe.filter.maths import mixed, size_of
from steadyframe.filter.packing import Packed, pack
from steadyframe.filter.response import Evidence
from steadyframe.filter.scene import Bytes, Scene, Step
from steadyframe.filter.schedule import Schedule
from steadyframe.image.pixels import Pixels, extremes, resized
from steadyframe.kinds.planes import Nature, Planes

_EDGE_IN_FLICKERS = 3.0
_RECENT_GRAINS = 4
_UNDER_A_KEY = 0.02
"""The broad stage then only hides the steps between looks. Any more would pull the key toward its neighbours."""


@dataclass
class _Waiting:
    planes: Packed
    source: Bytes | None
    link: Link | None = None
    grain: Grain | None = None
    correction: Pixels | None = None

    def corrected(self) -> Pixels:
        planes = self.planes.unpacked()
        if self.correction is not None:
            correct(planes, self.correction)
        return planes


class Tones:
    """For one shot."""

    def __init__(self, nature: Nature, schedule: Schedule, *, has_source: bool) -> None:
        self._nature, self._schedule = nature, schedule
        self._broad, self._detail = Broad(has_source), Detail()
        self._known = Evidence() if has_source else None
        self._waiting: list[_Waiting] = []
        self._grains: deque[Grain] = deque(maxlen=_RECENT_GRAINS)
        self._extremes: deque[tuple[float, float]] = deque(maxlen=schedule.reach)
        self._newest: tuple[_Waiting, Pixels] | None = None
        self._last: tuple[Pixels, Bytes] | None = None

    def add(self, planes: Planes, scene: Scene, step: Step | None) -> None:
        values, small = planes.values, resized(planes.values, size_of(scene.guide)).copy()
        self._extremes.append(span := extremes(values))
        # Depth keeps every digit. Having one channel, it is small as it is.
        frame = _Waiting(
            pack(values, *span) if self._nature is Nature.TEXTURE else Packed(values.copy(), 1, 0), scene.full
        )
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
        if grains and self._newest and (need := need_of(grains)):
            stiffness = resized(self._schedule.fine_stiffness(need.stiffness), size_of(self._newest[1]))
            edge = _EDGE_IN_FLICKERS * need.flicker if self._nature is Nature.VALUES else None
            return self._averaged(frames, count, need, Averaging(stiffness, need.tolerance, cv2.INTER_CUBIC, edge))
        self._last, self._detail = None, Detail()
        return (frames.pop(0).corrected() for _ in range(count))

    def _averaged(self, frames: list[_Waiting], count: int, need: Need, how: Averaging) -> Iterator[Pixels]:
        """Only what the source does not explain is averaged, so the source's own detail and changes stay."""
        size, contrasts = size_of(frames[0].planes.codes), deque[float]()

        def explained(source: Bytes) -> Pixels:
            return resized(mixed(source.astype(np.float32), need.slope / 255), size)

        def unexplained(frame: _Waiting, source: Bytes) -> Pixels:
            planes = frame.corrected()
            contrasts.appendleft(fine_contrast(planes))  # the frames are asked for last first
            planes -= explained(source)
            return planes

        stops = [
            Stop(
                functools.partial(unexplained, frame, frame.source),
                frame.source,
                frame.link.step if frame.link else None,
            )
            for frame in frames
            if frame.source is not None
        ]
        sources, share = [stop.source for stop in stops[:count]], need.stylized * (self._nature is Nature.TEXTURE)
        results = average(stops, count, how, self._last and (self._last[0] - explained(self._last[1]), self._last[1]))
        self._last = None
        del frames, stops  # `average` lets go of each frame that it has read
        for source, rest in zip(sources, results, strict=True):
            planes = explained(source)
            planes += rest
            if source is sources[-1]:
                self._last = planes.copy(), source
            yield self._detail.restored(planes, contrasts.popleft(), share)
