"""The report on a filtered clip: before and after, a row of pixels over time, and short and long drift."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from steadyframe.image.pixels import Pixels, to_integers
from steadyframe.report.html import jpeg_url, write_html

_SLICE_HEIGHT = 270


class Excerpt(NamedTuple):
    clips: dict[str, list[Pixels]]
    """RGB of one size, by label. The last two are before and after."""
    frames: range
    fps: float
    drift: dict[int, list[float]]
    """For each gap in frames, each clip's."""


def write_clip_report(path: Path, title: str, excerpt: Excerpt) -> None:
    clips = [np.array([to_integers(frame, 8) for frame in frames], np.uint8) for frames in excerpt.clips.values()]
    count, height, width = clips[0].shape[:3]
    changed = sum(
        np.abs(before - after).mean((1, 2)) for before, after in zip(*list(excerpt.clips.values())[-2:], strict=True)
    )
    edge = height // 8
    row = edge + int(np.argmax(np.asarray(changed)[edge : height - edge]))
    write_html(
        path,
        "clip.html",
        title=title,
        excerpt=excerpt,
        labels=list(excerpt.clips),
        legend=(),
        fps=excerpt.fps,
        width=width,
        height=height,
        frames=[[jpeg_url(frame) for frame in clip] for clip in clips],
        slices=[jpeg_url(clip[:, row].repeat(max(1, _SLICE_HEIGHT // count), 0)) for clip in clips],
        row_share=row / height,
    )
