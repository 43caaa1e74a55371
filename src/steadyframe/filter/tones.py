"""A picture with a source, through the broad stage and then the fine one."""

import functools
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from steadyframe.filter.broad import BroadStage, Link, correct
from steadyframe.filter.fine import (
    KEY_WEIGHT,
    Averaging,
    FineFrame,
    FineSettings,
    Grain,
    average,
    find_grain,
    fine_settings,
    fine_stiffness,
)
from steadyframe.filter.maths import Matrix, Packed, mixed, pack, size_of
from steadyframe.filter.motion import Bytes, Scene, Step
from steadyframe.filter.strength import Schedule
from steadyframe.filter.style import UsualContrast, contrasts_of, drawing_weights, restored
from steadyframe.filter.tone_change import ResponseSums, find_flicker
from steadyframe.image.pixels import Pixels, extremes, resized
from steadyframe.kinds.planes import Nature, Planes

_RECENT_GRAINS = 4
_UNDER_A_KEY = 0.02
"""The broad stage's strength in a shot with a key frame. More would pull the key toward its neighbours."""


@dataclass
class _ToneFrame:
    planes: Packed
    source: Bytes
    is_key: bool
    link: Link | None = None
    grain: Grain | None = None
    correction: Pixels | None = None
    contrasts: Pixels | None = None

    @property
    def step(self) -> Step | None:
        return self.link and self.link.step

    def corrected(self) -> Pixels:
        planes = self.planes.unpacked()
        if self.correction is not None:
            correct(planes, self.correction)
        return planes


class ToneFilter:
    """Filters one shot."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self._broad, self._contrast = schedule, BroadStage(), UsualContrast()
        self._response = ResponseSums()
        self._waiting: list[_ToneFrame] = []
        self._grains: deque[Grain] = deque(maxlen=_RECENT_GRAINS)
        self._extremes: deque[tuple[float, float]] = deque(maxlen=schedule.reach)
        self._newest: tuple[_ToneFrame, Pixels] | None = None
        self._last: tuple[Pixels, Bytes] | None = None

    def add(self, planes: Planes, scene: Scene, step: Step | None) -> None:
        assert scene.full is not None
        values, small = planes.values, resized(planes.values, size_of(scene.guide)).copy()
        self._extremes.append(span := extremes(values))
        frame = _ToneFrame(pack(values, *span), scene.full, planes.is_key)
        if self._newest and step:
            earlier, earlier_small = self._newest
            flicker, self._response = find_flicker(earlier_small, small, step, self._response)
            frame.link = Link(step, flicker)
            frame.grain = find_grain((earlier.planes, frame.planes), (earlier.source, frame.source), step, flicker)
        self._waiting.append(frame)
        self._newest = frame, small

    def take(self, count: int, *, keyed: bool) -> Iterator[Planes]:
        """The next `count` frames. The work is done as they are asked for."""
        nearby = self._waiting[: count + self._schedule.fine_lookahead]
        grains = [*self._grains, *(frame.grain for frame in nearby if frame.grain)]
        self._grains.extend(frame.grain for frame in nearby[:count] if frame.grain)
        settings = fine_settings(grains) if grains else None
        del nearby  # each frame is let go as soon as it has been used
        strength = self._schedule.strength * (_UNDER_A_KEY if keyed else 1)
        self._correct(count, strength, settings.stylized if settings else 0)
        # Nothing may overshoot the frames nearby.
        low, high = min(span[0] for span in self._extremes), max(span[1] for span in self._extremes)
        for values in self._refined(count, settings):
            yield Planes(values.clip(low, high, out=values), Nature.TEXTURE)

    def _correct(self, count: int, strength: float, margin: float) -> None:
        corrections = self._broad.corrections([frame.link for frame in self._waiting], count, strength, margin)
        for index, (frame, new) in enumerate(zip(self._waiting, corrections, strict=True)):
            # What was learnt since the last block comes in gradually, so that no step shows between blocks.
            old = new if frame.correction is None else frame.correction
            frame.correction = old + min(1, (index + 1) / count) * (new - old)

    def _refined(self, count: int, settings: FineSettings | None) -> Iterator[Pixels]:
        assert self._newest
        frames, self._waiting = self._waiting[: count + self._schedule.fine_lookahead], self._waiting[count:]
        if not (settings and settings.stylized):
            self._contrast = UsualContrast()
        if settings is None:
            self._last = None
            return (frames.pop(0).corrected() for _ in range(count))
        stiffness = resized(fine_stiffness(settings.stiffness, self._schedule), size_of(self._newest[1]))
        how = Averaging(stiffness, settings.tolerance, cv2.INTER_CUBIC, settings.stylized)
        results = self._averaged(frames, count, settings.slope, how)
        if not settings.stylized:
            return results
        contrasts, grid = [], size_of(next(frame.step.source.level for frame in frames if frame.step))
        for frame in frames:
            frame.contrasts = (
                contrasts_of(frame.planes.unpacked(), grid) if frame.contrasts is None else frame.contrasts
            )
            contrasts.append(frame.contrasts)
        usual = self._contrast.of(contrasts, [frame.step for frame in frames], count)
        return map(functools.partial(restored, share=settings.stylized), results, usual)

    def _averaged(self, frames: list[_ToneFrame], count: int, slope: Matrix, how: Averaging) -> Iterator[Pixels]:
        """Only what the source does not explain is averaged, so the source's own detail and changes stay."""
        size = size_of(frames[0].planes.codes)

        def explained(source: Bytes) -> Pixels:
            return resized(mixed(source.astype(np.float32), slope / 255), size)

        def unexplained(frame: _ToneFrame) -> Pixels:
            planes = frame.corrected()
            planes -= explained(frame.source)
            return planes

        weights = drawing_weights(len(frames), count, self._schedule.block, how.margin)
        inputs = [
            FineFrame(functools.partial(unexplained, one), one.source, one.step, KEY_WEIGHT if one.is_key else weight)
            for one, weight in zip(frames, weights, strict=True)
        ]
        sources = [frame.source for frame in frames[:count]]
        results = average(inputs, count, how, self._last and (self._last[0] - explained(self._last[1]), self._last[1]))
        self._last = None
        del frames, inputs  # `average` lets go of each frame that it has read
        for source, rest in zip(sources, results, strict=True):
            planes = explained(source)
            planes += rest
            if source is sources[-1]:
                self._last = planes.copy(), source
            yield planes
