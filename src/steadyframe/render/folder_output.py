"""A render whose output is a folder of frames."""

import itertools
import re
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from steadyframe.errors import some, warn
from steadyframe.media.clip import ClipFrame
from steadyframe.media.images.folder import write_frame
from steadyframe.media.images.stills import STILL_SUFFIXES, find_files
from steadyframe.render.job import Job
from steadyframe.render.work_folder import WorkFolder
from steadyframe.storage import flush_to_disk, move_into_place


@dataclass(frozen=True)
class FolderOutput:
    path: Path
    job: Job

    def rehearse(self, frames: range, drafts: Path) -> None:
        if self.path.is_dir():
            tempfile.TemporaryFile(dir=self.path).close()
        if self.job.clock.info.sound:
            name = self.job.clock.info.path.name
            warn(f"A folder of frames cannot hold the sound of {name}. Write a video to keep it.")

    def write_segment(self, draft: Path, first: int, frames: Iterable[ClipFrame]) -> Path:
        draft.mkdir()
        for index, frame in enumerate(frames, first):
            write_frame(draft / self.job.file_of(index), frame, self.job.info)
        for file in draft.iterdir():
            flush_to_disk(file)
        return draft

    def gather(self, work: WorkFolder, frames: range, drafts: Path) -> None:
        """The frames are ready as they are."""

    def publish(self, work: WorkFolder, frames: range, *, force: bool) -> bool:
        """File by file, so that whatever else is in the folder stays. Says whether all are there."""
        waiting = [one.path / self.job.file_of(index) for one in work.segments() for index in one.frames]
        moves = {file: self.path / file.name for file in waiting if file.exists()}
        last = self.path / self.job.file_of(frames[-1])
        if force and frames.start == 0 and (frames.stop == self.job.length) and last in moves.values():
            for stale in reversed(list(_run_on_from(last))):  # the rest of an earlier, longer render
                stale.unlink()
        move_into_place(moves, force=force)
        written = {self.job.file_of(index) for index in frames}
        if others := [one.name for one in find_files(self.path, STILL_SUFFIXES, "*") if one.name not in written]:
            warn(f"{self.path} also holds images that are not from this render: {some(others)}.")
        return all((self.path / name).exists() for name in written)


def _run_on_from(frame: Path) -> Iterator[Path]:
    """The files whose numbers follow this one's with no gap."""
    if frame.exists() and (found := re.fullmatch(r"(.*?)(\d+)(\D*)", frame.stem)):
        stems = (f"{found[1]}{number:0{len(found[2])}}{found[3]}" for number in itertools.count(int(found[2]) + 1))
        yield from itertools.takewhile(Path.is_file, map(frame.with_stem, stems))
