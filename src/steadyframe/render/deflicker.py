"""Steady a clip that was processed frame by frame, or one that flickers by itself."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, overload

from steadyframe.errors import SteadyframeError, memory_advice, option, require
from steadyframe.filter.strength import DEFAULT_SMOOTH, check_smooth
from steadyframe.kinds.detect import check_kind
from steadyframe.media.arrays import ArrayClip
from steadyframe.media.clip import PIPE, Time
from steadyframe.progress import OnProgress, ignore
from steadyframe.render.job import Job, RenderOptions
from steadyframe.render.pair import Pair, check_clips, is_path
from steadyframe.render.processed import Processed
from steadyframe.render.render import Rendered, render, render_in_memory
from steadyframe.render.review import review
from steadyframe.render.stages import FromClip, Smoothed
from steadyframe.render.views import AsProcessed
from steadyframe.report.html import check_report
from steadyframe.storage import PathLike

Frames = TypeVar("Frames")


@overload
def deflicker(source: object, processed: object, output: PathLike, **options: Any) -> Rendered: ...
@overload
def deflicker(source: object, processed: Frames, *, kind: str | None = ..., **options: Any) -> Frames: ...
def deflicker(  # type: ignore[misc]
    source: Any,
    processed: Any,
    output: PathLike | None = None,
    *,
    kind: str | None = None,
    smooth: float = DEFAULT_SMOOTH,
    key: int | Sequence[int] = (),
    compare: bool = False,
    report: PathLike | None = None,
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
) -> Any:
    """Take the flicker out of `processed`. `source` is the clip that it was made from, or None if it has none.

    Each is a path or frames in memory. This writes `output`, with the timing and sound of `source` unless only
    `processed` has them. Given processed frames in memory and no `output`, it returns frames of the same type.

    `smooth` runs from 0 (no change) to 1. The look of each `key` frame, counted from 0, holds through its shot.
    `compare` puts `processed` on the left of the result. The options that shape the output are as for `run`.
    """
    check_smooth(smooth)
    check_kind(kind)
    keys = sorted(set(key)) if isinstance(key, Iterable) else [key]
    require(smooth > 0 or not keys, "smooth", smooth, f"above 0 for {option('key')} to act")
    if processed is None or (output is None and is_path(processed)):
        raise SteadyframeError(
            "Give a source and a processed clip, as paths with an output to write, or as frames in memory. With no "
            "source, pass None in its place."
        )
    options = RenderOptions(
        output=output,
        kind=kind,
        compare=compare,
        start=start,
        end=end,
        height=height,
        codec=codec,
        quality=quality,
        workers=workers,
        scheduler=scheduler,
        force=force,
    )
    options.check(paths := check_clips([source, processed], fps))
    if report is not None:
        require(output is not None, "report", str(report), "left out with no output to write")
        check_report(Path(report), force=force)
    if (keys and PIPE in paths) or (report is not None and PIPE in (*paths, options.path)):
        asked = option("key" if keys and PIPE in paths else "report")
        raise SteadyframeError(f"{asked} reads the clips twice, and a pipe can be read only once. Use files.")

    with memory_advice("Use fewer workers, or scale the clips down first."):
        pair = Pair.open(source, processed, fps, may_be_linear=kind == "light")
        assert pair.processed is not None
        form, found = Processed.probe(pair.processed, pair.source, kind)
        unfiltered = FromClip(pair, form, found, compare)
        view = AsProcessed(form, pair.info, options.to_folder)
        if output is None:
            _check_frame_for_frame(pair)
        job = Job.of("deflicker", Smoothed(unfiltered, smooth, keys), view, options)
        if output is None:
            assert isinstance(pair.processed, ArrayClip)
            frames = (form.with_its_channels(frame.output) for frame in render_in_memory(job, on_progress))
            return pair.processed.like_these(frames, len(job.span.frames), raw=found.counts_in_codes)
        rendered = render(job, on_progress)
        if report is None:
            return rendered
        return replace(rendered, report=str(review(job, unfiltered, Path(report), on_progress)))


def _check_frame_for_frame(pair: Pair) -> None:
    """The caller gets a frame back for each that they gave."""
    lengths = [clip.info.frames for clip in pair.clips]
    if pair.is_piped or lengths[0] < lengths[-1] or (lengths[0] > lengths[-1] and isinstance(pair.source, ArrayClip)):
        raise SteadyframeError(
            f"The source has {lengths[0]} frames and the processed clip {lengths[-1]}. "
            "Give a source that matches frame for frame."
        )
