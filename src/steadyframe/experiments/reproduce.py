"""Run an experiment, and report on its claims."""

import itertools
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from steadyframe.cluster import Cluster
from steadyframe.errors import require, warn
from steadyframe.experiments.cifar import Cifar
from steadyframe.experiments.claims import Claim, Conclusions
from steadyframe.experiments.colorization import Colorization
from steadyframe.experiments.contests.denoising import Denoising
from steadyframe.experiments.contests.digits import Digits
from steadyframe.experiments.contests.membranes import Membranes, Zoom
from steadyframe.experiments.edges import Edges
from steadyframe.experiments.experiment import SCALE_NAMES, Experiment, Trainer, tuned_arms
from steadyframe.experiments.gestures import Gestures
from steadyframe.experiments.hdr import Hdr
from steadyframe.media.inputs import find_sources
from steadyframe.models.devices import gpus_to_share, local_device
from steadyframe.progress import OnProgress
from steadyframe.report.html import data_url, write_html
from steadyframe.report.tables import columns
from steadyframe.storage import fingerprint_contents, fingerprint_files
from steadyframe.studies.study import Estimate, Store, Study, stored_identity, write_json
from steadyframe.studies.summary import Row, cells, summarize
from steadyframe.studies.trial import Outcome, Trial, with_seeds
from steadyframe.training.settings import Identity

EXPERIMENTS: dict[str, Callable[[str, Path | None], Experiment]] = {
    "colorization": Colorization,
    "hdr": Hdr,
    "cifar": Cifar,
    "edges": Edges,
    "gestures": Gestures,
    "digits": Digits,
    "membranes": Membranes,
    "denoising": Denoising,
    "zoom": Zoom,
}
_SUMMARY_VERSION = 2


@dataclass(frozen=True, kw_only=True)
class Reproduction:
    experiment: str
    scale: str
    material: str
    claims: tuple[Claim, ...]
    rows: tuple[Row, ...]
    failed: dict[str, str]
    folder: str
    earlier_set_up: bool = False
    """Whether the folder holds trials of an earlier `Experiment.set_up`, which are shown but never added to."""

    def __str__(self) -> str:
        lines = ([one.verdict, one.claim, one.ours, str(one.interval or "")] for one in self.claims)
        claims = columns([["verdict", "claim", "ours", "95% interval"], *lines])
        if self.earlier_set_up:
            stored = [self.material, columns(cells(self.rows)), claims if self.claims else ""]
            return "\n\n".join(filter(None, [*stored, _earlier_set_up_notice(self.folder)]))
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
    require(scale in SCALE_NAMES, "scale", scale, f"one of {', '.join(SCALE_NAMES)}")
    here = str(local_device(device, is_remote=bool(cluster.scheduler)))
    experiment = EXPERIMENTS[name](scale, data and data.absolute())
    trials = with_seeds(experiment.arms(), experiment.scale.seeds if seeds is None else seeds)
    stored = stored_identity(folder)
    if stored and stored.get("experiment") == name and stored.get("set_up", 1) < experiment.set_up:
        return _as_stored(Store(folder, stored | {"scale": scale}), dry_run=dry_run)
    sizes = {choice: value for choice, value in vars(experiment.scale).items() if choice != "seeds"}
    content = fingerprint_contents(file for path in experiment.files for file in _files_at(path))

    def to_version_3(old: Identity) -> Identity:
        """Version 2 knew the data by names and sizes, and a gesture by its first frame."""
        listed = experiment.first_frames if isinstance(experiment, Gestures) else experiment.files
        return old | ({"data": content} if old.get("data") == fingerprint_files(listed) else {})

    identity = {"experiment": name, "set_up": experiment.set_up, "scale": scale, "data": content}
    store = Store(folder, identity | sizes, (dict, to_version_3))
    study = Study(store, trials, Trainer(experiment, device), experiment.files)
    if experiment.tuned_by:  # the first seed tries every rate and width, and the others only the best
        tuning = replace(study, trials=[trial for trial in trials if trial.seed == 0])
        if not dry_run:
            tuning.run(cluster, on_progress, gpus=gpus_to_share(device))
        tuned = tuned_arms(experiment.arms(), summarize(tuning.outcomes()), experiment.tuned_by)
        study = replace(study, trials=[trial for trial in trials if trial.seed == 0 or trial.arm in tuned])
    if dry_run:
        return study.estimate(_timed_once_per_network(Trainer(experiment, here)))

    outcomes = study.run(cluster, on_progress, gpus=gpus_to_share(device))
    rows = summarize(outcomes)
    conclusions = experiment.conclude(rows)
    result = Reproduction(
        experiment=name,
        scale=scale,
        material=conclusions.material,
        claims=tuple(conclusions.claims),
        rows=tuple(rows),
        failed=_failures(outcomes),
        folder=str(folder),
    )
    write_json(folder / "results.json", {"version": _SUMMARY_VERSION, **asdict(result)})
    _write_page(folder / "report.html", conclusions, {"scale": scale, **vars(experiment.scale)}, outcomes)
    return result


def _files_at(path: Path) -> list[Path]:
    return [*itertools.chain(*find_sources(path))] if path.is_dir() else [path]


def _write_page(path: Path, conclusions: Conclusions, settings: dict[str, object], outcomes: list[Outcome]) -> None:
    write_html(
        path,
        "experiment.html",
        title=conclusions.title,
        conclusions=conclusions,
        settings={name: value for name, value in settings.items() if not isinstance(value, tuple) and name != "seeds"},
        seeds=len({outcome.trial.seed for outcome in outcomes}),
        plot=data_url(conclusions.plot, "png"),
        table=cells(summarize(outcomes)),
        pictures={caption: png for outcome in outcomes for caption, png in outcome.findings.pictures.items()},
        failures=[outcome for outcome in outcomes if outcome.error],
    )


def _as_stored(store: Store, *, dry_run: bool) -> Reproduction | Estimate:
    """The results of an earlier set-up, read from its folder without training."""
    outcomes = store.outcomes()
    if dry_run:
        warn(_earlier_set_up_notice(store.folder))
        return Estimate(trials=tuple(outcome.trial.name for outcome in outcomes), missing=0, seconds=0)
    try:
        summary = json.loads((store.folder / "results.json").read_bytes())
    except (FileNotFoundError, ValueError):  # a run that was stopped has only its trials
        summary = {"material": "", "claims": []}
    return Reproduction(
        experiment=store.identity["experiment"],
        scale=store.identity["scale"],
        material=summary["material"],
        claims=tuple(Claim(one["claim"], one["paper"], one["ours"], one["verdict"]) for one in summary["claims"]),
        rows=tuple(summarize(outcomes)),
        failed=_failures(outcomes),
        folder=str(store.folder),
        earlier_set_up=True,
    )


def _earlier_set_up_notice(folder: Path | str) -> str:
    return (
        f"The results in {folder} are from an earlier set-up of this experiment, with the verdicts that it gave. "
        "Nothing was trained or changed. To run the present set-up, choose another folder."
    )


def _failures(outcomes: list[Outcome]) -> dict[str, str]:
    return {outcome.trial.name: outcome.error for outcome in outcomes if outcome.error}


def _timed_once_per_network(trainer: Trainer) -> Callable[[Trial], float]:
    """A trial's estimated seconds. Arms that differ only in a choice that costs nothing share one measurement."""
    timed: dict[tuple[str | float, ...], float] = {}

    def seconds_for(trial: Trial) -> float:
        kind = tuple(value for name, value in trial.arm.items() if name not in ("alpha", "rate", "basis"))
        if kind not in timed:
            timed[kind] = trainer.seconds_for(trial)
        return timed[kind]

    return seconds_for
