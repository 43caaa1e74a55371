"""The report on a finished `deflicker`. The result is read back from the output, as a viewer would get it."""

import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from steadyframe.filter.motion import Scene
from steadyframe.image.flow import guide_of
from steadyframe.image.pixels import Pixels, as_rgb, resized, shrunk
from steadyframe.kinds.kind import Layers
from steadyframe.kinds.light import Light
from steadyframe.kinds.picture import Picture
from steadyframe.media.clip import Clip, ClipFrame
from steadyframe.media.images.folder import FrameFolder
from steadyframe.media.inputs import open_clip
from steadyframe.metrics.warping import drift
from steadyframe.progress import OnProgress, Progress
from steadyframe.render.job import Job
from steadyframe.render.stages import FromClip
from steadyframe.report.page import write_report
from steadyframe.report.preview import flattened, make_preview
from steadyframe.storage import free_name

_MOST_FRAMES = 90
_SHOWN_PIXELS = 480 * 270
_MEASURED_PIXELS = 40_000
_GAPS = (1, 10, 25)


def review(job: Job, unfiltered: FromClip, path: Path, on_progress: OnProgress) -> Path:
    """Returns where the report went: beside `path`, if that was taken during the render."""
    pair, kind = unfiltered.pair, unfiltered.kind
    skipped = max(0, (len(job.span.frames) - _MOST_FRAMES) // 2)
    shown = job.span.frames[skipped : skipped + _MOST_FRAMES]
    has_source = bool(pair.source or unfiltered.processed.panels)
    clips: dict[str, list[Pixels]] = {name: [] for name in ["Source"] * has_source + ["Before", "After"]}
    with closing(unfiltered.frames(shown)) as frames:
        for done, (frame, after) in enumerate(zip(frames, _results(job, unfiltered, skipped), strict=False)):
            on_progress(Progress.of_frames("Reporting", done, len(shown)))
            pictures = [shrunk(flattened(kind.shown(frame.output)), _SHOWN_PIXELS), after]
            size = pictures[0].shape[1::-1]
            if frame.source:
                pictures.insert(0, (Light() if pair.linear_source else Picture()).shown(frame.source.pixels).pixels)
            for clip, picture in zip(clips.values(), pictures, strict=True):
                clip.append(resized(as_rgb(picture), size))

    followed = clips["Source"] if has_source else [Scene.without_source(frame).guide for frame in clips["Before"]]
    drifts = drift([guide_of(frame, _MEASURED_PIXELS) for frame in followed], list(clips.values()), _GAPS)
    panels = zip(followed, zip(*clips.values(), strict=True), strict=True)
    where = f"frames {shown[0]} to {shown[-1]}"
    preview = make_preview(Picture(), list(clips), panels, source=where, fps=float(pair.info.rate))
    path = free_name(path) if os.path.lexists(path) and not job.options.force else path
    write_report(path, str(pair.info.path), preview, drift=drifts)
    return path


def _results(job: Job, unfiltered: FromClip, skipped: int) -> Iterator[Pixels]:
    """As pictures. A folder may hold other frames beside this render's."""
    path, kind = job.options.path, unfiltered.kind
    files = [path / job.file_of(index) for index in job.span.frames] if job.options.to_folder else []
    output: Clip = FrameFolder(path, files) if files else open_clip(path)
    # A folder, and a video in the processed clip's own form, hold outputs. Any other video shows them.
    form = replace(unfiltered.processed, info=output.info)
    holds_outputs = (bool(files) or bool(form.panels or form.colour_map)) and not job.options.cutout
    with closing(output.frames(skipped)) as frames:
        for frame in map(_right_half, frames) if job.options.compare else frames:
            shown = kind.shown(form.read(form.split(None, frame)[1], kind)) if holds_outputs else None
            yield flattened(shown or Layers(frame.pixels, frame.alpha))


def _right_half(frame: ClipFrame) -> ClipFrame:
    half = (slice(None), slice(frame.pixels.shape[1] // 2, None))
    alpha, labels = (None if layer is None else layer[half] for layer in (frame.alpha, frame.labels))
    return replace(frame, pixels=frame.pixels[half], alpha=alpha, labels=labels)
