from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from steadyframe.cli import options, terminal


def run(
    model: options.ModelName,
    sources: Annotated[
        list[Path],
        Argument(metavar="IN...", help="A video, a folder of frames, or - for Y4M. Several need {name} in -o."),
    ],
    out: options.ClipOut,
    smooth: Annotated[
        float, Option(metavar="[0..1]", show_default=False, help="Also filter along the motion; 0.8 if given bare.")
    ] = 0.0,
    compare: Annotated[Path | None, Option(help="Old weights or model file, to show on the left.")] = None,
    every: Annotated[
        int, Option(metavar="N", help="Run the model on one frame in N at the least, and carry it along the motion.")
    ] = 1,
    cutout: options.Cutout = False,
    tile: Annotated[int | None, Option(help="Work in tiles of this many pixels a side, to save memory.")] = None,
    depth_range: options.DepthRange = None,
    start: options.Start = None,
    end: options.End = None,
    height: options.Height = None,
    codec: options.Codec = None,
    quality: options.Quality = None,
    fps: options.Fps = None,
    weights: options.Weights = None,
    range_: options.Range = "0..1",
    output_range: options.OutputRange = None,
    bgr: options.Bgr = False,
    output: options.OutputKey = None,
    normalize: options.Normalize = None,
    kind: options.Kind = None,
    device: options.Device = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Run a model on a clip, keeping its timing, colour and sound."""
    with terminal.working(terminal.on(device, scheduler), resumable=out != "-") as on_progress:
        from steadyframe.models.spec import ModelSpec
        from steadyframe.render.run import run

        given = ModelSpec(model, weights, range_, output_range, bgr, output, normalize)
        result = run(
            given,
            sources if len(sources) > 1 else sources[0],
            out,
            kind=kind,
            smooth=smooth,
            compare=given.with_file(compare) if compare else None,
            every=every,
            cutout=cutout,
            tile=tile,
            depth_range=depth_range,
            start=start,
            end=end,
            height=height,
            codec=codec,
            quality=quality,
            fps=fps,
            device=device,
            workers=workers,
            scheduler=scheduler,
            force=force,
            on_progress=on_progress,
        )
    terminal.show(result, json, piped=out == "-")
