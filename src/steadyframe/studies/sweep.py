"""Train a model at many strengths, to show what steadiness costs in fidelity."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

import torch
from torch import nn

from steadyframe.errors import SteadyframeError
from steadyframe.kinds.comparison import DEFAULT_KEEP
from steadyframe.losses.single_frame_loss import ImageFunction
from steadyframe.media.inputs import Paths, as_paths, find_sources
from steadyframe.metrics.survey import survey
from steadyframe.models.devices import gpus_to_share, local_device
from steadyframe.models.formats import factory
from steadyframe.models.load import rebuilder
from steadyframe.models.model import Model
from steadyframe.progress import OnProgress, ignore
from steadyframe.report.tables import columns
from steadyframe.storage import PathLike, fingerprint_files, write_file
from steadyframe.studies import protocol
from steadyframe.studies.plot import trade_off
from steadyframe.studies.recommendation import advice, recommended
from steadyframe.studies.store import Store
from steadyframe.studies.study import Estimate, Study
from steadyframe.studies.summary import Row, cells, summarize
from steadyframe.studies.sweep_options import SweepOptions
from steadyframe.studies.trial import Findings, Trial
from steadyframe.training.data import Data
from steadyframe.training.ending import runners
from steadyframe.training.identity import identity_of, to_version_2
from steadyframe.training.job import Job
from steadyframe.training.settings import Settings

_FIGURES = ("net_reduction", "flicker_reduction", "detail", "colour", "agreement", "fidelity", "psnr_db")
"""`fidelity` is the least of all that its kind has to keep, on the scale of a share."""


@dataclass(frozen=True, kw_only=True)
class Sweep:
    verdict: str
    recommended: Row | None = None
    """The arm with the best mean net reduction among those that keep enough. None if none is worth training."""
    rows: tuple[Row, ...] = ()
    failed: dict[str, str] = field(default_factory=dict)
    """The error of each trial that failed, by its name."""
    estimate: Estimate | None = None
    folder: str

    def __str__(self) -> str:
        if self.estimate:
            return f"{self.estimate} {self.verdict}"
        failures = f" {len(self.failed)} trials failed; results.csv has their errors." if self.failed else ""
        written = f"Wrote results.csv and trade-off.png in {self.folder}.{failures}"
        return "\n\n".join([self.verdict, columns(cells(self.rows)), written])


def sweep(
    model: nn.Module,
    images: Paths,
    out: PathLike,
    *,
    kind: str | None = None,
    alphas: Sequence[float] | None = None,
    regularizers: Sequence[str] | None = None,
    seeds: int | None = None,
    preset: str = Settings.preset,
    steps: int = 200,
    keep_detail: float = DEFAULT_KEEP,
    keep_style: bool = False,
    clip: PathLike | None = None,
    targets: PathLike | None = None,
    degrade: ImageFunction | str | None = None,
    crop_px: int | None = None,
    batch: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str | torch.device | None = None,
    dry_run: bool = False,
    on_progress: OnProgress = ignore,
) -> Sweep:
    """Run `stabilize` for each regularizer, alpha and seed, and keep the figures in the folder `out`.

    `preset="paper"` takes the paper's loss and, for whatever is not given, its protocol of 500 trials. Each is judged
    on `clip`, or else on held-out images. `degrade` may also be "file.py:name", which Dask workers can load. A rerun
    does only the trials that `out` lacks. `dry_run` fills in the result's `estimate` alone, and writes nothing.
    """
    options = SweepOptions(
        kind=kind,
        alphas=alphas,
        regularizers=regularizers,
        seeds=seeds,
        preset=preset,
        steps=steps,
        keep_detail=keep_detail,
        keep_style=keep_style,
        crop_px=crop_px,
        batch=batch,
        workers=workers,
        scheduler=scheduler,
    )
    trials, here = options.trials(), local_device(device, is_remote=bool(scheduler))
    trainer = _Trainer(
        rebuild=rebuilder(model),
        images=[path.absolute() for path in as_paths(images)],
        targets=None if targets is None else Path(targets).absolute(),
        degrade=factory.absolute(degrade) if isinstance(degrade, str) else degrade,
        clip=None if clip is None else Path(clip).absolute(),
        settings=options.settings(),
        device=device,
    )
    data = trainer.data()
    identity = identity_of(model, data, trainer.degrade_function(), trainer.settings)
    identity["clips"] = trainer.clip and fingerprint_files(itertools.chain(*find_sources(trainer.clip)))
    store = Store(Path(out), identity, partial(to_version_2, data=data))
    begun = replace(trainer.settings, crop_px=store.identity["crop_px"], batch=store.identity["batch"])
    trainer = replace(trainer, settings=begun)
    probe = replace(trainer, device=here).job(model, trials[-1])
    study = Study(store, trials, trainer, [*_code_files(model, degrade), *trainer.files])
    if dry_run:
        seconds = (probe.timed_plan().minutes or 0) * 60
        return Sweep(verdict="Nothing was trained.", estimate=study.estimate(lambda trial: seconds), folder=str(out))

    outcomes = study.run(options.cluster(), on_progress, gpus=gpus_to_share(device))
    rows = summarize(outcomes)
    plot = trade_off(rows, fidelity="detail", steadiness="net_reduction", floor=("detail to keep", keep_detail))
    write_file(Path(out, "trade-off.png"), plot)
    best = recommended(rows, keep_detail)
    failed = {outcome.trial.name: outcome.error for outcome in outcomes if outcome.error}
    verdict = advice(best, trainer.settings, keep_detail)
    return Sweep(verdict=verdict, recommended=best, rows=tuple(rows), failed=failed, folder=str(out))


@dataclass(frozen=True, kw_only=True)
class _Trainer:
    """All that a worker needs to run a trial."""

    rebuild: Callable[[], nn.Module]
    images: list[Path]
    targets: Path | None
    degrade: ImageFunction | str | None
    clip: Path | None
    settings: Settings
    device: str | torch.device | None

    def __call__(self, trial: Trial) -> Findings:
        """The figures are of the weights that the run ends with, even where `stabilize` would refuse them."""
        job = self.job(self.rebuild(), trial)
        job.train(ignore)
        job.seen.student.eval()
        on_clip = job.data.clip and survey(runners(job), job.data.clip, ignore).comparison()
        held_out = job.judge()
        if held_out is None:
            raise SteadyframeError("The model's output became NaN or infinite.")
        comparison = on_clip or held_out.comparison
        figures = asdict(comparison) | {"fidelity": DEFAULT_KEEP + comparison.tightest().spare}
        return Findings({name: figures[name] for name in _FIGURES if figures.get(name) is not None})

    def data(self) -> Data:
        return Data.find(self.images, self.targets, self.clip)

    def job(self, model: nn.Module, trial: Trial) -> Job:
        settings = replace(self.settings, seed=trial.seed, **protocol.loss_options(trial.arm))
        return Job(model, self.data(), settings, degrade=self.degrade_function(), device=self.device)

    def degrade_function(self) -> ImageFunction | None:
        return factory.import_callable(self.degrade) if isinstance(self.degrade, str) else self.degrade

    @property
    def files(self) -> list[Path]:
        return [*self.images, *filter(None, [self.targets, self.clip])]


def _code_files(model: nn.Module, degrade: ImageFunction | str | None) -> list[Path]:
    """The weights travel with the trials, but a worker builds the network from its own copy of these."""
    origin = model.origin if isinstance(model, Model) else None
    specs = [spec for spec in (origin, degrade) if isinstance(spec, str)]
    paths = [path for spec in specs for path in (*factory.source_file(spec), Path(spec))]
    return [path.absolute() for path in paths if path.exists()]
