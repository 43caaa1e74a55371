"""A matte or classes through the fine stage, by as much as their outlines wobble. They have no tone to correct."""

import functools
import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from steadyframe.filter.fine import KEY_WEIGHT, Averaging, FineFrame, average, fine_stiffness
from steadyframe.filter.maths import Matrix, Packed, grey, half_at, pack, size_of
from steadyframe.filter.motion import Bytes, Scene, Step
from steadyframe.filter.strength import Schedule
from steadyframe.image.flow import pull
from steadyframe.image.pixels import Pixels, in_fours, resized
from steadyframe.kinds.planes import Nature, Planes

_STIFFNESS_PER_PX = 22.0
"""Of wobble, in the guide's pixels."""
_MOST_STIFFNESS = 70.0
_LEAST_WITHOUT_SOURCE = 5.0
"""The flow may then be found on the outlines themselves, and follow their wobble so that none is measured."""
_SIGNIFICANT = 1.3
"""How many times as far as the source's own edges an outline must stray from the flow, to count as flicker."""
_USUAL_CHANGES = 2.0
_LEAST_CHANGE = 0.02
"""Where the source changes by more than so many medians and this, a vote may change with it."""
_UNSEEN = 0.05
_TOLERANCE = 0.085
_SURE = 0.25
_BACKED = 12.0
_FORGOTTEN = 0.01
_STRAND_LENGTH = 5
_STRAND_ROWS = 540
"""A strand is that many pixels long and up to two wide, for every so many rows that the frame has."""


class _VoteFrame(NamedTuple):
    votes: Packed
    labels: tuple[int, ...]
    source: Bytes
    step: Step | None
    weight: float


class VoteFilter:
    """Filters one shot. The work grows with the labels that are in view, not with those that the model knows."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._waiting: list[_VoteFrame] = []
        self._strays: deque[Matrix] = deque(maxlen=schedule.reach)
        self._newest: Planes | None = None
        """At the guide's size."""
        self._last: tuple[Planes, Bytes] | None = None
        self._has_source = True

    def add(self, planes: Planes, scene: Scene, step: Step | None) -> None:
        source = cv2.convertScaleAbs(scene.guide, alpha=255) if scene.full is None else scene.full
        self._waiting.append(
            _VoteFrame(
                pack(planes.values, 0, 1),
                planes.labels,
                np.asarray(source, np.uint8),
                step,
                KEY_WEIGHT if planes.is_key else 1,
            )
        )
        # Only votes near to a tie show in the result.
        small = planes._replace(values=(2 * resized(planes.values, size_of(scene.guide)) - 0.5).clip(0, 1))
        if step and self._newest:
            self._strays.append(_strays(self._newest, small, step))
        self._newest, self._has_source = small, scene.full is not None

    def take(self, count: int, *, keyed: bool) -> Iterator[Planes]:
        assert self._newest
        frames, self._waiting = self._waiting[: count + self._schedule.fine_lookahead], self._waiting[count:]
        in_view = {label for frame in frames for label in frame.labels}
        labels = tuple(sorted(in_view | (_remembered(self._last[0]) if self._last else set())))

        def votes(frame: _VoteFrame) -> Pixels:
            return _for_labels(frame.votes.unpacked(), frame.labels, labels)

        inputs = [
            FineFrame(functools.partial(votes, frame), frame.source, frame.step, frame.weight) for frame in frames
        ]
        least = 0 if self._has_source else _LEAST_WITHOUT_SOURCE
        usual = max(least, min(_STIFFNESS_PER_PX * self._wobble_px(), _MOST_STIFFNESS))
        stiffness = fine_stiffness(np.full_like(self._newest.values[..., :1], usual), self._schedule)
        gain = max((frame.step.gain for frame in frames if frame.step), default=1)
        before = self._last and (_for_labels(self._last[0].values, self._last[0].labels, labels), self._last[1])
        results = average(inputs, count, Averaging(stiffness, _TOLERANCE / gain, cv2.INTER_LINEAR), before)
        for frame, values in zip(frames, results, strict=False):
            self._last = Planes(values, Nature.VOTES, labels), frame.source
            own = votes(frame)
            result = values.copy() if labels else _kept_sure(values, own)
            np.copyto(result, own, where=_strands(own))
            yield Planes(result, Nature.VOTES, labels)

    def _wobble_px(self) -> float:
        """How far the outlines of the frames nearby stray from the flow, beyond what its own errors explain."""
        change, edges, source_change, source_edges = sum(self._strays, np.zeros(4))
        explained = source_change / (source_edges + 1e-6)
        return float(max(change / (edges + 1e-6) - _SIGNIFICANT * explained, 0))


def _strays(earlier: Planes, later: Planes, step: Step) -> Matrix:
    """Summed change along the flow and summed slope, whose ratio is a distance: of the votes, then of the source."""
    labels = tuple(sorted({*earlier.labels, *later.labels}))
    votes = [_for_labels(one.values, one.labels, labels) for one in (earlier, later)]
    change, edges = _change_and_slope(votes[0], votes[1], step.back.flow)
    source_change, source_edges = _change_and_slope(grey(step.guides[0]), grey(step.guides[1]), step.back.flow)
    usual = _USUAL_CHANGES * float(np.median(source_change[::4, ::4])) + _LEAST_CHANGE / step.gain
    seen = step.back.trust * half_at(np.square(np.square(source_change / np.float32(usual))), 1)
    pairs = [(seen, change), (seen + _UNSEEN, edges), (edges, source_change), (edges, source_edges)]
    return np.array([np.vdot(*pair) for pair in pairs], np.float64)


def _change_and_slope(earlier: Pixels, later: Pixels, flow: Pixels) -> tuple[Pixels, Pixels]:
    def spans(some: Pixels) -> Pixels:
        return np.asarray(cv2.morphologyEx(some, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)), np.float32)

    moved = pull(earlier, flow, cv2.INTER_LINEAR)
    return grey(np.abs(later - moved)), grey(in_fours(spans, later) + in_fours(spans, moved)) / np.float32(4)


def _kept_sure(averaged: Pixels, own: Pixels) -> Pixels:
    """Solid stays solid and empty stays empty, unless the neighbours come near to outvoting the frame."""
    lean, own = averaged - 0.5, own - 0.5
    sureness = ((np.abs(own) - _SURE) / (0.5 - _SURE)).clip(0)
    backing = (lean * own * _BACKED).clip(0, 1)
    return averaged + sureness * backing * (own - lean) * (np.abs(own) > np.abs(lean))


def _strands(votes: Pixels) -> NDArray[np.bool_]:
    """Cords, hairs and poles. They are too thin for the flow to follow, so a mean would erase them."""
    scale, strands = math.ceil(len(votes) / _STRAND_ROWS), np.zeros(votes.shape[:2], bool)
    for plane in np.moveaxis(votes, 2, 0):
        thin = cv2.morphologyEx((plane > 0.5).view(np.uint8), cv2.MORPH_TOPHAT, np.ones((2 * scale + 1,) * 2, np.uint8))
        left, top, width, height = cv2.boundingRect(thin)
        if width:
            box = np.s_[top : top + height, left : left + width]
            _, pieces, sizes, _ = cv2.connectedComponentsWithStats(thin[box])
            is_long = sizes[:, 2:4].max(1) >= _STRAND_LENGTH * scale
            is_long[0] = False
            strands[box] |= is_long.take(pieces)
    return strands[..., None]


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
