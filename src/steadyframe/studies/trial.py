"""One training among many: its choices, what came of it, and running it here or on a cluster."""

import threading
import time
import traceback
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from steadyframe.cluster import Cluster, shipped
from steadyframe.errors import SteadyframeError, import_extra, require

Arm = dict[str, str | float]
"""The choices that a group of trials share. Only their seeds differ."""

# Trials seed torch's global generator, so a worker with several threads must take them in turn.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Trial:
    arm: Arm
    seed: int

    @property
    def name(self) -> str:
        """Unique, and fit for a file's name.

        >>> Trial({"method": "stability, noise", "alpha": 0.5}, 2).name
        'stability-noise_0.5_seed2'
        """
        words = (str(value).replace(",", "").replace(" ", "-") for value in self.arm.values())
        return "_".join([*words, f"seed{self.seed}"])


@dataclass(frozen=True)
class Findings:
    figures: dict[str, float]
    pictures: dict[str, str] = field(default_factory=dict)
    """PNG files in base64, by caption."""


@dataclass(frozen=True)
class Outcome:
    trial: Trial
    findings: Findings
    seconds: float
    error: str | None = None


Work = Callable[[Trial], Findings]


def with_seeds(arms: Iterable[Arm], seeds: int) -> list[Trial]:
    """Seed by seed, so that a study stopped early has covered every arm."""
    require(1 <= seeds <= 1000, "seeds", seeds, "from 1 to 1000")
    listed = list(arms)
    return [Trial(arm, seed) for seed in range(seeds) for arm in listed]


def attempt(work: Work, trial: Trial) -> Outcome:
    with _ONE_AT_A_TIME:
        start = time.monotonic()
        try:
            return Outcome(trial, work(trial), time.monotonic() - start)
        except Exception as error:  # recorded, so that one failure does not lose the other trials
            return failure(trial, error, time.monotonic() - start)


def failure(trial: Trial, error: BaseException, seconds: float = 0) -> Outcome:
    return Outcome(trial, Findings({}), seconds, "".join(traceback.format_exception_only(error)).strip())


def run_trials(
    cluster: Cluster, work: Work, trials: Sequence[Trial], files: Sequence[Path], gpus: int = 0
) -> Generator[Outcome, None, None]:
    """Outcomes as they finish. `work` reads `files`, so each worker has to see those at the same paths."""
    if not trials or not cluster.is_shared:
        yield from (attempt(work, trial) for trial in trials)
        return
    with cluster.connect(files, gpus=gpus) as client:
        there = shipped(client, work)
        futures = {
            client.submit(attempt, there, trial, pure=False, priority=-order): trial
            for order, trial in enumerate(trials)
        }
        for future in import_extra("distributed", "cluster").as_completed(futures, loop=client.loop):
            if future.cancelled():
                raise SteadyframeError("The scheduler went away. Run the same command again to do what is missing.")
            error = future.exception()
            yield failure(futures[future], error) if error else future.result()
