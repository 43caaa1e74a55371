"""Train the flicker out of a model, from stills."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeVar, overload

import torch
from torch import nn

from steadyframe.errors import SteadyframeError, option
from steadyframe.image.motion import Motion
from steadyframe.losses.single_frame_loss import ImageFunction
from steadyframe.media.inputs import Material, Photo, Sources
from steadyframe.metrics.measure import measurement_of
from steadyframe.metrics.preview import preview_of
from steadyframe.metrics.survey import survey
from steadyframe.models.load import AnyModel, as_module, check_saveable, copy_of, save
from steadyframe.models.model import Model
from steadyframe.progress import OnProgress, ignore
from steadyframe.report.html import check_report
from steadyframe.report.page import write_report
from steadyframe.storage import PathLike
from steadyframe.training.data import Data
from steadyframe.training.loop import TrainingRun
from steadyframe.training.plan import Plan
from steadyframe.training.result import Training
from steadyframe.training.settings import Settings

Network = TypeVar("Network", bound=nn.Module)


@overload
def stabilize(model: Network, images: Sources, *, dry_run: Literal[False] = False, **options: Any) -> Network: ...
@overload
def stabilize(model: PathLike, images: Sources, *, dry_run: Literal[False] = False, **options: Any) -> Model: ...
@overload
def stabilize(model: AnyModel, images: Sources, *, dry_run: Literal[True], **options: Any) -> Plan: ...
@overload
def stabilize(model: Network, images: Sources, *, dry_run: bool, **options: Any) -> Network | Plan: ...
def stabilize(  # type: ignore[misc]
    model: AnyModel,
    images: Sources,
    *,
    kind: str | None = None,
    targets: PathLike | None = None,
    degrade: ImageFunction | None = None,
    clip: Sources | None = None,
    keep_detail: float | None = None,
    keep_style: bool | None = None,
    alpha: float | None = None,
    preset: str = Settings.preset,
    regularizer: str = Settings.regularizer,
    motion: Motion | None = Settings.motion,
    noise_sigma: tuple[float, float] | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    crop_px: int | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    precision: str = Settings.precision,
    device: str | torch.device | None = None,
    devices: int = Settings.devices,
    seed: int = Settings.seed,
    out: PathLike | None = None,
    report: PathLike | None = None,
    force: bool = False,
    checkpoint: PathLike | None = None,
    dry_run: bool = False,
    on_start: Callable[[Plan], None] | None = None,
    on_progress: OnProgress = ignore,
    on_finish: Callable[[Training], None] | None = None,
) -> nn.Module | Plan:
    """Return a steadier copy of `model`, trained on images or videos for `steps`, or within `minutes` (10 by default).

    `images` are inputs, as paths or in memory, and the model's own output is the target, unless `targets` names a
    folder of partners. With `degrade`, they are targets, and that function makes inputs from a (B, 3, H, W) batch.

    The copy is never worse at its job: it is checked against the original on held-out images and on `clip`, and has the
    last weights that kept `keep_detail` (0.8 by default) of the original's work, or else the original's own. The
    strength sets itself to that end, unless `alpha` fixes it. A picture's invented pattern keeps its shapes too, by way
    of a ResNet-18 that is downloaded: `keep_style=True` holds them more firmly, and `False` lets them go.
    `preset="paper"` is `SingleFrameLoss` exactly. `learning_rate` is a share of each filter's size. It, `kind`,
    `crop_px` and `batch` are found by trying the model.

    With `out`, the weights are saved there, and a broken run resumes. Without it, a run resumes from a `checkpoint`
    file, which is left for you to delete. `report` names an HTML file, and `force` lets both replace older ones.
    `on_start` gets the plan, and `on_finish` the before and after. `dry_run` returns the plan, and trains nothing.
    """
    began = time.monotonic()
    settings = Settings(
        kind=kind,
        preset=preset,
        regularizer=regularizer,
        alpha=alpha,
        keep_detail=keep_detail,
        keep_style=keep_style,
        motion=motion,
        noise_sigma=noise_sigma,
        steps=steps,
        minutes=minutes,
        crop_px=crop_px,
        batch=batch,
        learning_rate=learning_rate,
        precision=precision,
        devices=devices,
        seed=seed,
    )
    if targets is not None and degrade is not None:
        raise SteadyframeError(f"Both {option('targets')} and {option('degrade')} were given. Choose one.")
    model = as_module(model, on_progress)
    if out is not None:
        check_saveable(model, Path(out), force=force)
    if report is not None:
        check_report(Path(report), force=force)
    resumed_from = Path(checkpoint) if checkpoint else Path(f"{out}.checkpoint") if out else None
    data = Data.find(images, targets, clip)
    run = TrainingRun(
        model,
        data,
        settings,
        degrade=degrade,
        device=device,
        checkpoint=resumed_from,
        on_progress=on_progress,
        for_report=report is not None,
        began=began,
    )
    if dry_run:
        return run.timed_plan()
    if on_start:
        on_start(run.timed_plan())

    run.train(on_progress)
    training = run.conclude(on_progress)
    with torch.inference_mode(False):  # or the copy could never be trained again
        steady = copy_of(model)
        if not training.kept_original:
            (steady.network if isinstance(steady, Model) else steady).load_state_dict(run.stepper.weights())
    if run.devices.rank == 0:
        if out is not None:
            save(steady, out, force=force)
        if resumed_from and not checkpoint:
            resumed_from.unlink(missing_ok=True)
        if on_finish:
            on_finish(training)
        if report is not None:
            _report(Path(report), run, training, force, on_progress)
    return steady


def _report(path: Path, run: TrainingRun, training: Training, force: bool, on_progress: OnProgress) -> None:
    shown = run.data.clip or Material([], [Photo(path, frame.copy) for frame in run.probed.judges[0].frames])
    measured = training.clip or measurement_of(survey(run.runners, shown, on_progress), on_progress)
    preview = preview_of(run.runners, shown, on_progress)
    check_report(path, force=force)  # the name may have been taken since the run began
    write_report(path, run.probed.original.model.title, preview, measured, training)
