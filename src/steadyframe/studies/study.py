"""A folder of trial results, and running the trials that it lacks.

Format 3: `settings.json` holds `format`, `version` and `identity`, which is all that the trials have in common.
`trials/NAME.json` holds `version`, `arm`, `seed`, `figures`, `pictures`, `seconds` and `error`. Any other file in the
folder is made from these.
"""

import contextlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from steadyframe.cluster import Cluster
from steadyframe.errors import SteadyframeError, warn
from steadyframe.progress import OnProgress, Progress
from steadyframe.storage import Format, check_output, differences, write_file
from steadyframe.studies.summary import as_csv
from steadyframe.studies.trial import Findings, Outcome, Trial, Work, run_trials
from steadyframe.training.settings import Identity, Migration, as_begun

_UNCHANGED: tuple[Migration, Migration] = (dict, dict)


class Store:
    """Opening one writes nothing. It refuses a folder that holds anything but results of the same identity.

    `migrations` bring a stored identity to versions 2 and 3. Choices that `identity` leaves open are taken from it.
    """

    def __init__(self, folder: Path, identity: Identity, migrations: tuple[Migration, Migration] = _UNCHANGED) -> None:
        self.folder, self._settings = folder, folder / "settings.json"
        self.identity = json.loads(json.dumps(identity))
        self._format = _format(migrations)
        check_output(folder, force=True, folder=True)
        if (stored := stored_identity(folder, migrations)) is not None:
            self._check_against(stored)
        elif any(folder.glob("[!.]*")):
            raise SteadyframeError(f"{folder} holds other files, and no earlier results. Choose a new or empty folder.")

    def read(self, trial: Trial) -> Outcome | None:
        path = self._path(trial)
        if not path.exists():
            return None
        try:
            saved = json.loads(path.read_bytes())
            return Outcome(trial, Findings(saved["figures"], saved["pictures"]), saved["seconds"], saved["error"])
        except (ValueError, KeyError, TypeError):
            warn(f"{path} is damaged, so that trial counts as missing.")
            return None

    def outcomes(self) -> list[Outcome]:
        """Of every trial in the folder, whichever study ran it."""
        trials = []
        for path in sorted(self.folder.glob("trials/*.json")):
            try:
                saved = json.loads(path.read_bytes())
                trials.append(Trial(saved["arm"], saved["seed"]))
            except (ValueError, KeyError, TypeError):
                warn(f"{path} is damaged, so that trial is left out.")
        return list(filter(None, map(self.read, trials)))

    def write(self, outcome: Outcome) -> None:
        write_json(self._settings, self._format.stamped({"identity": self.identity}))  # in the present version
        result = {**vars(outcome.findings), "seconds": outcome.seconds, "error": outcome.error}
        write_json(self._path(outcome.trial), {"version": self._format.version, **vars(outcome.trial), **result})

    def _path(self, trial: Trial) -> Path:
        return self.folder / "trials" / f"{trial.name}.json"

    def _check_against(self, stored: Identity) -> None:
        self.identity = as_begun(self.identity, stored)
        if changed := differences(stored, self.identity):
            raise SteadyframeError(
                f"{self.folder} holds results made with other settings: {changed}. Repeat the earlier command, or "
                "choose another folder."
            )


def stored_identity(folder: Path, migrations: tuple[Migration, Migration] = _UNCHANGED) -> Identity | None:
    """None if the folder holds no results."""
    settings = folder / "settings.json"
    if not settings.exists():
        return None
    try:
        content = json.loads(settings.read_bytes())
    except ValueError as error:
        raise SteadyframeError(f"{settings} is damaged. Choose another folder.") from error
    return dict(_format(migrations).opened(content, settings)["identity"])


def write_json(path: Path, content: Any) -> None:
    write_file(path, json.dumps(content, indent=1).encode())


def _format(migrations: tuple[Migration, Migration]) -> Format:
    def migrated(migrate: Migration, old: dict[str, Any]) -> dict[str, Any]:
        return old | {"identity": migrate(old["identity"])}

    return Format("steadyframe results", tuple(partial(migrated, migrate) for migrate in migrations))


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
