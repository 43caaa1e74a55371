"""Judge a model in training against its original, on whole frames that it does not train on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadyframe.image.correspondence import NEXT_FRAME, nudged
from steadyframe.image.pixels import Pixels
from steadyframe.kinds.comparison import Bound, Comparison
from steadyframe.kinds.kind import Change
from steadyframe.metrics.tally import LEAST_FOUND
from steadyframe.metrics.warping import WarpingError
from steadyframe.models.runner import Runner
from steadyframe.training.plan import Plan


class Trial(NamedTuple):
    """A frame, and the true output for it if there is one."""

    frame: Pixels
    target: Pixels | None = None


@dataclass(frozen=True)
class Judgement:
    comparison: Comparison
    """With the original, under a synthetic motion."""
    gain: float
    tightest: Bound
    """Of all that the model has to keep. With true targets, its fidelity is to them."""


class Judge:
    def __init__(self, original: Runner, trials: Sequence[Trial]) -> None:
        self._kind, random = original.kind, np.random.default_rng(0)
        self.frames = [trial.frame for trial in trials]
        self._twins = [nudged(frame, NEXT_FRAME, random) for frame in self.frames]
        self._targets = [self._kind.judged(trial.target) for trial in trials if trial.target is not None]
        self._before, self.change_before = self._run(original)

    @property
    def finds_nothing(self) -> bool:
        return all(self._kind.found(output) < LEAST_FOUND for output in self._before)

    @property
    def pixels(self) -> int:
        """That a model is shown in one judgement."""
        return 2 * sum(frame.shape[0] * frame.shape[1] for frame in self.frames)

    def __call__(self, model: Runner, plan: Plan, *, colorizes: bool) -> Judgement:
        after, change = self._run(model)
        comparison = self._compare(self._before, after, change)
        gain = max(comparison.net_reduction, comparison.net_reduction_in_colour if colorizes else 0)
        if self._targets:
            old, new = (self._compare(self._targets, outputs, change) for outputs in (self._before, after))
            gain = (self.change_before.mean + 1e-12) / (change.mean + 1e-12) * min(1, new.detail / old.detail) ** 2
            return Judgement(comparison, gain, _against_targets(old, new, plan))
        bounds = applicable(comparison.bounds(plan.keep), plan)
        if plan.most_drift:  # a model can keep its contrast and still lose its tones
            error = np.mean([np.square(new - old).mean() for old, new in zip(self._before, after, strict=True)])
            drift = math.sqrt(error / (self.change_before.variance + 1e-5))
            bounds.append(Bound(f"its pictures have moved by {drift:.0%} of their contrast", plan.most_drift - drift))
        return Judgement(comparison, gain, min(bounds, key=lambda bound: bound.spare))

    def unchanged(self) -> Comparison:
        return self._compare(self._before, self._before, self.change_before)

    def _run(self, model: Runner) -> tuple[list[Pixels], Change]:
        outputs, error = [model.judged(frame) for frame in self.frames], WarpingError(self._kind)
        for output, (twin, motion) in zip(outputs, self._twins, strict=True):
            error.add(output, model.judged(twin), motion)
        return outputs, error.change

    def _compare(self, old: list[Pixels], new: list[Pixels], change: Change) -> Comparison:
        likeness = np.sum([self._kind.likeness(*pair) for pair in zip(old, new, strict=True)], axis=0)
        return self._kind.compare(likeness, self.change_before, change)


def applicable(bounds: list[Bound], plan: Plan) -> list[Bound]:
    """A strength that the user fixed may fade a picture."""
    return [bound for bound in bounds if plan.fixed_alpha is None or not bound.is_fading]


def _against_targets(old: Comparison, new: Comparison, plan: Plan) -> Bound:
    """The model need not be nearer to its targets than the original was, only not much further."""
    before, after = (min(applicable(one.bounds(plan.keep), plan), key=lambda b: b.spare) for one in (old, new))
    spare = max(after.spare, after.spare - before.spare + (1 - plan.keep) / 2, new.agreement - old.agreement)
    finding = f"it is further from its targets: {old.kept} before, and {new.kept} after"
    return Bound(finding, spare)
