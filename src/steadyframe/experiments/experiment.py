"""What every experiment provides, how its trials are trained, and how their learning rates are chosen."""

import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError
from steadyframe.experiments.claims import Conclusions
from steadyframe.models.devices import choose_device
from steadyframe.studies.summary import Row
from steadyframe.studies.trial import Arm, Findings, Trial

SCALE_NAMES = ("smoke", "small", "paper")
_WARM_UP = 0.1  # the share of training over which the rate rises
_TIMED_STEPS = 6
_LONGEST_TIMING_S = 2.0


def warm_up_and_decay(done: float) -> float:
    return min(0.05 + 0.95 * done / _WARM_UP, (1 - done) / (1 - _WARM_UP))


@dataclass(frozen=True, kw_only=True)
class TrainingTask:
    """A trial that is ready to train."""

    model: nn.Module
    optimizer: torch.optim.Optimizer
    loss: Callable[[], Tensor]
    """Draws a new random batch on each call."""
    evaluate: Callable[[], Findings]
    schedule: Callable[[float], float] = warm_up_and_decay
    """The share of the peak learning rate, for the share of training that is done."""
    stops: Callable[[int, float], bool] = lambda step, seconds: False
    """Asked after each step, with the steps and seconds so far. It can end training before the scale's steps."""


@dataclass(frozen=True, kw_only=True)
class Scale:
    """What differs between an experiment's smoke, small and paper scales. Results folders store the fields' names."""

    steps: int
    seeds: int
    batch: int


class Experiment(Protocol):
    """Its constructor checks the data's layout. It holds paths and not data, since it is sent to every worker."""

    scale: Scale
    files: Sequence[Path] = ()
    tuned_by: str | None = None
    """The validation figure by which seed 0 picks each model's rate and width. With None, all arms get all seeds."""
    set_up: int = 2
    """Raise it when the data, models or timing change, so that earlier trials are never mixed with new ones."""

    def arms(self) -> list[Arm]: ...
    def task(self, arm: Arm, seed: int, device: torch.device) -> TrainingTask: ...
    def conclude(self, rows: list[Row]) -> Conclusions: ...


@dataclass(frozen=True)
class Trainer:
    """Trains one trial's network from scratch, and evaluates it."""

    experiment: Experiment
    device: str | None

    def __call__(self, trial: Trial) -> Findings:
        with torch.random.fork_rng([]):
            task = self._task(trial)
            times = list(self._steps(task))
            task.model.eval()
            with torch.no_grad():
                findings = task.evaluate()
        return Findings(findings.figures | {"step_ms": 1000 * statistics.median(times)}, findings.pictures)

    def seconds_for(self, trial: Trial) -> float:
        """How long all the trial's steps would take, estimated from its first few steps."""
        times: list[float] = []
        with torch.random.fork_rng([]):
            for seconds in self._steps(self._task(trial)):
                times.append(seconds)
                if len(times) == _TIMED_STEPS or sum(times) > _LONGEST_TIMING_S:
                    break
        return min(times) * self.experiment.scale.steps

    def _task(self, trial: Trial) -> TrainingTask:
        torch.manual_seed(trial.seed)
        return self.experiment.task(trial.arm, trial.seed, choose_device(self.device))

    def _steps(self, task: TrainingTask) -> Iterator[float]:
        """Trains, and yields the seconds that each step took."""
        # CPU time leaves out other programs' load. It also leaves out waiting for a GPU, so there the wall clock runs.
        clock = time.thread_time if next(task.model.parameters()).is_cpu else time.perf_counter
        spent, steps = 0.0, self.experiment.scale.steps
        rates = torch.optim.lr_scheduler.LambdaLR(task.optimizer, lambda step: task.schedule(step / steps))
        for step in range(steps):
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
            if task.stops(step + 1, spent):
                return


def tuned_arms(arms: Sequence[Arm], rows: Sequence[Row], validation: str) -> list[Arm]:
    """Each model as it did best in the first seed's `rows`, or at the middle rate if it has none."""
    losses = {tuple(row.arm.values()): row.figures[validation].mean for row in rows}
    middle = statistics.median_high({float(arm["rate"]) for arm in arms})
    return [
        min(rivals, key=lambda arm: (losses.get(tuple(arm.values()), math.inf), arm["rate"] != middle))
        for _, rivals in itertools.groupby(arms, _untuned_choices)
    ]


def best_tuned(rows: Sequence[Row], validation: str) -> list[Row]:
    """Of rows that differ only in rate or width, the one with the most seeds, and then the lowest validation figure."""
    ranked = sorted(rows, key=lambda row: (-row.figures[validation].count, row.figures[validation].mean))
    best = {_untuned_choices(row.arm): row for row in reversed(ranked)}
    return [row for row in rows if row is best[_untuned_choices(row.arm)]]


def how_tuned(best: Sequence[Row], rates: Sequence[float]) -> str:
    """A sentence for the report, which counts the best rates that lie at an end of the range tried."""
    at_an_end = sum(row.arm["rate"] in (min(rates), max(rates)) for row in best)
    return (
        "Each model trains once at every learning rate, and the other seeds use the rate that did best on validation "
        f"data. For {at_an_end} of {len(best)} that was the lowest or highest tried."
    )


def _untuned_choices(arm: Arm) -> tuple[str | float, ...]:
    return tuple(value for name, value in arm.items() if name not in ("rate", "width"))
