from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from steadyframe.cli import options, terminal
from steadyframe.errors import require
from steadyframe.filter.strength import DEFAULT_SMOOTH


def deflicker(
    clips: Annotated[
        list[Path],
        Argument(
            metavar="[SOURCE] PROCESSED",
            help="The clip that went into the model, and the one that came out. Or one clip that flickers by itself.",
        ),
    ],
    out: options.ClipOut,
    smooth: Annotated[float, Option(metavar="0..1", help="How strongly to filter.")] = DEFAULT_SMOOTH,
    kind: options.Kind = None,
    key: Annotated[
        list[int] | None,
        Option(metavar="FRAME", help="Hold this frame's look through its shot. Counts from 0, and may be repeated."),
    ] = None,
    compare: Annotated[bool, Option("--compare", help="Put the unfiltered clip on the left of the result.")] = False,
    report: options.Report = None,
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
    """Steady a frame-by-frame result, an old film or a time-lapse. Needs no model."""
    with terminal.working(resumable=out != "-") as on_progress:
        require(len(clips) <= 2, "The number of clips", len(clips), "one or two. Name the output with -o")
        from steadyframe.render.deflicker import deflicker

        result = deflicker(
            clips[0] if len(clips) == 2 else None,
            clips[-1],
            out,
            kind=kind,
            smooth=smooth,
            key=key or (),
            compare=compare,
            report=report,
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
    terminal.show(result, json, piped=out == "-")
