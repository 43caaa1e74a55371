"""Render a stretch of frames in one go, and put it away a segment at a time."""

import itertools
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from steadyframe.errors import SteadyframeError
from steadyframe.media.clip import ClipFrame
from steadyframe.render.job import Job
from steadyframe.render.pipeline import ahead
from steadyframe.render.work_folder import WorkFolder
from steadyframe.storage import write_errors

MOST_FRAMES = 250
"""x264 would begin afresh with a keyframe after so many anyway."""
MOST_SECONDS = 30

WriteSegment = Callable[[Path, int, Iterable[ClipFrame]], Path]
"""Takes a free path, the first frame's index and the frames. Gives the file or folder, which is safely on disk."""


@dataclass(frozen=True)
class SegmentMaker:
    """It is pickled for workers."""

    job: Job
    write: WriteSegment
    work: WorkFolder
    drafts: Path

    def __call__(self, stretch: range, on_frame: Callable[[], object]) -> None:
        """The model and the filter run on across the joins, which therefore cost no warm-up."""
        with ahead(self.job.frames(self.job.kind, stretch)) as frames:
            first = stretch.start
            for opening in frames:
                part = _Part(itertools.chain([opening], frames), self.drafts, on_frame)
                with write_errors(self.work.path):
                    draft = self.write(self.drafts / secrets.token_hex(4), first, part)
                    made = range(first, first + part.count)
                    self.work.keep(draft, made, self.job.checksum(made))
                if part.failure:
                    raise part.failure
                first = made.stop


class _Part:
    """The frames of one segment. An error in making them only ends it, so that those before the error are kept."""

    def __init__(self, frames: Iterator[ClipFrame], drafts: Path, on_frame: Callable[[], object]) -> None:
        self._frames, self._drafts, self._on_frame = frames, drafts, on_frame
        self.count = 0
        self.failure: BaseException | None = None

    def __iter__(self) -> Iterator[ClipFrame]:
        deadline = time.monotonic() + MOST_SECONDS
        try:
            for frame in self._frames:
                self.count += 1
                yield frame
                self._on_frame()
                if not self._drafts.exists():
                    raise SteadyframeError(f"{self._drafts} was removed during the render.")
                if self.count == MOST_FRAMES or time.monotonic() > deadline:
                    return
        except (Exception, KeyboardInterrupt) as error:
            self.failure = error
