"""A render whose output is a video file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from steadyframe.errors import warn
from steadyframe.media.clip import ClipFrame
from steadyframe.media.tracks.remux import Routes
from steadyframe.media.tracks.routes import find_routes
from steadyframe.media.video.codecs import Encoding
from steadyframe.media.video.reader import VideoFile
from steadyframe.media.video.writer import Accompaniment, encoding_errors, join, write_segment
from steadyframe.render.job import Job
from steadyframe.render.work_folder import WorkFolder
from steadyframe.storage import flush_to_disk, move_into_place


@dataclass
class VideoOutput:
    path: Path
    job: Job
    encoding: Encoding
    _routes: Routes = field(default_factory=dict)

    def rehearse(self, frames: range, drafts: Path) -> None:
        """Try the other tracks whole, and then the encoder and the last step on one black frame."""
        clock, info = self.job.clock, self.job.info
        if isinstance(clock, VideoFile):
            self._routes = find_routes(clock.excerpt(frames), self.encoding.container, self.path.suffix)
            for name in clock.not_carried:
                warn(f"The {name} in the pictures of {clock.path} cannot be carried over, and will be dropped.")
        black = ClipFrame(np.zeros((info.height, info.width, 3), np.float32))
        segment = self.write_segment(drafts / "trial", frames.start, [black])
        self._join(drafts / "trial", [(segment, 1)], frames[:1])

    def write_segment(self, draft: Path, first: int, frames: Iterable[ClipFrame]) -> Path:
        with encoding_errors(self.path):
            write_segment(draft := draft.with_suffix(".mkv"), frames, self.job.info, self.encoding)
        flush_to_disk(draft)
        return draft

    def gather(self, work: WorkFolder, frames: range, drafts: Path) -> None:
        work.joined.unlink(missing_ok=True)
        self._join(draft := drafts / "joined", [(one.path, len(one.frames)) for one in work.segments()], frames)
        flush_to_disk(draft)
        draft.replace(work.joined)

    def publish(self, work: WorkFolder, frames: range, *, force: bool) -> bool:
        if work.joined.exists():
            move_into_place({work.joined: self.path}, force=force)
        return self.path.exists()

    def _join(self, path: Path, segments: Sequence[tuple[Path, int]], frames: range) -> None:
        clock = self.job.clock
        zero_s = clock.time_of(frames.start) if frames.start else 0
        others = Accompaniment(clock.excerpt(frames), self._routes) if isinstance(clock, VideoFile) else None
        with encoding_errors(self.path):
            join(
                path, segments, self.job.info, self.encoding, lambda i: clock.time_of(frames.start + i) - zero_s, others
            )
