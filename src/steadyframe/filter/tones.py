"""A picture or a map of values through both stages."""

import functools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from steadyframe.filter.broad import Broad, Link, correct
from steadyframe.filter.detail import Detail, fine_contrast
from steadyframe.filter.fine import Averaging, Stop, average
from steadyframe.filter.grain import Grain, find_grain
from steadyframe.filter.links import Linker
from steadyframe.filter.maths import mixed, size_of
from steadyframe.filter.packing import Packed, extremes, pack
from steadyframe.filter.scene import Bytes, Scene, Step
from steadyframe.filter.schedule import Schedule
from steadyframe.image.pixels import Pixels, resized
from steadyframe.kinds.planes import Nature, Planes

_MOST_STIFFNESS = 30.0
_STIFFNESS = 2.0
_LEAST_STIFFNESS = 0.3
_LEAST_CHANGE = 1e-4
_TOLERANCE = 4.0
_MOST_TOLERANCE = 0.16
_EDGE = 3.0
_STIFFNESS_FOR_NOISE = 4.0
_INVENTED = (0.1, 0.3)
_INHERITED = 2.0
_UNDER_A_KEY = 0.02
"""The broad stage then only hides the steps between looks. Any more would pull the key toward its neighbours."""
_RECENT = 4


@dataclass
class _Waiting:
    planes: Packed
    extremes: tuple[float, float]
    source: Bytes | None
    link: Link | None
    grain: Grain | None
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
        self._linker, self._broad = Linker(has_source), Broad(has_source)
        self._detail = Detail()
        self._waiting: list[_Waiting] = []
        self._recent: deque[tuple[Link, Grain]] = deque(maxlen=_RECENT)
        self._extremes: deque[tuple[float, float]] = deque(maxlen=schedule.reach)
        self._newest: tuple[Packed, Bytes | None] | None = None
        self._last: tuple[Pixels, Bytes] | None = None

    def add(self, planes: Planes, scene: Scene, step: Step | None) -> None:
        values, grain = planes.values, None
        link, span = self._linker.add(values, scene, step), extremes(values)
        if link and scene.full is not None and self._newest and self._newest[1] is not None:
            grain = find_grain((self._newest[0].unpacked(), values), (self._newest[1], scene.full), *link)
        # Depth keeps every digit. Having one channel, it is small as it is.
        packed = pack(values, *span) if self._nature is Nature.TEXTURE else Packed(values.copy(), 1, 0)
        self._waiting.append(_Waiting(packed, span, scene.full, link, grain))
        self._newest = packed, scene.full
        self._extremes.append(span)

    def take(self, count: int, *, keyed: bool) -> Iterator[Planes]:
        """The next `count` frames. The work is done as they are asked for."""
        self._correct(count, self._schedule.strength * (_UNDER_A_KEY if keyed else 1))
        frames, self._waiting = self._waiting[: count + self._schedule.fine_lookahead], self._waiting[count:]
        # Nothing may overshoot the frames nearby.
        low, high = min(span[0] for span in self._extremes), max(span[1] for span in self._extremes)
        for values in self._refined(frames, count):
            yield Planes(values.clip(low, high, out=values), self._nature)

    def _correct(self, count: int, strength: float) -> None:
        corrections = self._broad.corrections([frame.link for frame in self._waiting], count, strength)
        for index, (frame, new) in enumerate(zip(self._waiting, corrections, strict=True)):
            # What was learnt since the last block comes in gradually, so that no step shows between blocks.
            old = new if frame.correction is None else frame.correction
            frame.correction = old + min(1, (index + 1) / count) * (new - old)

    def _refined(self, frames: list[_Waiting], count: int) -> Iterator[Pixels]:
        measured = [(frame.link, frame.grain) for frame in frames if frame.link and frame.grain]
        known = [*self._recent, *measured]
        self._recent.extend(measured[: count - (frames[0].link is None)])
        if known and (how := self._averaging(known)):
            return self._averaged(frames, count, how, known)
        self._last, self._detail = None, Detail()
        return (frames.pop(0).corrected() for _ in range(count))

    def _averaging(self, known: Sequence[tuple[Link, Grain]]) -> Averaging | None:
        """None where there is too little fine flicker to be worth the work."""
        unexplained, inherited = np.mean([grain[:2] for _, grain in known], axis=0)
        excess = (unexplained - _INHERITED * inherited).clip(0)
        variance = float(np.mean([flicker.variance for (_, flicker), _ in known]))
        most = _STIFFNESS_FOR_NOISE + _redrawn(known) * (_MOST_STIFFNESS - _STIFFNESS_FOR_NOISE)
        stiffness = np.minimum(_STIFFNESS * excess / (inherited + _LEAST_CHANGE * variance), most)
        if np.quantile(stiffness, 0.97) < _LEAST_STIFFNESS:
            return None
        # No change in the source that would show above the flicker may be averaged away.
        flicker, source_variance = (
            float(excess.mean()) ** 0.5,
            float(np.mean([step.variance for (step, _), _ in known])),
        )
        tolerance = min(_TOLERANCE * flicker * (source_variance / variance) ** 0.5, _MOST_TOLERANCE)
        stiffness = resized(self._schedule.fine_stiffness(stiffness), size_of(known[0][0][0].back.flow))
        edge = _EDGE * flicker if self._nature is Nature.VALUES else None
        return Averaging(stiffness, tolerance, cv2.INTER_CUBIC, edge)

    def _averaged(
        self, frames: list[_Waiting], count: int, how: Averaging, known: Sequence[tuple[Link, Grain]]
    ) -> Iterator[Pixels]:
        """Only what the source does not explain is averaged, so the source's own detail and changes stay."""
        response = np.mean([grain.response.slope for _, grain in known], axis=0)
        size, contrasts = size_of(frames[0].planes.codes), list[float]()

        def explained(source: Bytes) -> Pixels:
            return resized(mixed(source.astype(np.float32), response / 255), size)

        def unexplained(frame: _Waiting, source: Bytes) -> Pixels:
            planes = frame.corrected()
            contrasts.insert(0, fine_contrast(planes))
            planes -= explained(source)
            return planes

        stops = [
            Stop(functools.partial(unexplained, frame, frame.source), frame.source, frame.link and frame.link[0])
            for frame in frames
            if frame.source is not None
        ]
        results = average(stops, count, how, self._last and (self._last[0] - explained(self._last[1]), self._last[1]))
        share = _redrawn(known) if self._nature is Nature.TEXTURE else 0
        for index, (stop, rest) in enumerate(zip(stops, results, strict=False)):
            planes = explained(stop.source)
            planes += rest
            self._last = (planes.copy(), stop.source) if index == count - 1 else None
            yield self._detail.restored(planes, contrasts[index], share)


def _redrawn(known: Sequence[tuple[Link, Grain]]) -> float:
    """1 for a model that draws its own picture, whose texture is its look. 0 for one that passes the source through,
    whose fine flicker is only noise on top of real detail."""
    return float(np.interp(np.mean([grain.response.invented for _, grain in known]), _INVENTED, (0, 1)))
