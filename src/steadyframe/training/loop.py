"""The training loop."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor

from steadyframe.errors import SteadyframeError, option
from steadyframe.progress import OnProgress, Progress
from steadyframe.training import steering
from steadyframe.training.checkpoint import Checkpoint
from steadyframe.training.judge import Judgement
from steadyframe.training.optimizer import schedule
from steadyframe.training.plan import Plan
from steadyframe.training.record import CurvePoint
from steadyframe.training.settings import Settings
from steadyframe.training.stepping import Stepper

MOST_CHECKS = 40
_BACKING_OFF, _MOST_BACK_OFFS = 3.0, 6
_SAVE_EVERY_SHARE = 0.05
_SAVE_EVERY_S = 30.0


@dataclass
class Position:
    """Where a run stands. With the weights and the optimizer, it is all that a resumed run needs."""

    alpha: float
    rate: float
    step: int = 0
    seconds: float = 0.0
    checked_share: float = 0.0
    losses: list[tuple[float, float]] = field(default_factory=list)
    curve: list[dict[str, Any]] = field(default_factory=list)
    passed: dict[str, Tensor] | None = None
    """The last weights that were as good at their job as the plan asks."""
    passed_at_step: int = 0
    passed_gain: float = 0.0
    best_gain: float = 0.0
    objection: str | None = None
    """To the latest weights."""
    back_offs: int = 0
    backed_off_at_share: float = 0.0
    gave_up: bool = False


@dataclass(frozen=True)
class Loop:
    settings: Settings
    plan: Plan
    take_step: Stepper
    judge: Callable[[], Judgement | None]
    steps_between_checks: int
    original: dict[str, Tensor]

    def run(self, position: Position, checkpoint: Checkpoint | None, on_progress: OnProgress) -> None:
        fabric, network = self.take_step.fabric, self.take_step.student.model.network
        started = time.monotonic() - position.seconds
        done = self.settings.share_done(position.step, position.seconds)
        saved_share, saved_s = done, position.seconds
        with contextlib.closing(self.take_step.batches(position.step)) as batches:
            while done < 1 and not position.gave_up:
                terms = self.take_step(next(batches), position.step, position.alpha, position.rate * schedule(done))
                position.step += 1
                position.seconds = fabric.broadcast(time.monotonic() - started)
                done = self.settings.share_done(position.step, position.seconds)
                is_finite = torch.nn.utils.get_total_norm(
                    [weight.detach() for weight in network.parameters()]
                ).isfinite()
                if is_finite:
                    position.losses.append((terms.reconstruction.item(), terms.regularization.item()))
                elif position.step == 1:
                    raise _not_finite_at_once()

                due = (
                    len(position.losses) >= self.steps_between_checks
                    and done - position.checked_share >= 1 / MOST_CHECKS
                )
                if due or done >= 1 or not is_finite:
                    self._check(position, fabric.broadcast(self.judge()) if is_finite else None, done)
                done = 1 if position.gave_up else done
                save_due = done - saved_share >= _SAVE_EVERY_SHARE or position.seconds - saved_s >= _SAVE_EVERY_S
                if checkpoint and fabric.is_global_zero and (save_due or done >= 1):
                    state = {"network": network.state_dict(), "optimizer": self.take_step.optimizer.state_dict()}
                    checkpoint.write({**state, "position": vars(position)})
                    saved_share, saved_s = done, position.seconds
                on_progress(Progress("Training", min(done, 1), _note(position)))

    def _check(self, position: Position, now: Judgement | None, done: float) -> None:
        plan, steers = self.plan, self.plan.fixed_alpha is None
        if now:
            position.curve.append(asdict(CurvePoint.at(position.step, position.alpha, position.losses, now.comparison)))
        position.losses, position.checked_share = [], done
        position.objection = steering.objection(now, plan)
        if now and position.objection is None:
            position.passed = self.take_step.weights()
            position.passed_at_step, position.passed_gain = position.step, now.gain

        if now and not (steers and steering.has_gone_wrong(now)):
            position.best_gain = max(position.best_gain, now.gain)
            if steers:
                position.alpha = steering.next_alpha(position.alpha, now, plan)
        else:
            self.take_step.go_back_to(position.passed or self.original)
            position.rate /= _BACKING_OFF
            position.back_offs, position.backed_off_at_share = position.back_offs + 1, done
        if steers and done < 1:
            since = (done - position.backed_off_at_share) / (1 - position.backed_off_at_share)
            position.gave_up = position.back_offs > _MOST_BACK_OFFS or steering.is_going_nowhere(
                position.best_gain, since, plan
            )


def _not_finite_at_once() -> SteadyframeError:
    return SteadyframeError(
        "The loss or its gradient became NaN or infinite at step 1, so no weights were written. "
        f"Check {option('range')}, then try a lower {option('learning_rate')} and {option('precision', 'float32')}."
    )


def _note(position: Position) -> str:
    if not position.curve:
        return f"step {position.step}"
    latest = position.curve[-1]
    return f"step {position.step}, net {latest['net_reduction']:.1f}x, kept {latest['detail']:.0%}"
