"""What the experiments have in common: each trial trains a network from scratch and is then judged."""

import base64
import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError
from steadyframe.experiments.page import Conclusions
from steadyframe.models.devices import choose_device
from steadyframe.report.figures import as_png
from steadyframe.studies.summary import Row
from steadyframe.studies.trial import Arm, Findings, Trial

SCALES = ("smoke", "small", "paper")
_WARM_UP = 0.1
_TIMED_STEPS = 6
_LONGEST_TIMING_S = 2.0


def up_and_down(done: float) -> float:
    return min(0.05 + 0.95 * done / _WARM_UP, (1 - done) / (1 - _WARM_UP))


@dataclass(frozen=True, kw_only=True)
class Task:
    """A trial that is ready to train."""

    model: nn.Module
    optimizer: torch.optim.Optimizer
    loss: Callable[[], Tensor]
    """On a new random batch each time."""
    judge: Callable[[], Findings]
    schedule: Callable[[float], float] = up_and_down
    """The share of the peak learning rate, for the share of training that is done."""
    seconds: float | None = None
    """How long to train for, in place of the experiment's number of steps."""


class Size(Protocol):
    """A dataclass with all that differs between an experiment's scales."""

    @property
    def steps(self) -> int: ...
    @property
    def seeds(self) -> int: ...


class Experiment(Protocol):
    """Making one checks the data's layout. It holds paths, not data, since it is sent to every worker."""

    @property
    def size(self) -> Size: ...
    @property
    def files(self) -> Sequence[Path]: ...
    def arms(self) -> list[Arm]: ...
    def task(self, arm: Arm, seed: int, device: torch.device) -> Task: ...
    def conclude(self, rows: list[Row]) -> Conclusions: ...


@dataclass(frozen=True)
class Trainer:
    experiment: Experiment
    device: str | None

    def __call__(self, trial: Trial) -> Findings:
        with torch.random.fork_rng([]):
            task = self._task(trial)
            times = list(self._steps(task))
            task.model.eval()
            with torch.no_grad():
                findings = task.judge()
        costs = {"step_ms": 1000 * statistics.median(times)} | ({"steps": len(times)} if task.seconds else {})
        return Findings(findings.figures | costs, findings.pictures)

    def seconds_for(self, trial: Trial) -> float:
        """From its first few steps."""
        times: list[float] = []
        with torch.random.fork_rng([]):
            task = self._task(trial)
            if task.seconds:
                return task.seconds
            for seconds in self._steps(task):
                times.append(seconds)
                if len(times) == _TIMED_STEPS or sum(times) > _LONGEST_TIMING_S:
                    break
        return min(times) * self.experiment.size.steps

    def _task(self, trial: Trial) -> Task:
        torch.manual_seed(trial.seed)
        return self.experiment.task(trial.arm, trial.seed, choose_device(self.device))

    def _steps(self, task: Task) -> Iterator[float]:
        """Trains, and yields the seconds that each step took."""
        # A thread's own clock stands still while other programs have its core, but also while it waits for a GPU.
        clock = time.thread_time if next(task.model.parameters()).is_cpu else time.perf_counter
        spent = 0.0

        def done(step: int) -> float:
            return spent / task.seconds if task.seconds else step / self.experiment.size.steps

        rates = torch.optim.lr_scheduler.LambdaLR(task.optimizer, lambda step: task.schedule(done(step)))
        for step in itertools.takewhile(lambda step: done(step) < 1, itertools.count()):
            start = clock()
            task.optimizer.zero_grad()
            loss = task.loss()
            loss.backward()
            task.optimizer.step()
            if not loss.isfinite():
                raise SteadyframeError(f"The loss became NaN or infinite at step {step}.")
            seconds = clock() - start
            spent += seconds
            rates.step()
            yield seconds


def picture_grid(rows: Mapping[str, Sequence[Tensor]], titles: Sequence[str] = ()) -> str:
    """Labelled rows of (C, H, W) images as a PNG in base64. RGB is in 0..1, and one channel is scaled to fit."""
    width = max(map(len, rows.values()))
    figure = Figure(figsize=(1.5 * width + 0.4, 1.5 * len(rows) + 0.3), dpi=100, layout="constrained")
    grid = figure.subplots(len(rows), width, squeeze=False, subplot_kw={"xticks": [], "yticks": [], "frame_on": False})
    for line, (label, images) in zip(grid, rows.items(), strict=True):
        line[0].set_ylabel(label, fontsize=8)
        for axes, image in zip(line, images, strict=False):
            shown = image[0] if len(image) == 1 else image.clamp(0, 1).permute(1, 2, 0)
            axes.imshow(shown.cpu().numpy(), cmap="gray")
    for axes, title in zip(grid[0], titles, strict=False):
        axes.set_title(title, fontsize=8)
    return base64.b64encode(as_png(figure)).decode()


def angle_as_hue(angle_rad: Tensor, strength: Tensor) -> Tensor:
    """(H, W) maps to an RGB image, which is dark where the strength is low."""
    wheel = 0.5 + 0.5 * torch.cos(angle_rad - torch.arange(3).to(angle_rad)[:, None, None] * 2 * torch.pi / 3)
    return wheel * (strength / strength.quantile(0.98).clamp_min(1e-9)).clamp(max=1)
