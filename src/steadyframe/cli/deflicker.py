from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from steadyframe.cli import options, terminal
from steadyframe.filter.strength import DEFAULT_SMOOTH


def deflicker(
    source: Annotated[Path, Argument(help="The clip that went into the model.")],
    processed: Annotated[Path, Argument(help="The clip that came out, frame for frame.")],
    out: options.ClipOut,
    smooth: Annotated[float, Option(metavar="0..1", help="How strongly to filter.")] = DEFAULT_SMOOTH,
    kind: options.Kind = None,
    start: options.Start = None,
    end: options.End = None,
    height: options.Height = None,
    codec: options.Codec = None,
    quality: options.Quality = None,
    fps: options.Fps = None,
    device: Annotated[str | None, Option(help="Taken as by every command, but the filter runs on the CPU.")] = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Steady any frame-by-frame result along its source's motion. Needs no model."""
    with terminal.working(resumable=str(out) != "-") as on_progress:
        from steadyframe.render.deflicker import deflicker

        result = deflicker(
            source,
            processed,
            out,
            kind=kind,
            smooth=smooth,
            start=start,
            end=end,
            height=height,
            codec=codec,
            quality=quality,
            fps=fps,
            workers=workers,
            scheduler=scheduler,
            force=force,
            on_progress=on_progress,
        )
    terminal.show(result, json, piped=str(out) == "-")
