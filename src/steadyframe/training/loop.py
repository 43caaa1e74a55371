"""One training run: set up, train with checks and checkpoints, and settle on the weights to return."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError, memory_advice, option, warn
from steadyframe.kinds.comparison import Comparison
from steadyframe.losses.single_frame_loss import ImageFunction
from steadyframe.metrics.measure import measurement_of
from steadyframe.metrics.survey import DEFAULT_FRAMES, Survey, survey
from steadyframe.models.devices import choose_device
from steadyframe.models.runner import CachingRunner, Runner
from steadyframe.progress import OnProgress, Progress, ignore
from steadyframe.training.checkpoint import Checkpoint
from steadyframe.training.data import Data
from steadyframe.training.devices import Devices, without_tf32
from steadyframe.training.optimizer import schedule
from steadyframe.training.plan import Plan, make_plan
from steadyframe.training.policy import Candidate, Judgement, Position
from steadyframe.training.probe import probe
from steadyframe.training.result import CurvePoint, Training, verdict_on
from steadyframe.training.settings import DEFAULT_MINUTES, Settings
from steadyframe.training.step import Stepper, Weights, find_rate

_MOST_CHECKS = 40
_FEWEST_STEPS_BETWEEN_CHECKS = 20
_TRAINING_WORK_PER_CHECK = 6
_SAVE_EVERY_SHARE, _SAVE_EVERY_S = 0.05, 30.0
_TIMED_STEPS = 2


class TrainingRun:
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
        self._checkpoint = checkpoint and Checkpoint(checkpoint, model, data, degrade, settings)
        self.data, self.settings = data, settings.as_in(self._checkpoint.identity) if self._checkpoint else settings
        self.devices = Devices(choose_device(device), settings.devices)
        with self._contained():
            self.probed = probe(model, data, degrade, settings.kind, self.devices.device, on_progress)
            self.plan, self.policy = make_plan(self.probed.traits, self.settings)
            self.stepper = Stepper(self.probed, self.plan, self.settings, self.devices)
            self._original_weights = self.stepper.weights()
            self.position = self._first_position()
        self.plan = replace(self.plan, learning_rate=self.position.rate, resumed_at_step=self.position.step)

    @property
    def runners(self) -> list[Runner]:
        """The original, and the student as it is now."""
        return [self.probed.original, replace(self.probed.original, model=self.probed.student)]

    def timed_plan(self) -> Plan:
        """Times a few steps and a check, and undoes them."""
        with self._contained(), contextlib.closing(self.stepper.batches(0)) as batches:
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
            return steps * step_s + min(_MOST_CHECKS, math.ceil(steps / self._steps_between_checks)) * check_s

        allowed_s = 60 * (self.settings.minutes or DEFAULT_MINUTES)
        steps = self.settings.steps or max(1, round(allowed_s**2 / step_s / seconds_for(math.ceil(allowed_s / step_s))))
        clips = [clip.info for clip in self.data.clip.clips] if self.data.clip else []
        clip_pixels = 2 * sum(min(info.frames, DEFAULT_FRAMES) * info.width * info.height for info in clips)
        on_clip_s = check_s * clip_pixels / self._pixels_in_a_check
        total_s = (seconds_for(steps) if self.settings.steps else allowed_s) + on_clip_s
        return replace(self.plan, seconds_per_step=step_s, steps=steps, minutes=total_s / 60)

    def train(self, on_progress: OnProgress) -> None:
        if self.plan.tensors_trained < self.plan.tensors / 2:
            reached = f"{self.plan.tensors_trained} of the model's {self.plan.tensors}"
            warn(f"Only {reached} tensors get gradients. The rest stay as they are.")
        started = time.monotonic() - self.position.seconds
        saved_share, saved_s = self._done, self.position.seconds
        with self._contained(), contextlib.closing(self.stepper.batches(self.position.step)) as batches:
            while self._done < 1:
                at = self.position
                terms = self.stepper(next(batches), at.step, at.alpha, at.rate * schedule(self._done))
                at.step, at.seconds = at.step + 1, self.devices.agreed(time.monotonic() - started)
                if torch.nn.utils.get_total_norm([w.detach() for w in self.stepper.network.parameters()]).isfinite():
                    at.losses.append((terms.reconstruction.item(), terms.regularization.item()))
                    if self._check_is_due:
                        self._act_on(self.devices.agreed(self.judge()))
                elif at.step > 1:
                    self._act_on(None)
                else:
                    raise SteadyframeError(
                        "The loss or its gradient became NaN or infinite at step 1, so no weights were written. Check "
                        f"{option('range')}, then try a lower {option('learning_rate')} and "
                        f"{option('precision', 'float32')}."
                    )
                done = self._done
                if done >= 1 or done - saved_share >= _SAVE_EVERY_SHARE or at.seconds - saved_s >= _SAVE_EVERY_S:
                    self._save()
                    saved_share, saved_s = done, at.seconds
                on_progress(Progress("Training", min(done, 1), _note(self.position)))

    def judge(self) -> Judgement | None:
        """The student as it is now. None if its output is not finite."""
        try:
            return self.policy.judgement([judge(self.runners[1]) for judge in self.probed.judges])
        except SteadyframeError:
            return None

    def conclude(self, on_progress: OnProgress, *, for_report: bool) -> Training:
        """Leave the student holding the weights that the policy chooses, and describe them."""
        position, clip, last = self.position, self.data.clip, self.stepper.weights()
        original, student = CachingRunner.of(self.runners[0]), self.runners[1]
        surveyed: Survey | None = None

        def judged(candidate: Candidate) -> Judgement | None:
            self._load(candidate, last)
            return self.judge()

        def on_clip(candidate: Candidate) -> Comparison | None:
            nonlocal surveyed
            self._load(candidate, last)
            surveyed = clip and survey([original, student], clip, on_progress)
            return _comparison_in(surveyed)

        with self._contained():
            choice = self.policy.choose(position, judged, on_clip)
            self._load(choice.candidate, last)
            if clip and not choice.candidate:
                surveyed = survey([original, original], clip, on_progress)
            measured = measurement_of(surveyed, on_progress, equivariance=for_report) if surveyed else None

        judge = self.probed.judges[0]
        comparison, error_before = choice.comparison or judge.unchanged(), original.kind.flicker(judge.change_before)
        return Training(
            verdict=verdict_on(choice, _comparison_in(surveyed), position, self.plan, self.settings, self.policy),
            comparison=comparison,
            clip=measured,
            error_before=error_before,
            error_after=error_before / comparison.flicker_reduction,
            kept_original=choice.candidate is None,
            steps=position.step,
            seconds=position.seconds,
            resumed_at_step=self.plan.resumed_at_step,
            held_out_images=self.plan.held_out_images,
            curve=tuple(CurvePoint(**point) for point in position.curve),
        )

    @contextlib.contextmanager
    def _contained(self) -> Iterator[None]:
        """Set torch's global state for training and put the caller's back, and explain running out of memory."""
        device = self.devices.device
        with (
            torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type),
            torch.inference_mode(False),  # which also undoes no_grad
            without_tf32() if self.settings.precision == "float32" else contextlib.nullcontext(),
            memory_advice(f"Lower {option('batch')} or {option('crop_px')}."),
        ):
            torch.manual_seed(self.settings.seed)
            yield

    @property
    def _done(self) -> float:
        return 1 if self.position.gave_up else self.settings.share_done(self.position.step, self.position.seconds)

    @property
    def _check_is_due(self) -> bool:
        has_trained_enough = len(self.position.losses) >= self._steps_between_checks
        return self._done >= 1 or (has_trained_enough and self._done - self.position.checked_share >= 1 / _MOST_CHECKS)

    @property
    def _pixels_in_a_check(self) -> int:
        return sum(judge.pixels for judge in self.probed.judges)

    @property
    def _steps_between_checks(self) -> int:
        step_pixels = 2 * 3 * self.plan.batch * math.prod(self.plan.crop_size)  # two views; backward costs two passes
        return max(_FEWEST_STEPS_BETWEEN_CHECKS, _TRAINING_WORK_PER_CHECK * self._pixels_in_a_check // step_pixels)

    def _first_position(self) -> Position:
        plan, saved = self.plan, self._checkpoint.state if self._checkpoint else None
        rate = (saved and saved["position"].get("rate")) or plan.learning_rate
        rate = rate or find_rate(self.stepper, plan.recipe, self.settings.steps)
        if not saved:
            return Position(plan.recipe.first_alpha if plan.fixed_alpha is None else plan.fixed_alpha, rate)
        self.stepper.network.load_state_dict(saved["network"])
        self.stepper.optimizer.load_state_dict(saved["optimizer"])
        return Position(**{"rate": rate, **saved["position"]})

    def _act_on(self, now: Judgement | None) -> None:
        at = self.position
        if now:
            at.curve.append(asdict(CurvePoint.at(at.step, at.alpha, at.losses, now.comparison)))
        at.losses = []
        self.position, goes_back = self.policy.after_check(at, now, self._done)
        if self.position.objection is None:
            self.position.passed = self.stepper.weights()
        if goes_back:
            self.stepper.go_back_to(self.position.passed or self._original_weights)

    def _save(self) -> None:
        if self._checkpoint and self.devices.rank == 0:
            state = {"network": self.stepper.network.state_dict(), "optimizer": self.stepper.optimizer.state_dict()}
            self._checkpoint.write({**state, "position": vars(self.position)})

    def _load(self, candidate: Candidate | None, last: Weights) -> None:
        original = self._original_weights
        if candidate is None:
            weights = original
        elif candidate.step is not None:
            weights = self.position.passed or original
        else:
            weights = {name: _between(original[name], end, candidate.share) for name, end in last.items()}
        self.stepper.go_back_to(weights)
        self.probed.student.eval()  # which also refreshes any folded branches


def _between(start: Tensor, end: Tensor, share: float) -> Tensor:
    return start.lerp(end, share) if share < 1 and end.is_floating_point() else end


def _comparison_in(surveyed: Survey | None) -> Comparison | None:
    return surveyed.comparison() if surveyed and not surveyed.finds_nothing else None


def _note(position: Position) -> str:
    if not position.curve:
        return f"step {position.step}"
    latest = position.curve[-1]
    return f"step {position.step}, net {latest['net_reduction']:.1f}x, kept {latest['detail']:.0%}"
