from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from steadyframe.cli import options, terminal


def run(
    model: options.ModelSpec,
    source: Annotated[Path, Argument(metavar="IN", help="A video or a folder of frames.")],
    out: options.ClipOut,
    smooth: Annotated[
        float, Option(metavar="[0..1]", show_default=False, help="Also filter along the motion; 0.8 if given bare.")
    ] = 0.0,
    compare: Annotated[Path | None, Option(help="Old weights or model file, to show on the left.")] = None,
    cutout: Annotated[bool, Option("--cutout", help="Write the source, with the model's matte as its alpha.")] = False,
    tile: Annotated[int | None, Option(help="Work in tiles of this many pixels a side, to save memory.")] = None,
    codec: options.Codec = None,
    quality: options.Quality = None,
    fps: options.Fps = None,
    weights: options.Weights = None,
    range_: options.Range = "0..1",
    output_range: options.OutputRange = None,
    bgr: options.Bgr = False,
    output: options.OutputKey = None,
    kind: options.Kind = None,
    device: options.Device = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Run a model on a clip, keeping its timing, colour and sound."""
    with terminal.working() as on_progress:
        from steadyframe.render.run import run

        given = options.ModelOptions(model, weights, range_, output_range, bgr, output)
        result = run(
            given.load(),
            source,
            out,
            kind=kind,
            smooth=smooth,
            compare=given.load_other(compare) if compare else None,
            cutout=cutout,
            tile=tile,
            codec=codec,
            quality=quality,
            fps=fps,
            device=device,
            force=force,
            on_progress=on_progress,
        )
    terminal.show(result, json)
