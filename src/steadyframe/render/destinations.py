"""A video file or a folder of frames, made of the segments in a work folder."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import Protocol

import numpy as np

from steadyframe.errors import some, warn
from steadyframe.media.clip import ClipFrame, ClipInfo
from steadyframe.media.colour import Colour
from steadyframe.media.images.folder import check_frame_format, warn_of_passes, write_frame
from steadyframe.media.images.stills import STILL_SUFFIXES, find_files
from steadyframe.media.tracks.plan import plan_tracks
from steadyframe.media.tracks.remux import TrackPlan
from steadyframe.media.video.encoding import Encoding, choose_encoding
from steadyframe.media.video.writer import SourceTracks, codec_of, encoding_errors, join, write_segment
from steadyframe.render.job import Job
from steadyframe.render.work_folder import WorkFolder
from steadyframe.storage import flush_to_disk, move_into_place


class Destination(Protocol):
    def try_out(self, drafts: Path) -> None:
        """Before the long work, raise any error that would come at its end, and warn of what cannot be kept."""

    def write_segment(self, draft: Path, first: int, frames: Iterable[ClipFrame]) -> Path:
        """Takes a free path, the first frame's index and the frames. Gives a file or folder that is safely on disk."""

    def join(self, work: WorkFolder, drafts: Path) -> None:
        """Make the result of all the segments, in the work folder."""

    def publish(self, work: WorkFolder, frames: range) -> bool:
        """Move the result into place. Says whether all of it is there."""

    def findings(self, work: WorkFolder) -> list[str]:
        """Sentences that the user needs in order to read the result."""
        return []


def destination_for(job: Job, work: WorkFolder, video: "type[ToVideo]") -> Destination:
    """A render that began in a work folder of version 1 is finished as it was begun, so that its frames match."""
    options, info = job.options, job.info
    begun = next((segment.path for segment in work.segments() if segment.is_sampled), None)
    if options.to_folder:
        if begun:
            info = replace(info, files=(), pixel_aspect=Fraction(1), colour=Colour(icc_profile=info.colour.icc_profile))
        return ToFolder(job, info)
    codec = codec_of(begun) if begun else options.codec
    if begun and (record := work.read()) and (fps := record["settings"]["fps"]) != float(info.rate):
        info = replace(info, rate=Fraction(fps).limit_denominator(1001))  # an NTSC rate, as it was typed
    return video(job, choose_encoding(options.path, info, codec, options.quality), keeps_overshoot=not begun)


def unlike_version_1(job: Job) -> str:
    """Why the frames in a work folder of version 1 cannot be joined to this job's. Empty if they can."""
    pair = job.outputs.pair
    if misread := [clip.info.path for clip in pair.clips if clip.info.misread_by_version_1]:
        return f"an earlier steadyframe misread the crop, channels or colours of {misread[0]}"
    if pair.processed and pair.info.colour.is_wide and not (job.info.colour.is_wide or job.options.to_folder):
        return "an earlier steadyframe tagged it as HDR"
    return ""


@dataclass(frozen=True)
class ToFolder(Destination):
    job: Job
    info: ClipInfo

    def try_out(self, drafts: Path) -> None:
        check_frame_format(self.info, self.job.options.codec)
        if (clock := self.job.outputs.pair.clock).info.has_audio:
            warn(f"A folder of frames cannot hold the sound of {clock.info.path.name}. Write a video to keep it.")

    def write_segment(self, draft: Path, first: int, frames: Iterable[ClipFrame]) -> Path:
        draft.mkdir()
        for index, frame in enumerate(frames, first):
            write_frame(draft / self.job.file_of(index), index, frame, self.info)
        for file in draft.iterdir():
            flush_to_disk(file)
        return draft

    def join(self, work: WorkFolder, drafts: Path) -> None:
        """The frames are ready as they are."""

    def publish(self, work: WorkFolder, frames: range) -> bool:
        """File by file, so that whatever else is in the folder stays."""
        folder = self.job.options.path
        waiting = [one.path / self.job.file_of(index) for one in work.segments() for index in one.frames]
        move_into_place({file: folder / file.name for file in waiting if file.exists()}, force=self.job.options.force)
        written = {self.job.file_of(index) for index in frames}
        if others := [one.name for one in find_files(folder, STILL_SUFFIXES, "*") if one.name not in written]:
            warn(f"{folder} also holds images that are not from this render: {some(others)}.")
        return all((folder / name).exists() for name in written)


@dataclass
class ToVideo(Destination):
    job: Job
    encoding: Encoding
    keeps_overshoot: bool = True
    _plan: TrackPlan = field(default_factory=dict)

    def try_out(self, drafts: Path) -> None:
        """Mux the other tracks whole, and then encode and join one black frame."""
        pair, info, span = self.job.outputs.pair, self.job.info, self.job.span
        if pair.video and (excerpt := pair.excerpt(span)):
            self._plan = plan_tracks(excerpt, self.encoding.container, self.job.options.path.suffix)
            for name in pair.video.dropped_side_data:
                warn(
                    f"The {name} in the video stream of {pair.video.path} cannot be carried over, and will be dropped."
                )
        if info.passes:
            warn_of_passes(info)
        black = ClipFrame(np.zeros((info.height, info.width, 3), np.float32))
        self._join(drafts / "trial", [(self.encoded(drafts / "trial", [black]), 1)])

    def write_segment(self, draft: Path, first: int, frames: Iterable[ClipFrame]) -> Path:
        return self.encoded(draft, frames)

    def encoded(self, draft: Path, frames: Iterable[ClipFrame]) -> Path:
        frames = frames if self.keeps_overshoot else (replace(frame, overshoot=None) for frame in frames)
        with encoding_errors(self.job.options.path):
            write_segment(draft := draft.with_suffix(".mkv"), frames, self.job.info, self.encoding)
        flush_to_disk(draft)
        return draft

    def join(self, work: WorkFolder, drafts: Path) -> None:
        work.joined.unlink(missing_ok=True)
        self._join(draft := drafts / "joined", self.parts(work, drafts))
        flush_to_disk(draft)
        draft.replace(work.joined)

    def parts(self, work: WorkFolder, drafts: Path) -> list[tuple[Path, int]]:
        """The files to join, with their numbers of frames."""
        return [(one.path, len(one.frames)) for one in work.segments()]

    def publish(self, work: WorkFolder, frames: range) -> bool:
        if work.joined.exists():
            move_into_place({work.joined: self.job.options.path}, force=self.job.options.force)
        return self.job.options.path.exists()

    def _join(self, path: Path, segments: Sequence[tuple[Path, int]]) -> None:
        pair, span = self.job.outputs.pair, self.job.span
        first, count = span.frames.start, sum(frames for _, frames in segments)
        if count < len(span.frames):  # in the trial, or where a pipe has ended
            span = span._replace(end_s=span.start_s + pair.time_in(span, first + count))
        others = SourceTracks(excerpt, self._plan) if (excerpt := pair.excerpt(span)) else None
        with encoding_errors(self.job.options.path):
            join(path, segments, self.job.info, self.encoding, lambda index: pair.time_in(span, first + index), others)
