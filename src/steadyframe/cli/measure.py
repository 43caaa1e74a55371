from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from steadyframe.cli import options, terminal


def measure(
    model: options.ModelSpec,
    sources: Annotated[list[Path], Argument(metavar="CLIP_OR_IMAGES...", help="Videos, folders of frames, or stills.")],
    baseline: Annotated[Path | None, Option(help="The old weights or model file, for the net reduction.")] = None,
    reference: Annotated[Path | None, Option(help="The clip's true output, for smoothness and PSNR.")] = None,
    frames: Annotated[int, Option(help="How many frames of each clip to measure.")] = 60,
    report: options.Report = None,
    weights: options.Weights = None,
    range_: options.Range = "0..1",
    output_range: options.OutputRange = None,
    bgr: options.Bgr = False,
    output: options.OutputKey = None,
    device: options.Device = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Say how much a model flickers, alone or against its old self."""
    with terminal.working() as on_progress:
        from steadyframe.metrics.measure import measure
        from steadyframe.metrics.preview import make_preview
        from steadyframe.report.model_page import check_report, write_report

        given = options.ModelOptions(model, weights, range_, output_range, bgr, output)
        new, old = given.load(), given.load_other(baseline) if baseline else None
        if report:
            check_report(report, force=force)
        result = measure(
            new, sources, baseline=old, reference=reference, frames=frames, device=device, on_progress=on_progress
        )
        if report:
            preview = make_preview(
                {"Before": old, "After": new} if old else {"Output": new}, sources, device, on_progress
            )
            write_report(report, given.title, preview, result)
    terminal.show(result, json)
