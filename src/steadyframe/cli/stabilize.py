from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from steadyframe.cli import options, terminal

if TYPE_CHECKING:
    from steadyframe.metrics.measurement import Measurement
    from steadyframe.training.record import Training


@dataclass(frozen=True)
class _Stabilized:
    path: Path
    training: "Training"
    clip: "Measurement | None"

    def __str__(self) -> str:
        return "\n\n".join(map(str, filter(None, [self.training, self.clip, f"Wrote {self.path}."])))


def stabilize(
    model: options.ModelSpec,
    images: options.Images,
    out: Annotated[Path, Option("--out", "-o", help="The new weights, in the kind of file that the old ones came in.")],
    minutes: Annotated[float | None, Option(help="Train for this long. By default 10.")] = None,
    steps: Annotated[int | None, Option(help="Train for this many steps instead, repeatably.")] = None,
    keep_detail: Annotated[float | None, Option(help="The share of detail to keep. By default 0.8.")] = None,
    keep_style: Annotated[
        bool | None, Option(help="Hold an invented pattern's shapes more firmly than by default, or not at all.")
    ] = None,
    clip: Annotated[Path | None, Option(help="Also measure before and after on this clip.")] = None,
    report: options.Report = None,
    dry_run: options.DryRun = False,
    weights: options.Weights = None,
    range_: options.Range = "0..1",
    output_range: options.OutputRange = None,
    bgr: options.Bgr = False,
    output: options.OutputKey = None,
    targets: options.Targets = None,
    degrade: options.Degrade = None,
    alpha: Annotated[float | None, Option(help="A fixed strength, 0 to 1. Overrides --keep-detail.")] = None,
    preset: Annotated[str, Option(help="default, or paper for the paper's loss exactly.")] = "default",
    regularizer: Annotated[
        str, Option(help="transform-invariance, sparse-jacobian, stability, or augmentation (the control).")
    ] = "transform-invariance",
    shift_px: Annotated[float, Option(help="The made-up motion's largest shift.")] = 2.0,
    rotation_deg: Annotated[float, Option(help="Its largest turn.")] = 1.0,
    zoom: Annotated[float, Option(help="Its largest change of scale.")] = 0.03,
    shear_deg: Annotated[float, Option(help="Its largest shear.")] = 1.0,
    noise_sigma: Annotated[tuple[float, float] | None, Option(metavar="LOW HIGH", help="The noise's range.")] = None,
    crop_px: options.CropPx = 96,
    batch: options.Batch = 4,
    learning_rate: Annotated[
        float | None, Option(help="As a share of each layer's size. By default 0.01 or less.")
    ] = None,
    precision: Annotated[str, Option(help="auto, float32 or bfloat16.")] = "auto",
    seed: Annotated[int, Option(help="For the crops and the motions.")] = 0,
    device: options.Device = None,
    devices: Annotated[int, Option(help="How many GPUs, or CPU processes, to train on.")] = 1,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Train the flicker out of a model, from stills. The same command resumes a broken run."""
    with terminal.working(resumable=True) as on_progress:
        from steadyframe.image.affine import Motion
        from steadyframe.media.sources import clips_and_stills
        from steadyframe.metrics.measure import measure
        from steadyframe.metrics.preview import make_preview
        from steadyframe.models.formats.factory import import_callable
        from steadyframe.models.loading import check_saveable, save
        from steadyframe.report.model_page import check_report, write_report
        from steadyframe.training.job import Job
        from steadyframe.training.settings import Settings

        moves = any([shift_px, rotation_deg, zoom, shear_deg])
        settings = Settings(
            preset=preset,
            regularizer=regularizer,
            alpha=alpha,
            keep_detail=keep_detail,
            keep_style=keep_style,
            motion=Motion(shift_px=shift_px, rotation_deg=rotation_deg, zoom=zoom, shear_deg=shear_deg)
            if moves
            else None,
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
        given = options.ModelOptions(model, weights, range_, output_range, bgr, output)
        before = given.load()
        check_saveable(before, out, force=force)
        if report:
            check_report(report, force=force)
        if clip:
            clips_and_stills(clip)
        checkpoint = out.with_name(f"{out.name}.checkpoint")
        function = import_callable(degrade) if degrade else None
        job = Job(before, images, settings, targets=targets, degrade=function, device=device, checkpoint=checkpoint)
        result: object
        if dry_run:
            result = job.plan()
        else:
            terminal.say(job.opening())
            after, training = job.train(on_progress)
            if not job.fabric.is_global_zero:
                return
            save(after, out, force=force)
            checkpoint.unlink(missing_ok=True)

            shown = [clip] if clip else [example.path for example in job.examples.held_out]
            measured = None
            if clip or report:
                measured = measure(after, shown, baseline=before, device=device, on_progress=on_progress)
            if report and measured:
                preview = make_preview({"Before": before, "After": after}, shown, device, on_progress)
                write_report(report, given.title, preview, measured, training)
            result = _Stabilized(out, training, measured if clip else None)
    terminal.show(result, json)
