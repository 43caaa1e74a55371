"""What `run` and `deflicker` hand over to be rendered."""

import zlib
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from steadyframe.kinds.kind import Kind
from steadyframe.media.clip import PIPE, ClipFrame, ClipInfo, Source
from steadyframe.media.images.folder import FrameFolder, frame_suffix

ENDLESS = 2**40
"""The length of a pipe, until it ends."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """It is pickled for workers."""

    frames: Callable[[Kind, range], Generator[ClipFrame, None, None]]
    """The output's frames at these indices. They do not depend on where the range begins or ends."""
    length: int
    info: ClipInfo
    """Of the output."""
    kind: Kind
    clock: Source
    """Gives the output its times, and its sound and other tracks."""
    clips: Sequence[Source]
    """All that are read. The last folder among them gives its names to the output's frames."""
    settings: Mapping[str, object]
    """All else that decides the frames, by the option's name, as JSON holds it. A render resumes only with the same."""
    sample: Sequence[float] = ()
    """A few of the model's outputs, which change with its code as well as its weights."""
    files: Sequence[Path] = ()
    """What a worker must see besides the clips."""
    warm_up: int = 0
    """The frames that are worked through, and not given, for each range."""
    gpus: int = 0
    """How many there are for local workers to divide among them."""

    @property
    def is_piped(self) -> bool:
        return any(clip.info.path == PIPE for clip in self.clips)

    def file_of(self, index: int) -> str:
        """The frame's name in a folder of output."""
        folders = [clip for clip in self.clips if isinstance(clip, FrameFolder)]
        return (folders[-1] if folders else self.clock).name_of(index) + frame_suffix(self.info)

    def checksum(self, frames: range) -> int:
        return zlib.crc32(repr([clip.checksum(frames) for clip in self.clips]).encode())


def length_of(clip: Source) -> int:
    return ENDLESS if clip.info.path == PIPE else clip.info.frames
