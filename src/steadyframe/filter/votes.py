"""A matte or classes through the fine stage. They have no tone for the broad one to correct."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from steadyframe.filter.fine import Averaging, Stop, average
from steadyframe.filter.packing import Packed, pack
from steadyframe.filter.scene import Bytes, Scene, Step
from steadyframe.filter.schedule import Schedule
from steadyframe.image.pixels import Pixels
from steadyframe.kinds.planes import Nature, Planes

_STIFFNESS = 4.0
_TOLERANCE = 0.06
_FORGOTTEN = 0.01


class _Waiting(NamedTuple):
    votes: Packed
    labels: tuple[int, ...]
    source: Bytes
    step: Step | None


class Votes:
    """For one shot. The work grows with the labels that are in view, not with those that the model knows."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._waiting: list[_Waiting] = []
        self._last: tuple[Planes, Bytes] | None = None
        self._guide_shape = (1, 1)

    def add(self, planes: Planes, scene: Scene, step: Step | None, look: Pixels | None) -> None:
        source = cv2.convertScaleAbs(scene.guide, alpha=255) if scene.full is None else scene.full
        self._waiting.append(_Waiting(pack(planes.values, 0, 1), planes.labels, np.asarray(source, np.uint8), step))
        self._guide_shape = scene.guide.shape[:2]

    def take(self, count: int) -> Iterator[Planes]:
        frames, self._waiting = self._waiting[: count + self._schedule.fine_lookahead], self._waiting[count:]
        in_view = {label for frame in frames for label in frame.labels}
        labels = tuple(sorted(in_view | (_remembered(self._last[0]) if self._last else set())))

        def votes(frame: _Waiting) -> Pixels:
            return _for_labels(frame.votes.unpacked(), frame.labels, labels)

        stops = [Stop(functools.partial(votes, frame), frame.source, frame.step) for frame in frames]
        stiffness = self._schedule.fine_stiffness(np.full((*self._guide_shape, 1), _STIFFNESS, np.float32))
        before = self._last and (_for_labels(self._last[0].values, self._last[0].labels, labels), self._last[1])
        results = average(stops, count, Averaging(stiffness, _TOLERANCE, cv2.INTER_LINEAR), before)
        for stop, values in zip(stops, results, strict=False):
            self._last = Planes(values, Nature.VOTES, labels), stop.source
            yield self._last[0]


def _remembered(planes: Planes) -> set[int]:
    return {label for index, label in enumerate(planes.labels) if planes.values[..., index].max() > _FORGOTTEN}


def _for_labels(values: Pixels, labels: Sequence[int], wanted: Sequence[int]) -> Pixels:
    if labels == wanted:
        return values
    arranged = np.zeros((*values.shape[:2], len(wanted)), np.float32)
    for index, label in enumerate(labels):
        if label in wanted:
            arranged[..., wanted.index(label)] = values[..., index]
    return arranged
