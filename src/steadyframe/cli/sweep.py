from pathlib import Path
from typing import Annotated

from typer import Option

from steadyframe.cli import options, terminal
from steadyframe.errors import SteadyframeError


def sweep(
    model: options.ModelName,
    images: options.Images,
    out: options.ResultsOut,
    alphas: Annotated[
        list[str] | None, Option(metavar="A...", help="The strengths. By default 0.5 0.8 0.9 0.95 0.98.")
    ] = None,
    regularizers: Annotated[
        list[str] | None,
        Option(metavar="NAME...", help="transform-invariance (default), sparse-jacobian, stability, stability-noise."),
    ] = None,
    seeds: Annotated[int | None, Option(help="Trainings at each strength. By default 3.")] = None,
    preset: Annotated[str, Option(help="default, or paper for its loss and its 500 trials.")] = "default",
    steps: Annotated[int, Option(help="In each training.")] = 200,
    keep_detail: Annotated[float, Option(help="Recommend only a strength that keeps this share.")] = 0.8,
    keep_style: Annotated[
        bool, Option("--keep-style", help="Also keep the shapes in an invented pattern. Downloads a ResNet-18.")
    ] = False,
    clip: Annotated[Path | None, Option(help="Judge on this clip, not on held-out images.")] = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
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
    crop_px: options.CropPx = None,
    batch: options.Batch = None,
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Train at many strengths, plot steadiness against fidelity, and recommend one."""
    with terminal.working(terminal.on(device, scheduler), resumable=True) as on_progress:
        from steadyframe.models.spec import ModelSpec
        from steadyframe.studies.sweep import sweep

        result = sweep(
            ModelSpec(model, weights, range_, output_range, bgr, output, normalize),
            images,
            out,
            kind=kind,
            alphas=[_number(word) for word in _words(alphas)],
            regularizers=_words(regularizers),
            seeds=seeds,
            preset=preset,
            steps=steps,
            keep_detail=keep_detail,
            keep_style=keep_style,
            crop_px=crop_px,
            batch=batch,
            workers=workers,
            scheduler=scheduler,
            clip=clip,
            targets=targets,
            degrade=degrade,
            device=device,
            dry_run=dry_run,
            on_progress=on_progress,
        )
    terminal.show(result, json)


def _words(lists: list[str] | None) -> list[str]:
    return [word for one in lists or () for word in one.replace(",", " ").split()]


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        raise SteadyframeError(f"--alphas holds {word!r}. Give numbers, as in: --alphas 0.5 0.9") from None
