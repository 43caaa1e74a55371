"""Run the trials that a results folder lacks, or say what they would cost."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from steadyframe.cluster import Cluster
from steadyframe.errors import SteadyframeError, warn
from steadyframe.progress import OnProgress, Progress
from steadyframe.storage import write_file
from steadyframe.studies.running import run_trials
from steadyframe.studies.store import Store
from steadyframe.studies.summary import as_csv
from steadyframe.studies.trial import Outcome, Trial, Work


@dataclass(frozen=True, kw_only=True)
class Estimate:
    trials: tuple[str, ...]
    missing: int
    seconds: float

    def __str__(self) -> str:
        return (
            "\n".join(self.trials) + f"\n\n{len(self.trials)} trials, of which {self.missing} are still to do. By a "
            f"measured step, those would take about {timedelta(seconds=round(self.seconds))} in this process."
        )


@dataclass(frozen=True)
class Study:
    store: Store
    trials: Sequence[Trial]
    work: Work
    files: Sequence[Path]

    def missing(self) -> list[Trial]:
        """A trial that failed is tried again."""
        return [trial for trial in self.trials if (outcome := self.store.read(trial)) is None or outcome.error]

    def outcomes(self) -> list[Outcome]:
        return list(filter(None, map(self.store.read, self.trials)))

    def estimate(self, seconds_for: Callable[[Trial], float]) -> Estimate:
        missing = self.missing()
        names = tuple(trial.name for trial in self.trials)
        return Estimate(trials=names, missing=len(missing), seconds=sum(map(seconds_for, missing)))

    def run(self, cluster: Cluster, on_progress: OnProgress, *, gpus: int = 0) -> list[Outcome]:
        """Every trial's outcome, in order, also written to results.csv. Local workers share out `gpus` GPUs."""
        missing = self.missing()
        on_progress(Progress("Running trials", 0))
        with contextlib.closing(run_trials(cluster, self.work, missing, self.files, gpus)) as finishing:
            for count, outcome in enumerate(finishing, 1):
                self.store.write(outcome)
                if outcome.error:
                    warn(f"The trial {outcome.trial.name} failed: {outcome.error}")
                on_progress(Progress("Running trials", count / len(missing), f"{count} of {len(missing)}"))
        outcomes = self.outcomes()
        write_file(self.store.folder / "results.csv", as_csv(outcomes))
        if all(outcome.error for outcome in outcomes):
            raise SteadyframeError(f"Every trial failed, the first with: {outcomes[0].error}")
        return outcomes
