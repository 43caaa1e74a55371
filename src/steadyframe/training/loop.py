"""One training run: set up, train with checks and checkpoints, and settle on the weights to return."""

import contextlib
import math
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch import nn

from steadyframe.errors import SteadyframeError, memory_advice, option, warn
from steadyframe.kinds.comparison import Comparison
from steadyframe.losses.single_frame_loss import ImageFunction
from steadyframe.metrics.measure import measurement_of
from steadyframe.metrics.survey import Survey, survey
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
from steadyframe.training.settings import Settings
from steadyframe.training.step import Stepper, Weights, between, find_rate

_MOST_CHECKS = 40
_FEWEST_STEPS_BETWEEN_CHECKS = 20
_TRAINING_WORK_PER_CHECK = 6
_SAVE_EVERY_SHARE, _SAVE_EVERY_S = 0.05, 30.0
_TIMED_STEPS = 2
_RATE_TRIALS_SHARE = 0.1  # of a short run's steps, for each rate that is tried
_CLOSING_CHECKS, _SURVEYS_OF_THE_CLIP, _SURVEYS_FOR_A_REPORT = 3, 2, 4


class TrainingRun:
    """Making one probes the model and the images, makes the plan, and refuses whatever would fail later.

    The wait that `minutes` bounds counts from `began`, on the monotonic clock.
    """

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
        for_report: bool = False,
        began: float | None = None,
    ) -> None:
        self._began, self._for_report = time.monotonic() if began is None else began, for_report
        self._checkpoint = checkpoint and Checkpoint(checkpoint, model, data, degrade, settings)
        self.data, self.settings = data, settings.as_in(self._checkpoint.identity) if self._checkpoint else settings
        self.devices = Devices(choose_device(device), settings.devices)
        with self._contained():
            self.probed = probe(model, data, degrade, self.settings, self.devices.device, on_progress)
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
        """Times a few steps, and undoes them."""
        with self._contained(), contextlib.closing(self.stepper.batches(0)) as batches:
            weights, optimizer = self.stepper.weights(), self.stepper.optimizer
            average = [mean.clone() for mean in self.stepper.average]
            self.stepper.forget_momentum()
            times = []
            for step in range(1 + _TIMED_STEPS):
                self.stepper(next(batches), step, 0.5, 0).total.item()
                times.append(time.perf_counter())
            step_s = (times[-1] - times[0]) / _TIMED_STEPS
            self.stepper.go_back_to(weights)
            self.stepper.optimizer, self.stepper.average = optimizer, average

        def seconds_for(steps: int) -> float:
            checks = min(_MOST_CHECKS, math.ceil(steps / self._steps_between_checks))
            return steps * step_s + checks * self.probed.check_s

        steps, training_s = self.settings.steps, self._training_s
        if steps:
            training_s = seconds_for(steps)
        else:
            steps = max(1, round(training_s**2 / step_s / seconds_for(math.ceil(training_s / step_s))))
        total_s = time.monotonic() - self._began + training_s + self._closing_s
        return replace(self.plan, seconds_per_step=step_s, steps=steps, minutes=total_s / 60)

    def train(self, on_progress: OnProgress) -> None:
        if self.plan.tensors_trained < self.plan.tensors / 2:
            reached = f"{self.plan.tensors_trained} of the model's {self.plan.tensors}"
            warn(f"Only {reached} tensors get gradients. The rest stay as they are.")
        if not (self.settings.steps or self.position.allowed_s):
            self.position.allowed_s = self.devices.agreed(self._training_s)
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
            self.stepper.go_back_to(self._averaged_weights())

    def judge(self) -> Judgement | None:
        """The student's averaged weights. None if its output is not finite."""
        try:
            with self.stepper.averaged():
                return self.policy.judgement([judge(self.runners[1]) for judge in self.probed.judges])
        except SteadyframeError:
            return None

    def conclude(self, on_progress: OnProgress) -> Training:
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
            measured = measurement_of(surveyed, on_progress, equivariance=self._for_report) if surveyed else None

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
        at, steps = self.position, self.settings.steps
        return 1 if at.gave_up else at.step / steps if steps else at.seconds / self._training_s

    @property
    def _training_s(self) -> float:
        """What `minutes` leaves, after setting up and before concluding. It is fixed once training starts."""
        left_s = self.settings.allowed_s - (time.monotonic() - self._began) - self._closing_s
        return self.position.allowed_s or max(left_s, 1e-3)

    @property
    def _closing_s(self) -> float:
        surveys = _SURVEYS_OF_THE_CLIP * bool(self.data.clip) + _SURVEYS_FOR_A_REPORT * self._for_report
        return _CLOSING_CHECKS * self.probed.check_s + surveys * self.probed.survey_s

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
        most_steps = self.settings.steps or self.devices.agreed(math.ceil(_RATE_TRIALS_SHARE * self.probed.most_steps))
        rate = rate or find_rate(self.stepper, plan.recipe, most_steps)
        if not saved:
            alpha = plan.recipe.first_alpha if plan.fixed_alpha is None else plan.fixed_alpha
            return Position(alpha, rate, most_rate=rate * (1 if plan.learning_rate else plan.recipe.rate_headroom))
        self.stepper.go_back_to(saved["network"])
        for mean, stored in zip(self.stepper.average, saved.get("average", ()), strict=False):  # older ones have none
            mean.copy_(stored)
        self.stepper.optimizer.load_state_dict(saved["optimizer"])
        # Before version 3 of the checkpoint, `minutes` was all for training.
        return Position(**{"rate": rate, "allowed_s": self.settings.allowed_s, **saved["position"]})

    def _act_on(self, now: Judgement | None) -> None:
        at = self.position
        if now:
            at.curve.append(asdict(CurvePoint.at(at.step, at.alpha, at.losses, now.comparison)))
        at.losses = []
        self.position, goes_back = self.policy.after_check(at, now, self._done)
        if self.position.objection is None:
            self.position.passed = self._averaged_weights()
        if goes_back:
            self.stepper.go_back_to(self.position.passed or self._original_weights)

    def _averaged_weights(self) -> Weights:
        with self.stepper.averaged():
            return self.stepper.weights()

    def _save(self) -> None:
        if self._checkpoint and self.devices.rank == 0:
            state = {"network": self.stepper.network.state_dict(), "optimizer": self.stepper.optimizer.state_dict()}
            self._checkpoint.write({**state, "average": self.stepper.average, "position": vars(self.position)})

    def _load(self, candidate: Candidate | None, last: Weights) -> None:
        original = self._original_weights
        if candidate is None:
            weights = original
        elif candidate.step is not None:
            weights = self.position.passed or original
        else:
            weights = {name: between(original[name], end, candidate.share) for name, end in last.items()}
        self.stepper.go_back_to(weights)
        self.probed.student.eval()  # which also refreshes any folded branches


def _comparison_in(surveyed: Survey | None) -> Comparison | None:
    return surveyed.comparison() if surveyed and not surveyed.finds_nothing else None


def _note(position: Position) -> str:
    if not position.curve:
        return f"step {position.step}"
    latest = position.curve[-1]
    return f"step {position.step}, net {latest['net_reduction']:.1f}x, kept {latest['detail']:.0%}"
