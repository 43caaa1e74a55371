"""Run one of the papers' experiments, and report on its claims."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from steadyframe.cluster import Cluster
from steadyframe.errors import require
from steadyframe.experiments.cifar import Cifar
from steadyframe.experiments.colorization import Colorization
from steadyframe.experiments.edges import Edges
from steadyframe.experiments.experiment import SCALES, Experiment, Trainer
from steadyframe.experiments.gestures import Gestures
from steadyframe.experiments.hdr import Hdr
from steadyframe.experiments.page import Claim, write_experiment_page
from steadyframe.metrics.measurement import columns
from steadyframe.models.placement import choose_device
from steadyframe.progress import OnProgress
from steadyframe.storage import fingerprint_files
from steadyframe.studies.store import Store, write_json
from steadyframe.studies.study import Estimate, Study
from steadyframe.studies.summary import Row, cells, summarize
from steadyframe.studies.trial import Trial, with_seeds

EXPERIMENTS: dict[str, Callable[[str, Path | None], Experiment]] = {
    "colorization": Colorization,
    "hdr": Hdr,
    "cifar": Cifar,
    "edges": Edges,
    "gestures": Gestures,
}
_SUMMARY_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Reproduction:
    experiment: str
    scale: str
    material: str
    claims: tuple[Claim, ...]
    rows: tuple[Row, ...]
    failed: dict[str, str]
    folder: str

    def __str__(self) -> str:
        claims = columns([["verdict", "claim", "ours"], *([one.verdict, one.claim, one.ours] for one in self.claims)])
        failures = f" {len(self.failed)} trials failed." if self.failed else ""
        written = f"Open {Path(self.folder, 'report.html')}.{failures}"
        return "\n\n".join([self.material, columns(cells(self.rows)), claims, written])


def reproduce(
    name: str,
    folder: Path,
    *,
    scale: str,
    data: Path | None,
    seeds: int | None,
    cluster: Cluster,
    device: str | None,
    dry_run: bool,
    on_progress: OnProgress,
) -> Reproduction | Estimate:
    require(name in EXPERIMENTS, "The experiment", name, f"one of {', '.join(EXPERIMENTS)}")
    require(scale in SCALES, "scale", scale, f"one of {', '.join(SCALES)}")
    if not cluster.scheduler:
        choose_device(device)
    experiment = EXPERIMENTS[name](scale, data and data.absolute())
    trainer, trials = (
        Trainer(experiment, device),
        with_seeds(experiment.arms(), experiment.size.seeds if seeds is None else seeds),
    )
    identity = {
        "experiment": name,
        "scale": scale,
        **vars(experiment.size),
        "data": fingerprint_files(experiment.files),
    }
    study = Study(Store(folder, identity), trials, trainer, experiment.files)
    if dry_run:
        return study.estimate(_timed_once_for_each_kind(trainer))

    outcomes = study.run(cluster, on_progress)
    rows = summarize(outcomes)
    conclusions = experiment.conclude(rows)
    result = Reproduction(
        experiment=name,
        scale=scale,
        material=conclusions.material,
        claims=tuple(conclusions.claims),
        rows=tuple(rows),
        failed={outcome.trial.name: outcome.error for outcome in outcomes if outcome.error},
        folder=str(folder),
    )
    write_json(folder / "results.json", {"version": _SUMMARY_VERSION, **asdict(result)})
    write_experiment_page(folder / "report.html", conclusions, {"scale": scale, **vars(experiment.size)}, outcomes)
    return result


def _timed_once_for_each_kind(trainer: Trainer) -> Callable[[Trial], float]:
    timed: dict[tuple[str | float, ...], float] = {}

    def seconds_for(trial: Trial) -> float:
        kind = tuple(value for name, value in trial.arm.items() if name not in ("alpha", "rate", "basis"))
        if kind not in timed:
            timed[kind] = trainer.seconds_for(trial)
        return timed[kind]

    return seconds_for
