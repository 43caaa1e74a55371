"""Sums over the frames of a clip or a still, for a model and perhaps its baseline."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steadyframe.image.correspondence import Correspondence
from steadyframe.image.pixels import Pixels
from steadyframe.kinds.comparison import Comparison, Sums
from steadyframe.kinds.depth import Depth
from steadyframe.kinds.kind import Kind
from steadyframe.metrics.warping import WarpingError
from steadyframe.models.runner import Runner

LEAST_FOUND = 0.002
"""Of a frame. An output with less in it is empty, and an empty output never flickers."""


class Views(NamedTuple):
    """One frame as the models see it, and what each makes of it."""

    source: Pixels
    outputs: list[Pixels]

    @classmethod
    def of(cls, frame: Pixels, runners: Sequence[Runner]) -> "Views":
        return cls(runners[0].source(frame), [runner.judged(frame) for runner in runners])


class Tally:
    """The baseline, if there is one, comes first."""

    def __init__(self, kind: Kind, models: int) -> None:
        self._kind = kind
        self.source, self.outputs = WarpingError(Depth()), [WarpingError(kind) for _ in range(models)]
        self.frames = self.pairs = 0
        self._found = 0.0
        self._likeness: Sums | float = 0.0

    def add_frame(self, views: Views) -> None:
        self.frames += 1
        self._found += max(map(self._kind.found, views.outputs))
        if len(views.outputs) == 2:
            self._likeness += self._kind.likeness(*views.outputs)

    def add_pair(self, earlier: Views, later: Views, motion: Correspondence) -> None:
        self.pairs += 1
        self.source.add(earlier.source, later.source, motion)
        for error, *pair in zip(self.outputs, earlier.outputs, later.outputs, strict=True):
            error.add(pair[0], pair[1], motion)

    @property
    def is_empty(self) -> bool:
        return self._found < LEAST_FOUND * self.frames

    def comparison(self) -> Comparison | None:
        if len(self.outputs) == 1:
            return None
        return self._kind.compare(np.asarray(self._likeness), *(error.change for error in self.outputs))
