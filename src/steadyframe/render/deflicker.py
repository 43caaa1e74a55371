"""Steady a clip that was processed frame by frame, by following its source's motion."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from steadyframe.errors import memory_advice
from steadyframe.filter.strength import DEFAULT_SMOOTH, check_smooth
from steadyframe.image.pixels import Pixels
from steadyframe.kinds.choosing import check_kind
from steadyframe.kinds.kind import Kind
from steadyframe.media.frame import ClipFrame
from steadyframe.media.times import Time
from steadyframe.progress import OnProgress, ignore
from steadyframe.render.delivery import Delivery
from steadyframe.render.job import Job
from steadyframe.render.pairing import Pair
from steadyframe.render.processed import Processed
from steadyframe.render.rendering import Rendered, render
from steadyframe.render.smoothing import smoothed, warm_up_for
from steadyframe.storage import PathLike


def deflicker(
    source: PathLike,
    processed: PathLike,
    output: PathLike,
    *,
    kind: str | None = None,
    smooth: float = DEFAULT_SMOOTH,
    start: Time | None = None,
    end: Time | None = None,
    height: int | None = None,
    codec: str | None = None,
    quality: int | None = None,
    fps: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    on_progress: OnProgress = ignore,
) -> Rendered:
    """Write `processed` without its flicker. Timing and sound come from `source`, unless only `processed` has them.

    `smooth` runs from 0 (no change) to 1. The options that shape the output, and resuming, are as for `run`.
    """
    check_smooth(smooth)
    check_kind(kind)
    delivery = Delivery(
        output=Path(output),
        start=start,
        end=end,
        height=height,
        codec=codec,
        quality=quality,
        workers=workers,
        scheduler=scheduler,
        force=force,
    )
    delivery.check(Path(source), Path(processed))
    with memory_advice("Use fewer workers, or scale the clips down first."):
        pair = Pair.open(Path(source), Path(processed), fps)
        made = Processed.probe(pair.processed, pair.source, kind, to_folder=delivery.to_folder)
        job = Job(
            frames=partial(_steadied, pair, made, smooth),
            length=pair.length,
            info=made.info(pair.info),
            kind=made.kind,
            clock=pair.clock,
            clips=pair.clips,
            settings={"command": "deflicker", "smooth": smooth},
            warm_up=warm_up_for(smooth),
        )
        return render(job, delivery, "Filtering", on_progress)


def _steadied(
    pair: Pair, made: Processed, smooth: float, kind: Kind, stretch: range
) -> Generator[ClipFrame, None, None]:
    made = replace(made, kind=kind)

    def read(wider: range) -> Generator[tuple[Pixels, Pixels, ClipFrame], None, None]:
        with closing(pair.frames(wider)) as frames:
            yield from (((before or after).pixels, made.read(after), after) for before, after in frames)

    with closing(smoothed(read, stretch, kind, smooth, linear_source=pair.clips[0].info.linear)) as steady:
        yield from (made.written(frame, output) for output, frame in steady)
