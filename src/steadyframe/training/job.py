"""One training run, from the user's request to the weights that it ends with."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError, memory_advice, option, warn
from steadyframe.losses.single_frame_loss import ImageFunction, SingleFrameLoss
from steadyframe.losses.steady_loss import SteadyLoss
from steadyframe.losses.style import StyleLoss
from steadyframe.metrics.survey import DEFAULT_FRAMES
from steadyframe.models.devices import choose_device
from steadyframe.models.pretrained import resnet18_weights
from steadyframe.models.working_copy import use_fastest_layout
from steadyframe.progress import OnProgress, ignore
from steadyframe.storage import check_output
from steadyframe.training.checkpoint import Checkpoint
from steadyframe.training.cropping import Cropper
from steadyframe.training.data import Data
from steadyframe.training.identity import identity_of
from steadyframe.training.inspection import inspect
from steadyframe.training.judge import Judgement
from steadyframe.training.loop import MOST_CHECKS, Loop, Position
from steadyframe.training.objective import Objective
from steadyframe.training.plan import Plan, make_plan
from steadyframe.training.rate import TRIAL_STEPS, find_rate
from steadyframe.training.settings import DEFAULT_MINUTES, Settings
from steadyframe.training.stepping import AtPrecision, Stepper

_TIMED_STEPS = 2
_FEWEST_STEPS_BETWEEN_CHECKS = 20
_TRAINING_TO_A_CHECK = 6
"""How much more work goes into training than into checks. A step sees each pixel twice, forward and back."""


class Job:
    """Making one probes the model and the images, makes the plan, and refuses whatever would fail later."""

    def __init__(
        self,
        model: nn.Module,
        data: Data,
        settings: Settings,
        *,
        degrade: ImageFunction | None = None,
        device: str | torch.device | None = None,
        checkpoint: Path | None = None,
        on_progress: OnProgress = ignore,
    ) -> None:
        from steadyframe.training.devices import launch

        self.data, self._checkpoint = data, None
        if checkpoint is not None:
            check_output(checkpoint, force=True)
            self._checkpoint = Checkpoint(checkpoint, identity_of(model, data, degrade, settings), data)
            begun = self._checkpoint.identity
            settings = replace(settings, keep_style=begun["keep_style"], crop_px=begun["crop_px"], batch=begun["batch"])
        self.settings, self.fabric = settings, launch(choose_device(device), settings.devices)
        with self.contained():
            self.seen = inspect(model, data, degrade, settings.kind, self.fabric.device, on_progress)
            self.plan = make_plan(self.seen.findings, settings)
            self.stepper = self._stepper()
            self.original_weights = self.stepper.weights()
            self.position = self._first_position()
        self.plan = replace(self.plan, learning_rate=self.position.rate, resumed_at_step=self.position.step)

    def timed_plan(self) -> Plan:
        """Times a few steps and a check, and undoes them."""
        with self.contained(), contextlib.closing(self.stepper.batches(0)) as batches:
            weights, optimizer = self.stepper.weights(), self.stepper.optimizer
            self.stepper.forget_momentum()
            times = []
            for step in range(1 + _TIMED_STEPS):
                self.stepper(next(batches), step, 0.5, 0).total.item()
                times.append(time.perf_counter())
            self.judge()
            step_s, check_s = (times[-1] - times[0]) / _TIMED_STEPS, time.perf_counter() - times[-1]
            self.stepper.go_back_to(weights)
            self.stepper.optimizer = optimizer

        def seconds_for(steps: int) -> float:
            return steps * step_s + min(MOST_CHECKS, math.ceil(steps / self._steps_between_checks)) * check_s

        allowed_s = 60 * (self.settings.minutes or DEFAULT_MINUTES)
        steps = self.settings.steps or max(1, round(allowed_s**2 / step_s / seconds_for(math.ceil(allowed_s / step_s))))
        clips = [clip.info for clip in self.data.clip.clips] if self.data.clip else []
        on_clip = 2 * sum(min(info.frames, DEFAULT_FRAMES) * info.width * info.height for info in clips)
        last_s = check_s * on_clip / sum(judge.pixels for judge in self.seen.judges)
        total_s = (seconds_for(steps) if self.settings.steps else allowed_s) + last_s
        return replace(self.plan, seconds_per_step=step_s, steps=steps, minutes=total_s / 60)

    def train(self, on_progress: OnProgress) -> Position:
        if self.plan.tensors_trained < self.plan.tensors / 2:
            reached = f"{self.plan.tensors_trained} of the model's {self.plan.tensors}"
            warn(f"Only {reached} tensors get gradients. The rest stay as they are.")
        loop = Loop(
            self.settings, self.plan, self.stepper, self.judge, self._steps_between_checks, self.original_weights
        )
        with self.contained():
            loop.run(self.position, self._checkpoint, on_progress)
        return self.position

    def judge(self) -> Judgement | None:
        """The student as it is now. None if its output is not finite."""
        student, colorizes = replace(self.seen.original, model=self.seen.student), self.seen.findings.colorizes
        try:
            first, *others = (judge(student, self.plan, colorizes=colorizes) for judge in self.seen.judges)
        except SteadyframeError:
            return None
        return replace(first, tightest=min((one.tightest for one in (first, *others)), key=lambda bound: bound.spare))

    @contextlib.contextmanager
    def contained(self) -> Iterator[None]:
        """Leave the caller's random state as it was, and explain running out of memory."""
        device = self.fabric.device
        random = torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type)
        advice = memory_advice(f"Lower {option('batch')} or {option('crop_px')}.")
        with random, torch.enable_grad(), advice:
            torch.manual_seed(self.settings.seed)
            yield

    @property
    def _steps_between_checks(self) -> int:
        step_pixels = 2 * 3 * self.plan.batch * math.prod(self.plan.crop_size)
        check_pixels = sum(judge.pixels for judge in self.seen.judges)
        return max(_FEWEST_STEPS_BETWEEN_CHECKS, _TRAINING_TO_A_CHECK * check_pixels // step_pixels)

    def _stepper(self) -> Stepper:
        plan, settings, seen, device = self.plan, self.settings, self.seen, self.fabric.device
        student, original = (
            AtPrecision(one, plan.precision == "bfloat16", seen.original.kind.raw)
            for one in (seen.student, seen.original.model)
        )
        loss: SteadyLoss | SingleFrameLoss
        if settings.preset == "paper":
            noise_sigma = settings.noise_sigma or (0, 0)
            loss = SingleFrameLoss(regularizer=settings.regularizer, motion=settings.motion, noise_sigma=noise_sigma)
        else:
            loss = SteadyLoss(
                original,
                kind=seen.original.kind,
                regularizer=settings.regularizer,
                motion=settings.motion,
                noise_sigma=settings.noise_sigma,
                margin_px=plan.margin_px,
                recipe=plan.recipe,
                style_loss=StyleLoss(resnet18_weights(), device) if plan.keeps_style else None,
            )
        if (
            settings.steps is None and settings.devices == 1
        ):  # a run by steps repeats bit for bit, and devices must agree
            images = torch.rand(2 * plan.batch, 3, *plan.crop_size, device=device)
            use_fastest_layout(seen.student, lambda: _forward_and_backward(student, images))
        height, width = (side + 2 * plan.margin_px for side in plan.crop_size)
        cropper = Cropper((height, width), plan.short_side_px, seen.student.geometry.scale, seen.degrade is not None)
        objective = Objective(loss, seen.original.kind, original, seen.degrade)
        return Stepper(student, objective, seen.examples, cropper, plan.batch, settings.seed, self.fabric)

    def _first_position(self) -> Position:
        plan, saved = self.plan, self._checkpoint.state if self._checkpoint else None
        alpha = plan.recipe.first_alpha if plan.fixed_alpha is None else plan.fixed_alpha
        rate = (saved and saved["position"].get("rate")) or plan.learning_rate
        rate = rate or find_rate(self.stepper, plan.recipe, min(TRIAL_STEPS, self.settings.steps or TRIAL_STEPS))
        if not saved:
            return Position(alpha, rate)
        self.seen.student.network.load_state_dict(saved["network"])
        self.stepper.optimizer.load_state_dict(saved["optimizer"])
        return Position(**{"rate": rate, **saved["position"]})


def _forward_and_backward(model: nn.Module, images: Tensor) -> None:
    output = model(images)
    output.sum().backward()
    model.zero_grad()
    output.flatten()[0].item()  # waits for a GPU
