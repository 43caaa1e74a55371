"""Gather what the report of a finished `deflicker` shows. It is read back from the output, as a viewer would get it."""

import os
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from steadyframe.filter.scene import Scene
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
from steadyframe.render.delivery import Delivery
from steadyframe.render.job import Job
from steadyframe.render.steadying import Steadying
from steadyframe.report.clip_page import Excerpt, write_clip_report
from steadyframe.storage import free_name

_MOST_FRAMES = 90
_SHOWN_PIXELS = 480 * 270
_MEASURED_PIXELS = 40_000
_GREY = np.float32(0.5)
_GAPS = (1, 10, 25)


def review(steadying: Steadying, job: Job, delivery: Delivery, path: Path, on_progress: OnProgress) -> Path:
    """Returns where the report went: beside `path`, if that was taken during the render."""
    pair, made = steadying.pair, steadying.made
    rendered = delivery.frames_of(pair.clock, pair.length)
    skipped = max(0, (len(rendered) - _MOST_FRAMES) // 2)
    shown = rendered[skipped : skipped + _MOST_FRAMES]
    clips: dict[str, list[Pixels]] = {name: [] for name in ["Source"] * bool(pair.source) + ["Before", "After"]}
    with (
        closing(pair.frames(shown)) as inputs,
        closing(_results(steadying, _output(job, delivery, rendered), skipped)) as results,
    ):
        for done, ((source, before), after) in enumerate(zip(inputs, results, strict=False)):
            on_progress(Progress("Reporting", done / len(shown), f"frame {done} of {len(shown)}"))
            small = shrunk(_flattened(made.kind.shown(made.read(before))), _SHOWN_PIXELS)
            pictures = [small, _flattened(made.seen(after))]
            if source:
                kind = Light() if pair.clips[0].info.linear else Picture()
                pictures.insert(0, kind.shown(as_rgb(source.pixels)).pixels)
            for frames, picture in zip(clips.values(), pictures, strict=True):
                frames.append(resized(picture, small.shape[1::-1]))

    followed = clips["Source"] if pair.source else [Scene.without_source(frame).guide for frame in clips["Before"]]
    drifts = drift([guide_of(frame, _MEASURED_PIXELS) for frame in followed], list(clips.values()), _GAPS)
    path = free_name(path) if os.path.lexists(path) and not delivery.force else path
    write_clip_report(path, str(pair.processed.info.path), Excerpt(clips, shown, float(pair.info.rate), drifts))
    return path


def _output(job: Job, delivery: Delivery, rendered: range) -> Clip:
    """A folder may hold other frames beside this render's."""
    if delivery.to_folder:
        return FrameFolder(delivery.output, [delivery.output / job.file_of(index) for index in rendered])
    return open_clip(delivery.output)


def _results(steadying: Steadying, output: Clip, skipped: int) -> Generator[ClipFrame, None, None]:
    with closing(output.frames(skipped)) as frames:
        yield from map(_right_half, frames) if steadying.compare else frames


def _right_half(frame: ClipFrame) -> ClipFrame:
    half = np.s_[:, frame.pixels.shape[1] // 2 :]
    alpha, labels = (None if layer is None else layer[half] for layer in (frame.alpha, frame.labels))
    return replace(frame, pixels=frame.pixels[half], alpha=alpha, labels=labels)


def _flattened(layers: Layers) -> Pixels:
    """RGB, on grey where it is see-through."""
    colour = as_rgb(layers.pixels)
    return colour if layers.alpha is None else _GREY + (colour - _GREY) * layers.alpha[..., None]
