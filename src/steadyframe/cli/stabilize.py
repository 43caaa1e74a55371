from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from steadyframe.cli import options, terminal
from steadyframe.image.motion import Motion

if TYPE_CHECKING:
    from steadyframe.metrics.measurement import Measurement
    from steadyframe.training.result import Training


@dataclass(frozen=True)
class _Stabilized:
    path: Path
    training: "Training"
    clip: "Measurement | None"

    def __str__(self) -> str:
        return f"{self.training}\n\nWrote {self.path}."


def stabilize(
    model: options.ModelName,
    images: options.Images,
    out: Annotated[Path, Option("--out", "-o", help="The new weights, in the kind of file that the old ones came in.")],
    minutes: Annotated[
        float | None, Option(help="The whole wait, with setting up and checking. By default 10.")
    ] = None,
    steps: Annotated[
        int | None, Option(help="Train for this many steps instead. On a CPU, that repeats exactly.")
    ] = None,
    keep_detail: Annotated[
        float | None, Option(help="The share of detail, or of agreement, to keep. By default 0.8.")
    ] = None,
    keep_style: Annotated[
        bool | None, Option(help="Hold an invented pattern's shapes more firmly than by default, or not at all.")
    ] = None,
    clip: Annotated[Path | None, Option(help="Judge before and after on this clip too.")] = None,
    report: options.Report = None,
    dry_run: options.DryRun = False,
    weights: options.Weights = None,
    range_: options.Range = "0..1",
    output_range: options.OutputRange = None,
    bgr: options.Bgr = False,
    output: options.OutputKey = None,
    normalize: options.Normalize = None,
    kind: options.Kind = None,
    targets: options.Targets = None,
    degrade: options.Degrade = None,
    alpha: Annotated[float | None, Option(help="A fixed strength, 0 to 1. Overrides --keep-detail.")] = None,
    preset: Annotated[str, Option(help="default, or paper for the paper's loss exactly.")] = "default",
    regularizer: Annotated[
        str, Option(help="transform-invariance, sparse-jacobian, stability, or augmentation (the control).")
    ] = "transform-invariance",
    shift_px: Annotated[
        float, Option(help="The synthetic motion's largest shift. Maps and mattes get 6 by default.")
    ] = 2.0,
    rotation_deg: Annotated[float, Option(help="Its largest turn.")] = 1.0,
    zoom: Annotated[float, Option(help="Its largest change of scale.")] = 0.03,
    shear_deg: Annotated[float, Option(help="Its largest shear.")] = 1.0,
    noise_sigma: Annotated[tuple[float, float] | None, Option(metavar="LOW HIGH", help="The noise's range.")] = None,
    crop_px: options.CropPx = None,
    batch: options.Batch = None,
    learning_rate: Annotated[
        float | None, Option(help="As a share of each filter's size. By default found by trial.")
    ] = None,
    precision: Annotated[str, Option(help="auto, float32 or bfloat16.")] = "auto",
    seed: Annotated[int, Option(help="For the crops and the motions.")] = 0,
    device: options.Device = None,
    devices: Annotated[int, Option(help="How many GPUs, or CPU processes, to train on.")] = 1,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Train the flicker out of a model, from stills. The same command resumes a broken run."""
    results: list[object] = []
    with terminal.working(terminal.on(device), resumable=True) as on_progress:
        from steadyframe.models.spec import ModelSpec
        from steadyframe.training.settings import Settings

        motion = Motion(shift_px=shift_px, rotation_deg=rotation_deg, zoom=zoom, shear_deg=shear_deg)
        settings = Settings(
            kind=kind,
            preset=preset,
            regularizer=regularizer,
            alpha=alpha,
            keep_detail=keep_detail,
            keep_style=keep_style,
            motion=motion if any(vars(motion).values()) else None,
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
        given = ModelSpec(model, weights, range_, output_range, bgr, output, normalize)
        options.check_places(device, *images, targets, clip)
        from steadyframe.models.formats.factory import import_callable
        from steadyframe.training.stabilize import stabilize

        returned = stabilize(
            given.load(on_progress),
            images,
            **vars(settings),
            targets=targets,
            degrade=import_callable(degrade) if degrade else None,
            clip=clip,
            device=device,
            out=out,
            report=report,
            force=force,
            dry_run=dry_run,
            on_start=lambda plan: terminal.say(str(plan)),
            on_progress=on_progress,
            on_finish=lambda training: results.append(_Stabilized(out, training, training.clip)),
        )
    for result in [returned] if dry_run else results:  # of several devices, only the first has a result
        terminal.show(result, json)
