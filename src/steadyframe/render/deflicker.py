"""Steady a clip that was processed frame by frame, or one that flickers by itself."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, overload

from steadyframe.errors import SteadyframeError, memory_advice, option, require
from steadyframe.filter.in_memory import deflicker_frames
from steadyframe.filter.strength import DEFAULT_SMOOTH, check_smooth
from steadyframe.kinds.detect import check_kind
from steadyframe.media.clip import PIPE
from steadyframe.media.times import Time
from steadyframe.progress import OnProgress, ignore
from steadyframe.render.delivery import Delivery
from steadyframe.render.job import Job
from steadyframe.render.pairing import Pair, is_same_clip
from steadyframe.render.processed import Processed
from steadyframe.render.rendering import Rendered, render
from steadyframe.render.reviewing import review
from steadyframe.render.smoothing import warm_up_for
from steadyframe.render.steadying import Steadying
from steadyframe.report.html import check_report
from steadyframe.storage import PathLike

Frames = TypeVar("Frames")


@overload
def deflicker(source: PathLike | None, processed: PathLike, output: PathLike, **options: Any) -> Rendered: ...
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

    Given paths, this writes `output`, with the timing and sound of `source` unless only `processed` has them. Given
    frames in memory and no `output`, it returns frames of the same type.

    `smooth` runs from 0 (no change) to 1. The look of each `key` frame, counted from 0, holds through its shot.
    `compare` puts `processed` on the left of the result. The options that shape the output are as for `run`.
    """
    check_smooth(smooth)
    check_kind(kind)
    keys = sorted(set(key)) if isinstance(key, Iterable) else [key]
    require(smooth > 0 or not keys, "smooth", smooth, f"above 0 for {option('key')} to act")
    shaping = {"start": start, "end": end, "height": height, "codec": codec, "quality": quality}
    shaping |= {"workers": workers, "scheduler": scheduler}
    are_paths = {isinstance(clip, str | os.PathLike) for clip in (source, processed) if clip is not None}
    if processed is None or are_paths != {output is not None}:
        raise SteadyframeError(
            "Give the clips as paths, with an output to write, or as frames in memory, with no output. With no source, "
            "pass None in its place."
        )
    if output is None:
        for name, value in (shaping | {"compare": compare or None, "report": report, "fps": fps}).items():
            require(value is None, name, value, "left out for frames in memory")
        return deflicker_frames(source, processed, kind=kind, smooth=smooth, keys=keys)

    delivery = Delivery(output=Path(output), force=force, **shaping)  # type: ignore[arg-type]
    clips = [Path(clip) for clip in (source, processed) if clip is not None]
    delivery.check(*clips)
    if report is not None:
        check_report(Path(report), force=force)
    if (keys and PIPE in clips) or (report is not None and PIPE in (*clips, delivery.output)):
        asked = option("key" if keys and PIPE in clips else "report")
        raise SteadyframeError(f"{asked} reads the clips twice, and a pipe can be read only once. Use files.")
    with memory_advice("Use fewer workers, or scale the clips down first."):
        pair = Pair.open(None if len(clips) == 1 or is_same_clip(*clips) else clips[0], clips[-1], fps)
        made = Processed.probe(pair.processed, pair.source, kind, to_folder=delivery.to_folder)
        steadying = Steadying(pair, made, smooth, compare).with_keys(keys, on_progress)
        rendered = render(job := _job(steadying, keys), delivery, "Filtering", on_progress)
        if report is None:
            return rendered
        return replace(rendered, report=str(review(steadying, job, delivery, Path(report), on_progress)))


def _job(steadying: Steadying, keys: list[int]) -> Job:
    pair, info = steadying.pair, steadying.made.info(steadying.pair.info)
    return Job(
        frames=steadying,
        length=pair.length,
        info=replace(info, width=2 * info.width) if steadying.compare else info,
        kind=steadying.made.kind,
        clock=pair.clock,
        clips=pair.clips,
        settings={"command": "deflicker", "smooth": steadying.smooth, "key": keys, "compare": steadying.compare},
        warm_up=warm_up_for(steadying.smooth),
    )
