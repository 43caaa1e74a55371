"""Steady a clip that was processed frame by frame, by following its source's motion."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from steadyframe.errors import SteadyframeError
from steadyframe.filter.filter import LOOKAHEAD, smooth
from steadyframe.filter.links import link_frames
from steadyframe.filter.strength import DEFAULT_SMOOTH, check_smooth
from steadyframe.image.pixels import Pixels
from steadyframe.kinds.choosing import check_kind
from steadyframe.kinds.kind import Kind
from steadyframe.kinds.light import Light
from steadyframe.media.clip import ClipInfo
from steadyframe.media.clips import check_clip_output, clip_writer, open_clip
from steadyframe.media.frame import ClipFrame
from steadyframe.progress import OnProgress, ignore
from steadyframe.render.pipeline import ahead
from steadyframe.render.processed import Processed
from steadyframe.render.rendering import Rendered, render
from steadyframe.storage import PathLike

Carried = TypeVar("Carried")


def deflicker(
    source: PathLike,
    processed: PathLike,
    output: PathLike,
    *,
    kind: str | None = None,
    smooth: float = DEFAULT_SMOOTH,
    codec: str | None = None,
    quality: int | None = None,
    fps: float | None = None,
    force: bool = False,
    on_progress: OnProgress = ignore,
) -> Rendered:
    """Write `processed` without its flicker. Timing and sound come from `source`, or from `processed` if only that
    is a video. `smooth` runs from 0 (no change) to 1."""
    check_smooth(smooth)
    check_kind(kind)
    source, processed, output = Path(source), Path(processed), Path(output)
    timed_by_source = source.is_file() or not processed.is_file()
    original = open_clip(source, fps if timed_by_source else None)
    result = open_clip(processed, None if timed_by_source else fps)
    _check_match(original.info, result.info)
    check_clip_output(output, force=force, inputs=[source, processed])
    timing = original.info if timed_by_source else result.info
    info = replace(
        result.info,
        path=timing.path,
        rate=timing.rate,
        time_base=timing.time_base,
        sound=timing.sound,
        pixel_aspect=timing.pixel_aspect,
        colour=(result.info if processed.is_file() else timing).colour,
    )
    made = Processed.probe(result, original, kind, to_folder=not output.suffix)
    info = made.info(info)
    write = clip_writer(output, info, codec, quality)

    def pairs(sources: Iterator[ClipFrame], results: Iterator[ClipFrame]) -> Iterator[tuple[Pixels, Pixels, ClipFrame]]:
        for index, (before, after) in enumerate(itertools.zip_longest(sources, results)):
            if before is None or after is None:
                short, long = (source, processed) if before is None else (processed, source)
                raise SteadyframeError(f"{short} ends after {index} frames, but {long} goes on. Give matching clips.")
            clock = before if timed_by_source else after
            yield before.pixels, made.read(after), replace(after, time_s=clock.time_s, duration_s=clock.duration_s)

    with ahead(original.frames()) as sources, ahead(result.frames()) as results:
        steady = smoothed(pairs(sources, results), made.kind, smooth, linear_source=original.info.linear)
        frames = (made.written(frame, output) for output, frame in steady)
        return render(frames, write, info, made.kind, str(output), "Filtering", on_progress)


def smoothed(
    items: Iterable[tuple[Pixels, Pixels, Carried]], kind: Kind, amount: float, *, linear_source: bool
) -> Iterator[tuple[Pixels, Carried]]:
    """Takes each source, its output and anything else, and gives the steadied output with that."""
    if amount == 0:
        yield from ((output, carried) for _, output, carried in items)
        return
    waiting: deque[tuple[Pixels, Carried]] = deque()

    def inputs() -> Iterator[tuple[Pixels, Pixels]]:
        for source, output, carried in items:
            waiting.append((output, carried))
            yield Light().to_planes(source) if linear_source else source, kind.to_planes(output)

    with ahead(link_frames(inputs(), linear_source=linear_source), depth=LOOKAHEAD) as linked:
        for planes in smooth(linked, amount):
            output, carried = waiting.popleft()
            yield kind.from_planes(planes, output), carried


def _check_match(source: ClipInfo, processed: ClipInfo) -> None:
    if source.frames != processed.frames:
        raise SteadyframeError(
            f"The source {source.path} has {source.frames} frames, but {processed.path} has {processed.frames}. "
            "Give the clip that the result was made from, frame for frame."
        )
    # One scale must fit both sides, to within the rounding of each.
    if abs(processed.width * source.height - processed.height * source.width) > (source.width + source.height) / 2:
        raise SteadyframeError(
            f"The source {source.path} is {source.width}x{source.height}, but {processed.path} is "
            f"{processed.width}x{processed.height}, which is another shape. Crop or scale the source to match."
        )
