"""Steady a clip that was processed frame by frame, or one that flickers by itself."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, overload

from steadyframe.errors import SteadyframeError, memory_advice, option, require
from steadyframe.filter.strength import DEFAULT_SMOOTH, check_smooth
from steadyframe.kinds.picture import Picture
from steadyframe.media.arrays import ArrayClip
from steadyframe.media.clip import PIPE, Time
from steadyframe.progress import OnProgress, ignore
from steadyframe.render.batch import NAME, is_batch, named, render_each
from steadyframe.render.job import Job, RenderOptions
from steadyframe.render.paintings import read_keys
from steadyframe.render.pair import Pair, check_clips, is_path
from steadyframe.render.processed import Processed
from steadyframe.render.render import render, render_in_memory
from steadyframe.render.review import review
from steadyframe.render.stages import FromClip, Shrunk, Smoothed
from steadyframe.render.views import AsProcessed, Cutout, scaled_width
from steadyframe.report.html import check_report
from steadyframe.storage import PathLike

Frames = TypeVar("Frames")


@overload
def deflicker(source: object, processed: object, output: PathLike, **options: Any) -> Any: ...
@overload
def deflicker(source: object, processed: Frames, *, kind: str | None = ..., **options: Any) -> Frames: ...
def deflicker(  # type: ignore[misc]
    source: Any,
    processed: Any,
    output: PathLike | None = None,
    *,
    kind: str | None = None,
    smooth: float = DEFAULT_SMOOTH,
    key: int | Sequence[int] | Mapping[int, Any] = (),
    texture: bool = False,
    compare: bool = False,
    cutout: bool = False,
    report: PathLike | None = None,
    depth_range: str | tuple[float, float] | None = None,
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
    With "{name}" in `output`, `processed` may be a list of clips, and each is a job of its own. Its name then also
    fills any "{name}" in `source` and `report`.

    `smooth` runs from 0 (no change) to 1. The look of each `key` frame, counted from 0, holds through its shot. A
    mapping gives each key an image that was painted for it, as a path or an array, or None for the frame as it is.
    `texture` steadies fine texture with no source too, as in generated video. It would also calm grain and rain.
    `compare` puts `processed` on the left of the result. With a smaller `height`, the work is done at that size. The
    other options are as for `run`.
    """
    check_smooth(smooth)
    keys = read_keys(key)
    adds_colour = any(painting and painting.has_colour for painting in keys.values())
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
        cutout=cutout,
        depth_range=depth_range,
        start=start,
        end=end,
        height=height,
        codec=codec,
        quality=quality,
        workers=workers,
        scheduler=scheduler,
        force=force,
    )
    require(source is not None or not cutout, "cutout", cutout, "left out with no source to cut from")
    require(output is not None or report is None, "report", str(report), "left out with no output to write")

    def deflicker_one(source: Any, clip: Any, report: Any, options: RenderOptions, on_progress: OnProgress) -> Any:
        options.check(paths := check_clips([source, clip], fps))
        if report is not None:
            check_report(Path(report), force=force)
        if (keys and PIPE in paths) or (report is not None and PIPE in (*paths, options.path)):
            asked = option("key" if keys and PIPE in paths else "report")
            raise SteadyframeError(f"{asked} reads the clips twice, and a pipe can be read only once. Use files.")
        with memory_advice(f"Use fewer workers, or a smaller {option('height')}."):
            unfiltered = from_clip(Pair.open(source, clip, fps, may_be_linear=kind == "light"), options, adds_colour)
            if not smooth and unfiltered.processed.colour_map:  # reading it as depth would round its colours
                form = replace(unfiltered.processed, colour_map=None, panels=None)
                unfiltered = replace(unfiltered, processed=form, kind=Picture())
            keeps_source = cutout or bool(unfiltered.processed.panels)
            job = _job(unfiltered, Smoothed(unfiltered, smooth, keys, keeps_source, texture=texture), options)
            if output is None:
                return _in_memory(job, unfiltered, on_progress)
            rendered = render(job, on_progress)
            if report is None:
                return rendered
            return replace(rendered, report=str(review(job, unfiltered, Path(report), on_progress)))

    if not is_batch(processed, output):
        return deflicker_one(source, processed, report, options, on_progress)
    require(report is None or NAME in str(report), "report", str(report), f"a name with {NAME} in it, as the output is")
    return render_each(
        processed,
        options,
        lambda clip, *rest: deflicker_one(named(source, clip), clip, named(report, clip), *rest),
        on_progress,
        also_read=source if is_path(source) else None,
    )


def from_clip(pair: Pair, options: RenderOptions, adds_colour: bool) -> FromClip:
    assert pair.processed is not None
    if options.cutout and pair.source is None:
        raise SteadyframeError(
            f"{pair.info.path} is its own source. {option('cutout', True)} needs a source and a matte."
        )
    if options.output is None:
        _check_frame_for_frame(pair)
    name = "matte" if options.cutout else options.kind
    form, kind = Processed.probe(pair.processed, pair.source, name)
    if adds_colour and name is None and kind.name in ("depth", "matte") and not form.colour_map:  # a grey film
        form, kind = Processed.probe(pair.processed, pair.source, "picture")
    if adds_colour and isinstance(kind, Picture) and kind.channels == 1:
        form, kind = replace(form, channels=3), replace(kind, channels=3)
    if options.height is None or options.height >= pair.info.height or form.panels:
        return FromClip(pair, form, kind, options.compare)
    panels, height = 1 + options.compare, int(options.height)
    width = scaled_width(panels * pair.info.width, pair.info.height, height) // panels
    return Shrunk(pair, form, kind, options.compare, (width, height))


def _job(unfiltered: FromClip, steady: Smoothed, options: RenderOptions) -> Job:
    pair = unfiltered.pair
    if options.cutout:
        return Job.of("deflicker", steady, Cutout(pair.timed(pair.clips[0].info), options.to_folder), options)
    return Job.of("deflicker", steady, AsProcessed(unfiltered.processed, pair.info, options.to_folder), options)


def _in_memory(job: Job, unfiltered: FromClip, on_progress: OnProgress) -> Any:
    clip, form = unfiltered.pair.processed, unfiltered.processed
    assert isinstance(clip, ArrayClip)
    frames = (
        form.written(one.source, one.output, unfiltered.kind).pixels for one in render_in_memory(job, on_progress)
    )
    return clip.like_these(frames, len(job.span.frames))


def _check_frame_for_frame(pair: Pair) -> None:
    """The caller gets a frame back for each that they gave."""
    lengths = [clip.info.frames for clip in pair.clips]
    if pair.is_piped or lengths[0] < lengths[-1] or (lengths[0] > lengths[-1] and isinstance(pair.source, ArrayClip)):
        raise SteadyframeError(
            f"The source has {lengths[0]} frames and the processed clip {lengths[-1]}. "
            "Give a source that matches frame for frame."
        )
