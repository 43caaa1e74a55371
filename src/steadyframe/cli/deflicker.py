import re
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
            help="The clip that went into the model, and the one that came out. Or one clip that flickers by itself. "
            "With {name} in -o, any number of processed clips.",
        ),
    ],
    out: options.ClipOut,
    source: Annotated[
        Path | None, Option(metavar="PATH", help="The source, in which {name} stands for each processed clip's name.")
    ] = None,
    smooth: Annotated[float, Option(metavar="0..1", help="How strongly to filter.")] = DEFAULT_SMOOTH,
    kind: options.Kind = None,
    key: Annotated[
        list[str] | None,
        Option(
            metavar="FRAME[=IMAGE]",
            help="Hold this frame's look, or that of an image painted for it, through its shot. Counts from 0, and "
            "may be repeated.",
        ),
    ] = None,
    texture: Annotated[
        bool,
        Option("--texture", help="With one clip, steady fine texture too, as in generated video. It also calms grain."),
    ] = False,
    compare: Annotated[bool, Option("--compare", help="Put the unfiltered clip on the left of the result.")] = False,
    cutout: options.Cutout = False,
    report: options.Report = None,
    depth_range: options.DepthRange = None,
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
        if "{name}" not in out and source is None:
            allowed = "one or two. Name the output with -o, and for several clips put {name} in it"
            require(len(clips) <= 2, "The number of clips", len(clips), allowed)
            source, clips = clips[0] if len(clips) == 2 else None, clips[-1:]
        from steadyframe.render.deflicker import deflicker

        result = deflicker(
            source,
            clips if len(clips) > 1 else clips[0],
            out,
            kind=kind,
            smooth=smooth,
            key=_keys(key or []),
            texture=texture,
            compare=compare,
            cutout=cutout,
            report=report,
            depth_range=depth_range,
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


def _keys(words: list[str]) -> dict[int, Path | None]:
    keys: dict[int, Path | None] = {}
    for word in words:
        require(
            bool(re.fullmatch(r"-?\d+(=.+)?", word)), "key", word, "a frame's number, or one with an image: 12=a.png"
        )
        frame, _, name = word.partition("=")
        image = Path(name).expanduser() if name else None  # a shell leaves ~ alone after 12=
        require(keys.setdefault(int(frame), image) == image, "key", word, "given once for each frame")
    return keys
