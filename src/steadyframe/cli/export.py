from pathlib import Path
from typing import Annotated

from typer import Option

from steadyframe.cli import options, terminal


def export(
    model: options.ModelName,
    out: Annotated[Path, Option("--out", "-o", help="A .onnx, .pt2 or .safetensors file.")],
    weights: options.Weights = None,
    range_: options.Range = "0..1",
    output_range: options.OutputRange = None,
    bgr: options.Bgr = False,
    output: options.OutputKey = None,
    normalize: options.Normalize = None,
    device: Annotated[str | None, Option(help="Taken as by every command, but exports are made on the CPU.")] = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Export a model for any height and width, and check the file against it."""
    with terminal.working() as on_progress:
        from steadyframe.models.export import export
        from steadyframe.models.spec import ModelSpec

        given = ModelSpec(model, weights, range_, output_range, bgr, output, normalize)
        result = export(given.load(on_progress), out, force=force)
    terminal.show(result, json)
