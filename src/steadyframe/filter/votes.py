"""A matte or classes through the fine stage. They have no tone for the broad one to correct."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from steadyframe.filter.fine import Averaging, FineFrame, average, fine_stiffness
from steadyframe.filter.maths import Packed, pack
from steadyframe.filter.motion import Bytes, Scene, Step
from steadyframe.filter.strength import Schedule
from steadyframe.image.pixels import Pixels
from steadyframe.kinds.planes import Nature, Planes

_STIFFNESS = 5.0
_TOLERANCE = 0.06
_SURE = 0.25
_BACKED = 8.0
_FORGOTTEN = 0.01


class _VoteFrame(NamedTuple):
    votes: Packed
    labels: tuple[int, ...]
    source: Bytes
    step: Step | None


class VoteFilter:
    """Filters one shot. The work grows with the labels that are in view, not with those that the model knows."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._waiting: list[_VoteFrame] = []
        self._last: tuple[Planes, Bytes] | None = None
        self._guide_shape = (1, 1)

    def add(self, planes: Planes, scene: Scene, step: Step | None) -> None:
        source = cv2.convertScaleAbs(scene.guide, alpha=255) if scene.full is None else scene.full
        self._waiting.append(_VoteFrame(pack(planes.values, 0, 1), planes.labels, np.asarray(source, np.uint8), step))
        self._guide_shape = scene.guide.shape[:2]

    def take(self, count: int, *, keyed: bool) -> Iterator[Planes]:
        frames, self._waiting = self._waiting[: count + self._schedule.fine_lookahead], self._waiting[count:]
        in_view = {label for frame in frames for label in frame.labels}
        labels = tuple(sorted(in_view | (_remembered(self._last[0]) if self._last else set())))

        def votes(frame: _VoteFrame) -> Pixels:
            return _for_labels(frame.votes.unpacked(), frame.labels, labels)

        inputs = [FineFrame(functools.partial(votes, frame), frame.source, frame.step) for frame in frames]
        stiffness = fine_stiffness(np.full((*self._guide_shape, 1), _STIFFNESS, np.float32), self._schedule)
        before = self._last and (_for_labels(self._last[0].values, self._last[0].labels, labels), self._last[1])
        results = average(inputs, count, Averaging(stiffness, _TOLERANCE, cv2.INTER_LINEAR), before)
        for frame, values in zip(frames, results, strict=False):
            self._last = Planes(values, Nature.VOTES, labels), frame.source
            yield self._last[0] if labels else Planes(_kept_sure(values, frame.votes.unpacked()), Nature.VOTES)


def _kept_sure(averaged: Pixels, own: Pixels) -> Pixels:
    """Solid stays solid and empty stays empty, unless the neighbours come near to outvoting the frame."""
    lean, own = averaged - 0.5, own - 0.5
    sureness = ((np.abs(own) - _SURE) / (0.5 - _SURE)).clip(0)
    backing = (lean * own * _BACKED).clip(0, 1)
    return averaged + sureness * backing * (own - lean) * (np.abs(own) > np.abs(lean))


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
