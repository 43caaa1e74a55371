from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from steadyframe.cli import options, terminal


def measure(
    model: options.ModelName,
    sources: Annotated[list[Path], Argument(metavar="CLIP_OR_IMAGES...", help="Videos, folders of frames, or stills.")],
    baseline: Annotated[Path | None, Option(help="The old weights or model file, for the net reduction.")] = None,
    reference: Annotated[Path | None, Option(help="The clip's true output, for smoothness and PSNR.")] = None,
    frames: Annotated[int, Option(help="How many frames to measure, from all through each clip.")] = 60,
    report: options.Report = None,
    weights: options.Weights = None,
    range_: options.Range = "0..1",
    output_range: options.OutputRange = None,
    bgr: options.Bgr = False,
    output: options.OutputKey = None,
    normalize: options.Normalize = None,
    kind: options.Kind = None,
    device: options.Device = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Say how much a model flickers, alone or against its old self."""
    with terminal.working(terminal.on(device)) as on_progress:
        from steadyframe.metrics.measurement import check_options
        from steadyframe.models.spec import ModelSpec

        given = ModelSpec(model, weights, range_, output_range, bgr, output, normalize)
        check_options(kind=kind, frames=frames, report=report, force=force)
        options.check_places(device, *sources, reference)
        from steadyframe.metrics.measure import measure

        result = measure(
            given.load(on_progress),
            sources,
            kind=kind,
            baseline=given.with_file(baseline).load(on_progress) if baseline else None,
            reference=reference,
            frames=frames,
            report=report,
            force=force,
            device=device,
            on_progress=on_progress,
        )
    terminal.show(result, json)
