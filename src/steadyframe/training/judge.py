"""Score a model in training beside its original, on whole frames that it does not train on."""

import math
from collections.abc import Sequence

import numpy as np

from steadyframe.image.correspondence import NEXT_FRAME, nudged
from steadyframe.image.pixels import Pixels
from steadyframe.kinds.comparison import Comparison, ratio
from steadyframe.kinds.kind import Change
from steadyframe.metrics.tally import LEAST_FOUND
from steadyframe.metrics.warping import WarpingError
from steadyframe.models.runner import Runner
from steadyframe.training.data import Sample
from steadyframe.training.policy import Scores


class Judge:
    """Each frame is paired with a slightly moved twin, which stands for the next frame of a video."""

    def __init__(self, original: Runner, samples: Sequence[Sample]) -> None:
        self._kind, random = original.kind, np.random.default_rng(0)
        self.frames = [sample.image for sample in samples]
        self._twins = [nudged(frame, NEXT_FRAME, random) for frame in self.frames]
        self._targets = [self._kind.judged(sample.target) for sample in samples if sample.target is not None]
        self._before, self.change_before = self._run(original)

    @property
    def finds_nothing(self) -> bool:
        return all(self._kind.found(output) < LEAST_FOUND for output in self._before)

    @property
    def pixels(self) -> int:
        """How many a model is shown in one call."""
        return 2 * sum(frame.shape[0] * frame.shape[1] for frame in self.frames)

    def __call__(self, model: Runner) -> Scores:
        after, change = self._run(model)
        comparison = self._compare(self._before, after, change)
        if self._targets:
            old, new = (self._compare(self._targets, outputs, change) for outputs in (self._before, after))
            return Scores(
                comparison, to_targets=(old, new), error_reduction=ratio(self.change_before.mean, change.mean)
            )
        error = np.mean([np.square(new - old).mean() for old, new in zip(self._before, after, strict=True)])
        return Scores(comparison, drift=math.sqrt(error / (self.change_before.variance + 1e-5)))

    def unchanged(self) -> Comparison:
        """The original beside itself."""
        return self._compare(self._before, self._before, self.change_before)

    def _run(self, model: Runner) -> tuple[list[Pixels], Change]:
        outputs, error = [model.judged(frame) for frame in self.frames], WarpingError(self._kind)
        for output, (twin, motion) in zip(outputs, self._twins, strict=True):
            error.add(output, model.judged(twin), motion)
        return outputs, error.change

    def _compare(self, old: list[Pixels], new: list[Pixels], change: Change) -> Comparison:
        likeness = np.sum([self._kind.likeness(*pair) for pair in zip(old, new, strict=True)], axis=0)
        return self._kind.compare(likeness, self.change_before, change)
