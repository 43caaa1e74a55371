"""A video shows depth as grey, on one scale that has to hold the whole clip. That is known only at the clip's end.

So the scale widens whenever a frame needs it, and a new piece of video begins there. At the end, the pieces on a
narrower scale than the last are encoded again. The model never runs twice.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from steadyframe.errors import option, warn
from steadyframe.kinds.depth import Depth
from steadyframe.media.clip import ClipFrame
from steadyframe.media.video.reader import VideoFile
from steadyframe.render.destinations import ToVideo
from steadyframe.render.work_folder import WorkFolder

_AT_AN_END = 0.01
"""Only holes and sky come this near to black or white, and they stay there on any scale."""


class _Piece(NamedTuple):
    path: Path
    frames: int
    scale: Depth


@dataclass
class ToDepthVideo(ToVideo):
    """It takes the values themselves. Each segment is a folder of pieces, named `FIRST_COUNT_LOW_HIGH.mkv`."""

    _scale: Depth | None = None

    def write_segment(self, draft: Path, first: int, frames: Iterable[ClipFrame]) -> Path:
        draft.mkdir()
        for scale, alike in itertools.groupby(frames, self._scale_for):
            counter = itertools.count()
            piece = self.encoded(
                draft / "piece", (on_scale(one, scale) for one, _ in zip(alike, counter, strict=False))
            )
            piece.rename(draft / f"{first}_{(count := next(counter))}_{scale.low!r}_{scale.high!r}.mkv")
            first += count
        return draft

    def parts(self, work: WorkFolder, drafts: Path) -> list[tuple[Path, int]]:
        pieces = self._pieces(work)
        whole = _holding(pieces)
        return [
            (path if scale == whole else self.encoded(drafts / str(number), _rescaled(path, scale, whole)), count)
            for number, (path, count, scale) in enumerate(pieces)
        ]

    def findings(self, work: WorkFolder) -> list[str]:
        return [in_words(_holding(self._pieces(work)))]

    def _scale_for(self, frame: ClipFrame) -> Depth:
        scale = self._scale or self.job.depth_scale
        assert scale is not None
        self._scale = scale if self.job.options.depth_range else scale.widened(frame.pixels)
        return self._scale

    def _pieces(self, work: WorkFolder) -> list[_Piece]:
        pieces = []
        for segment in work.segments():
            if segment.path.is_file():  # version 1 of the work folder kept to the scale that probing found
                assert self.job.depth_scale is not None
                pieces.append(_Piece(segment.path, len(segment.frames), self.job.depth_scale))
            named = sorted((tuple(map(float, path.stem.split("_"))), path) for path in segment.path.glob("*_*.mkv"))
            pieces += [_Piece(path, int(count), Depth(low, high)) for (_, count, low, high), path in named]
        return pieces


def on_scale(frame: ClipFrame, scale: Depth) -> ClipFrame:
    return replace(frame, pixels=scale.shown(frame.pixels).pixels)


def on_fixed_scale(frames: Iterable[ClipFrame], scale: Depth, *, was_given: bool) -> Iterator[ClipFrame]:
    """For a pipe, whose earlier frames cannot be taken back."""
    for frame in frames:
        if not was_given and (wider := scale.widened(frame.pixels, margin=0)) != scale:
            advice = option("depth_range", f"{wider.low:.4g}..{wider.high:.4g}")
            warn(
                f"Depth leaves the range of the first frames, and is clipped. Write a file, or pass {advice} or wider."
            )
            was_given = True
        yield on_scale(frame, scale)


def in_words(scale: Depth) -> str:
    return f"The video shows it from {scale.low:.6g} (black) to {scale.high:.6g} (white)."


def _holding(pieces: list[_Piece]) -> Depth:
    if len(scales := {piece.scale for piece in pieces}) == 1:  # which the user may have given from high to low
        return pieces[0].scale
    return Depth(min(scale.low for scale in scales), max(scale.high for scale in scales))


def _rescaled(path: Path, old: Depth, new: Depth) -> Iterator[ClipFrame]:
    for frame in VideoFile(path).frames():
        moved = (frame.pixels * (old.high - old.low) + (old.low - new.low)) / (new.high - new.low)
        is_at_an_end = np.abs(frame.pixels - 0.5) > 0.5 - _AT_AN_END
        yield ClipFrame(np.where(is_at_an_end, frame.pixels, moved).astype(np.float32))
