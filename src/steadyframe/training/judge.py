"""Score a model in training beside its original, on whole frames that it does not train on."""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from steadyframe.image.correspondence import NEXT_FRAME, Correspondence, nudged
from steadyframe.image.flow import pull
from steadyframe.image.pixels import Pixels
from steadyframe.kinds.comparison import Comparison, ratio
from steadyframe.kinds.kind import Change
from steadyframe.metrics.tally import LEAST_FOUND
from steadyframe.metrics.warping import WarpingError
from steadyframe.models.runner import Runner
from steadyframe.training.data import Sample
from steadyframe.training.policy import Kept, Scores

_LONG_MOVE = NEXT_FRAME._replace(shift_px=(-4.6, 3.3))  # a map's strides are large, and a short move tries few phases
_LEAST_SURE_AREA = 0.02

_Twin = tuple[Pixels, Correspondence]


class Judge:
    """Each frame is paired with slightly moved twins, which stand for the next frame of a video."""

    def __init__(self, original: Runner, samples: Sequence[Sample]) -> None:
        self._kind, random = original.kind, np.random.default_rng(0)
        self.frames = [sample.image for sample in samples]
        moves = [NEXT_FRAME] if self._kind.has_look else [NEXT_FRAME, _LONG_MOVE]
        self._twins = [[nudged(frame, move, random) for move in moves] for frame in self.frames]
        self._targets = [self._kind.judged(sample.target) for sample in samples if sample.target is not None]
        self._before, of_twins, self.change_before = self._run(original)
        self._sure = [
            self._sure_things(original, *views)
            for views in zip(self.frames, self._before, of_twins, self._twins, strict=True)
            if self._kind.finds_things
        ]

    @property
    def finds_nothing(self) -> bool:
        return all(self._kind.found(output) < LEAST_FOUND for output in self._before)

    @property
    def pixels(self) -> int:
        """How many a model is shown in one call."""
        return (1 + len(self._twins[0])) * sum(frame.shape[0] * frame.shape[1] for frame in self.frames)

    def __call__(self, model: Runner) -> Scores:
        after, _, change = self._run(model)
        comparison = self._compare(self._before, after, change)
        if self._targets:
            old, new = (self._compare(self._targets, outputs, change) for outputs in (self._before, after))
            return Scores(
                comparison, to_targets=(old, new), error_reduction=ratio(self.change_before.mean, change.mean)
            )
        error = np.mean([np.square(new - old).mean() for old, new in zip(self._before, after, strict=True)])
        drift = math.sqrt(error / (self.change_before.variance + 1e-5))
        return Scores(comparison, drift, worst=min(self._shares_kept(after, change), default=None))

    def unchanged(self) -> Comparison:
        """The original beside itself."""
        return self._compare(self._before, self._before, self.change_before)

    def _run(self, model: Runner) -> tuple[list[Pixels], list[list[Pixels]], Change]:
        outputs, error = [model.judged(frame) for frame in self.frames], WarpingError(self._kind)
        of_twins = [[model.judged(twin) for twin, _ in twins] for twins in self._twins]
        for output, moved, twins in zip(outputs, of_twins, self._twins, strict=True):
            for later, (_, motion) in zip(moved, twins, strict=True):
                error.add(output, later, motion)
        return outputs, of_twins, error.change

    def _compare(self, old: list[Pixels], new: list[Pixels], change: Change) -> Comparison:
        likeness = np.sum([self._kind.likeness(*pair) for pair in zip(old, new, strict=True)], axis=0)
        return self._kind.compare(likeness, self.change_before, change)

    def _sure_things(
        self, original: Runner, frame: Pixels, output: Pixels, of_twins: list[Pixels], twins: list[_Twin]
    ) -> dict[str, NDArray[np.bool_]]:
        """What the original also finds in each twin and in a mirror, if it is of some size. The rest is guesswork."""
        moved_back = [
            pull(one, -motion.flow, cv2.INTER_NEAREST) for one, (_, motion) in zip(of_twins, twins, strict=True)
        ]
        things = self._kind.things(output)
        for view in [*moved_back, original.judged(frame[:, ::-1].copy())[:, ::-1]]:
            again = self._kind.things(view)
            things = {name: where & again[name] for name, where in things.items() if name in again}
        return {name: where for name, where in things.items() if where.mean() >= _LEAST_SURE_AREA}

    def _shares_kept(self, after: list[Pixels], change: Change) -> Iterator[Kept]:
        """Of a map's work in each image by itself, and of each class there."""
        if self._kind.finds_things:
            for sure, found in zip(self._sure, map(self._kind.things, after), strict=True):
                for name, where in sure.items():
                    yield Kept(float(found[name][where].mean()) if name in found else 0.0, name)
        elif not self._kind.has_look:
            for old, new in zip(self._before, after, strict=True):
                yield Kept(self._compare([old], [new], change).agreement, "its agreement")
