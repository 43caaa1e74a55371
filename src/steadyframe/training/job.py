"""One training run, from the user's request to the steadied model."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from steadyframe.errors import SteadyframeError, memory_advice, warn
from steadyframe.losses.single_frame_loss import ImageFunction
from steadyframe.media.sources import Paths
from steadyframe.metrics import verdict
from steadyframe.metrics.fidelity import Comparison
from steadyframe.models.loading import copy_of
from steadyframe.models.model import Model
from steadyframe.models.placement import choose_device
from steadyframe.progress import OnProgress
from steadyframe.storage import PathLike, check_output
from steadyframe.training import loop
from steadyframe.training.checkpoint import Checkpoint, identity_of
from steadyframe.training.examples import find_examples
from steadyframe.training.record import CurvePoint, Plan, Training
from steadyframe.training.settings import Settings
from steadyframe.training.setup import set_up
from steadyframe.training.strength import MOST_DRIFT

_LITTLE_TO_GAIN = "The original hardly flickers, so there is little to gain on footage."
_NO_STEADIER = "Training made it no steadier, so its weights are unchanged."
_DRIFTED = "Training changed its pictures by more than the gain was worth, so its weights are unchanged."
_TOO_SLIGHT = "Training gained too little to show on footage, so its weights are unchanged."
_LEAST_NET_WHEN_STEADY = 2.0
"""Under a made-up motion. Smaller gains were lost on footage, where a faint artefact can outweigh them."""
_TIMED_STEPS = 3
_DETAIL_TOLERANCE = 0.02


class Job:
    """Making one probes the model and the images, and refuses whatever would fail later."""

    def __init__(
        self,
        model: nn.Module,
        sources: Paths,
        settings: Settings,
        *,
        targets: PathLike | None = None,
        degrade: ImageFunction | None = None,
        device: str | torch.device | None = None,
        checkpoint: Path | None = None,
    ) -> None:
        if targets is not None and degrade is not None:
            raise SteadyframeError(
                "Both --targets and --degrade were given. With --degrade, the images are the targets."
            )
        self._model, self._checkpoint = model, None
        self.examples = find_examples(sources, targets)
        if checkpoint is not None:
            check_output(checkpoint, force=True)
            self._checkpoint = Checkpoint(checkpoint, identity_of(model, self.examples, degrade, settings))
            settings = replace(settings, keep_style=self._checkpoint.identity["keep_style"])
        self.fabric = loop.launch(choose_device(device), settings.devices)
        with self._contained(settings.seed):
            self.setup = set_up(model, self.examples, degrade, settings, self.fabric.device)
        if self._checkpoint and not self.setup.objective.style_loss:
            self._checkpoint.identity["keep_style"] = False

    def opening(self) -> str:
        if self._checkpoint and self._checkpoint.state:
            return f"Resuming from step {self._checkpoint.state['position']['step']}."
        counts = f"Training on {len(self.examples.training)} images, with {len(self.examples.held_out)} held out."
        return counts if self.setup.held_out.flickers else f"{counts} {_LITTLE_TO_GAIN}"

    def plan(self) -> Plan:
        """Times a few steps, which leaves the job unfit to train."""
        setup, settings, geometry = self.setup, self.setup.settings, self.setup.student.model.geometry
        take_step = loop.Stepper(setup, self.fabric)
        with self._contained(settings.seed), contextlib.closing(setup.batches(0, 0)) as batches:
            take_step(next(batches), 0, 0.5, 0)
            start = time.perf_counter()
            for step in range(_TIMED_STEPS):
                take_step(next(batches), step, 0.5, 0).total.item()
        seconds = (time.perf_counter() - start) / _TIMED_STEPS
        steps = round(1 / settings.share_done(1, seconds))
        return Plan(
            in_channels=geometry.in_channels,
            out_channels=geometry.out_channels,
            scale=float(geometry.scale),
            size_multiple=geometry.multiple,
            tensors_trained=setup.coverage[0],
            tensors=setup.coverage[1],
            training_images=len(self.examples.training),
            held_out_images=len(self.examples.held_out),
            flickers=setup.held_out.flickers,
            keeps_style=setup.objective.style_loss is not None,
            device=str(self.fabric.device),
            precision="bfloat16" if setup.student.reduced else "float32",
            seconds_per_step=seconds,
            steps=steps,
            minutes=steps * seconds / 60,
        )

    def train(self, on_progress: OnProgress) -> tuple[nn.Module, Training]:
        """A copy of the caller's model, of the same type and on the same device, with the new weights."""
        setup, settings, judge = self.setup, self.setup.settings, self.setup.held_out
        reached, tensors = setup.coverage
        if reached < tensors / 2:
            warn(f"Only {reached} of the model's {tensors} tensors get gradients. The rest stay as they are.")
        with self._contained(settings.seed):
            position = loop.train(setup, self.fabric, self._checkpoint, on_progress)
            trained = setup.student.model.eval()
            comparison = judge.judge(trained)  # in eval mode, which also refreshes any folded branches

        steady = copy_of(self._model)
        objection = self._objection(comparison)
        if objection:
            comparison = judge.unchanged()
        else:
            (steady.network if isinstance(steady, Model) else steady).load_state_dict(trained.network.state_dict())
        saved = self._checkpoint and self._checkpoint.state
        return steady, Training(
            verdict=self._verdict(comparison, objection),
            comparison=comparison,
            error_before=judge.error_before.mean,
            error_after=judge.error_before.mean / comparison.flicker_reduction,
            kept_original=objection is not None,
            steps=position.step,
            seconds=position.seconds,
            resumed_at_step=saved["position"]["step"] if saved else 0,
            held_out_images=len(self.examples.held_out),
            curve=tuple(CurvePoint(**point) for point in position.curve),
        )

    def _objection(self, comparison: Comparison) -> str | None:
        """Why the original's weights are the better ones, if they are."""
        if self.setup.settings.fixed_alpha is None and not comparison.net_reduction >= 1:
            return _NO_STEADIER
        if self.setup.drift(comparison) > MOST_DRIFT:
            return _DRIFTED
        gain = comparison.net_reduction
        if self.setup.held_out.colorizes:
            gain = max(gain, verdict.net_reduction_in_colour(comparison))
        return _TOO_SLIGHT if self.setup.stays_near and gain < _LEAST_NET_WHEN_STEADY else None

    def _verdict(self, comparison: Comparison, objection: str | None) -> str:
        settings = self.setup.settings
        sentences = [objection or verdict.on_comparison(comparison)]
        redrawn = comparison.psnr_db < verdict.REDRAWN_DB and comparison.colour is not None
        if not self.setup.held_out.flickers:
            sentences.append(_LITTLE_TO_GAIN)
        elif redrawn and settings.preset == "default" and not settings.keep_style:
            sentences.append("--keep-style stays nearer to the original's pattern.")
        if settings.fixed_alpha is None and comparison.detail < settings.detail_to_keep - _DETAIL_TOLERANCE:
            sentences.append(
                f"The run could not hold --keep-detail {settings.detail_to_keep:g}: it reached "
                f"{comparison.detail:.2f}. Train for longer, or lower --learning-rate."
            )
        return " ".join(sentences)

    @contextlib.contextmanager
    def _contained(self, seed: int) -> Iterator[None]:
        """Leave the caller's random state as it was, and explain running out of memory."""
        devices = [] if self.fabric.device.type == "cpu" else [self.fabric.device]
        with torch.random.fork_rng(devices), torch.enable_grad(), memory_advice("Lower --batch or --crop-px."):
            torch.manual_seed(seed)
            yield
