"""Train a model at many strengths, to show what steadiness costs in fidelity."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from steadyframe.cluster import Cluster
from steadyframe.errors import option, require
from steadyframe.image.motion import Motion
from steadyframe.kinds.comparison import DEFAULT_KEEP
from steadyframe.media.inputs import Paths, as_paths, check_exists
from steadyframe.metrics.verdict import WORTHWHILE_NET
from steadyframe.models.spec import ModelSpec, check_device
from steadyframe.progress import OnProgress, ignore
from steadyframe.report.tables import columns
from steadyframe.storage import PathLike, write_file
from steadyframe.studies import protocol
from steadyframe.studies.study import Estimate, Study
from steadyframe.studies.summary import Row, cells, summarize
from steadyframe.studies.trial import Trial, with_seeds
from steadyframe.training.settings import Settings

if TYPE_CHECKING:
    import torch

    from steadyframe.losses.single_frame_loss import ImageFunction
    from steadyframe.models.load import AnyModel

_ALPHAS = (0.5, 0.8, 0.9, 0.95, 0.98)
_SEEDS = 3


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
    model: "AnyModel | ModelSpec",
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
    degrade: "ImageFunction | str | None" = None,
    crop_px: int | None = None,
    batch: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: "str | torch.device | None" = None,
    dry_run: bool = False,
    on_progress: OnProgress = ignore,
) -> Sweep:
    """Run `stabilize` for each regularizer, alpha and seed, and keep the figures in the folder `out`.

    `preset="paper"` takes the paper's loss and, for whatever is not given, its protocol of 500 trials. Each is judged
    on `clip`, or else on held-out images. `degrade` may also be "file.py:name", which Dask workers can load. A rerun
    does only the trials that `out` lacks. `dry_run` fills in the result's `estimate` alone, and writes nothing.
    """
    require(0 < keep_detail <= 1, "keep_detail", keep_detail, "in 0..1")
    settings = Settings(kind=kind, preset=preset, keep_style=keep_style, steps=steps, crop_px=crop_px, batch=batch)
    trials, cluster = _trials(regularizers, alphas, seeds, is_paper=preset == "paper"), Cluster(workers, scheduler)
    images = as_paths(images)
    check_device(None if device is None else str(device))
    for path in filter(None, [*images, targets, clip]):
        check_exists(Path(path))
    from steadyframe.models.devices import gpus_to_share, local_device  # only now, since torch takes seconds to import
    from steadyframe.models.load import as_module
    from steadyframe.studies.plot import trade_off
    from steadyframe.studies.sweep_trainer import SweepTrainer

    here = local_device(device, is_remote=bool(scheduler))
    model = as_module(model, on_progress)
    trainer = SweepTrainer.of(model, images, targets, degrade, clip, settings, device)
    store = trainer.store(Path(out), model)
    trainer = replace(trainer, settings=settings.as_in(store.identity))
    study, first_run = Study(store, trials, trainer, trainer.files), trainer.tried(model, trials[-1], here)
    if dry_run:
        seconds = (first_run.timed_plan().minutes or 0) * 60
        return Sweep(verdict="Nothing was trained.", estimate=study.estimate(lambda trial: seconds), folder=str(out))

    outcomes = study.run(cluster, on_progress, gpus=gpus_to_share(device))
    rows = summarize(outcomes)
    plot = trade_off(rows, fidelity="detail", steadiness="net_reduction", floor=("detail to keep", keep_detail))
    write_file(Path(out, "trade-off.png"), plot)
    best = _recommended(rows, keep_detail)
    failed = {outcome.trial.name: outcome.error for outcome in outcomes if outcome.error}
    verdict = _advice(best, trainer.settings, keep_detail)
    return Sweep(verdict=verdict, recommended=best, rows=tuple(rows), failed=failed, folder=str(out))


def _trials(
    regularizers: Sequence[str] | None, alphas: Sequence[float] | None, seeds: int | None, *, is_paper: bool
) -> list[Trial]:
    for alpha in alphas or ():
        require(0 <= alpha < 1, f"One of {option('alphas')}", alpha, "at least 0 and below 1")
    for name in regularizers or ():
        require(name in protocol.METHODS, f"One of {option('regularizers')}", name, f"in {', '.join(protocol.METHODS)}")
    methods = regularizers or (protocol.METHODS if is_paper else [Settings.regularizer])
    arms = protocol.arms(methods, alphas or (protocol.ALPHAS if is_paper else _ALPHAS), controls=is_paper)
    return with_seeds(arms, (protocol.SEEDS if is_paper else _SEEDS) if seeds is None else seeds)


def _recommended(rows: Sequence[Row], keep_detail: float) -> Row | None:
    def keeps_enough(row: Row) -> bool:
        return all(
            row.figures[name].mean >= keep_detail for name in ("detail", "colour", "fidelity") if name in row.figures
        )

    fit = [row for row in rows if row.arm["method"] in protocol.METHODS and keeps_enough(row)]
    best = max(fit, key=lambda row: row.figures["net_reduction"].mean, default=None)
    return best if best and best.figures["net_reduction"].mean >= WORTHWHILE_NET else None


def _advice(best: Row | None, settings: Settings, keep_detail: float) -> str:
    if best is None:
        return f"No strength made the model clearly steadier while keeping {keep_detail:.0%} of its work."
    options = protocol.loss_options(best.arm)
    chosen = {
        "kind": settings.kind,
        "preset": settings.preset,
        "regularizer": options["regularizer"],
        "alpha": float(f"{options['alpha']:.4g}"),
        "crop_px": settings.crop_px,
        "batch": settings.batch,
        "steps": settings.steps,
        "keep_style": settings.keep_style,
        "noise_sigma": options.get("noise_sigma"),
    }
    flags = " ".join(option(name, value) for name, value in chosen.items() if value or name == "alpha")
    if "motion" in options:
        flags += " and no motion: " + " ".join(option(name, 0) for name in vars(Motion()))
    net, detail = (best.figures[name].mean for name in ("net_reduction", "detail"))
    return f"Recommended: stabilize with {flags}, for a net reduction of {net:.1f} with {detail:.0%} of the detail."
