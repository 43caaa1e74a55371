"""The training loop, on Lightning Fabric."""

import contextlib
import time
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from lightning.fabric import Fabric
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.strategies.ddp import DDPStrategy
from torch import nn

from steadyframe.errors import SteadyframeError
from steadyframe.losses.single_frame_loss import LossTerms
from steadyframe.progress import OnProgress, Progress
from steadyframe.training.batches import Batch
from steadyframe.training.checkpoint import Checkpoint
from steadyframe.training.optimizer import RelativeMuon, schedule
from steadyframe.training.record import CurvePoint
from steadyframe.training.setup import Setup
from steadyframe.training.strength import next_alpha

_CHECKS = 40
_STEPS_BETWEEN_CHECKS = 20
_SAVE_EVERY_SHARE = 0.05
_SAVE_EVERY_S = 30.0


@dataclass
class Position:
    """Where a run stands. With the weights and the optimizer, it is all that a resumed run needs."""

    alpha: float
    step: int = 0
    seconds: float = 0.0
    checked_share: float = 0.0
    losses: list[tuple[float, float]] = field(default_factory=list)
    curve: list[dict[str, Any]] = field(default_factory=list)


def launch(device: torch.device, count: int) -> Fabric:
    """With several devices, Fabric starts this program again for each further one."""
    if count == 1:
        # Naming the environment stops Fabric from taking a Slurm allocation for a request to train on all of it.
        devices = 1 if device.index is None else [device.index]
        return Fabric(accelerator=device.type, devices=devices, plugins=[LightningEnvironment()])
    if device.type != "cpu" and count > torch.accelerator.device_count():
        raise SteadyframeError(f"--devices is {count}, but only {torch.accelerator.device_count()} are present.")
    strategy = DDPStrategy(find_unused_parameters=True, broadcast_buffers=False)
    fabric = Fabric(accelerator=device.type, devices=count, strategy=strategy)
    fabric.launch()
    return fabric


class Stepper:
    def __init__(self, setup: Setup, fabric: Fabric) -> None:
        self._setup, self._fabric = setup, fabric
        self.optimizer = RelativeMuon(weight for weight in setup.student.parameters() if weight.requires_grad)
        self._model: nn.Module = fabric.setup_module(setup.student, move_to_device=False)

    def __call__(self, batch: Batch, step: int, alpha: float, done: float) -> LossTerms:
        seed = int(
            np.random.SeedSequence([self._setup.settings.seed, self._fabric.global_rank, step]).generate_state(1)[0]
        )
        torch.manual_seed(seed + 1)  # for any randomness in the user's model or degrade function
        terms = self._setup.objective(self._model, batch, alpha, torch.Generator().manual_seed(seed))
        self.optimizer.zero_grad()
        self._fabric.backward(terms.total)
        self.optimizer.param_groups[0]["lr"] = self._setup.learning_rate * schedule(done)
        self.optimizer.step()
        return terms


def train(setup: Setup, fabric: Fabric, checkpoint: Checkpoint | None, on_progress: OnProgress) -> Position:
    settings, network = setup.settings, setup.student.model.network
    take_step = Stepper(setup, fabric)
    first_alpha = setup.objective.recipe.first_alpha if settings.fixed_alpha is None else settings.fixed_alpha
    position = Position(alpha=first_alpha)
    if checkpoint and checkpoint.state:
        network.load_state_dict(checkpoint.state["network"])
        take_step.optimizer.load_state_dict(checkpoint.state["optimizer"])
        position = Position(**checkpoint.state["position"])

    started = time.monotonic() - position.seconds
    done = settings.share_done(position.step, position.seconds)
    saved_share, saved_s = done, position.seconds
    with contextlib.closing(setup.batches(fabric.global_rank, position.step)) as batches:
        while done < 1:
            terms = take_step(next(batches), position.step, position.alpha, done)
            position.step += 1
            position.seconds = fabric.broadcast(time.monotonic() - started)
            position.losses.append((terms.reconstruction.item(), terms.regularization.item()))
            done = settings.share_done(position.step, position.seconds)
            if not torch.nn.utils.get_total_norm([weight.detach() for weight in network.parameters()]).isfinite():
                _give_up(position.step, setup.learning_rate, checkpoint)

            due = len(position.losses) >= _STEPS_BETWEEN_CHECKS and done - position.checked_share >= 1 / _CHECKS
            if due or done >= 1:
                _check(setup, fabric, position, done)
            save_due = done - saved_share >= _SAVE_EVERY_SHARE or position.seconds - saved_s >= _SAVE_EVERY_S
            if checkpoint and fabric.is_global_zero and (save_due or done >= 1):
                state = {"network": network.state_dict(), "optimizer": take_step.optimizer.state_dict()}
                checkpoint.write({**state, "position": asdict(position)})
                saved_share, saved_s = done, position.seconds
            on_progress(Progress("Training", min(done, 1), _note(position)))
    return position


def _check(setup: Setup, fabric: Fabric, position: Position, done: float) -> None:
    settings = setup.settings
    now = fabric.broadcast(setup.held_out.judge(setup.student.model))
    reconstruction, regularization = np.mean(position.losses, axis=0).tolist()
    point = CurvePoint(
        step=position.step,
        alpha=position.alpha,
        reconstruction=reconstruction,
        regularization=regularization,
        net_reduction=now.net_reduction,
        detail=now.detail,
        colour=now.colour,
    )
    position.curve.append(asdict(point))
    position.losses, position.checked_share = [], done
    if settings.fixed_alpha is None:
        position.alpha = next_alpha(
            position.alpha, now, settings.detail_to_keep, steady=setup.held_out.is_steady, drift=setup.drift(now)
        )


def _give_up(step: int, learning_rate: float, checkpoint: Checkpoint | None) -> None:
    if checkpoint:  # resuming would only fail again
        checkpoint.path.unlink(missing_ok=True)
    raise SteadyframeError(
        f"The loss or its gradient became NaN or infinite at step {step}, so no weights were written. "
        f"Check --range, then try --learning-rate {learning_rate / 10:.1g} and --precision float32."
    )


def _note(position: Position) -> str:
    if not position.curve:
        return f"step {position.step}"
    latest = position.curve[-1]
    return f"step {position.step}, net {latest['net_reduction']:.1f}x, detail {latest['detail']:.0%}"
