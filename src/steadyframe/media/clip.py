"""A clip is a video file, a folder of frames, an animated image or a pipe."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Protocol

from steadyframe.media.colour import Colour
from steadyframe.media.frame import ClipFrame

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv", ".flv"),
    *(".vob", ".mxf", ".dv", ".ogv", ".y4m", ".gif", ".apng"),
}
PIPE = Path("-")
DEFAULT_RATE = Fraction(25)
FULL_DEPTH = 32
"""As `ClipInfo.bits`: values that are not integers, which a file stores as finely as it can."""


@dataclass(frozen=True, kw_only=True)
class ClipInfo:
    path: Path
    frames: int
    width: int
    height: int
    rate: Fraction
    time_base: Fraction
    bits: int = 8
    linear: bool = False
    palette: bytes | None = None
    """RGB for each label, where the frames are indexed."""
    alpha: bool = False
    """Whether any of the picture is see-through."""
    emissive: bool = False
    """Whether colour at an alpha of zero is light to be added, as in EXR. Elsewhere it means nothing."""
    full_chroma: bool = False
    sound: bool = False
    pixel_aspect: Fraction = Fraction(1)
    colour: Colour = field(default_factory=Colour)


class Clip(Protocol):
    info: ClipInfo

    def frames(self, start: int = 0) -> Generator[ClipFrame, None, None]:
        """Every frame once, in order, from the one at this index. A frame is the same whatever the start."""

    @contextmanager
    def reading(self) -> Iterator[Callable[[int], ClipFrame]]:
        """A function from an index to its frame. For a video, it is much the quickest way to rising indices."""

        def frame_at(index: int) -> ClipFrame:
            with closing(self.frames(index)) as frames:
                return next(frames)

        yield frame_at


class Source(Clip, Protocol):
    """A clip that a render can be made from, a part at a time."""

    def time_of(self, index: int) -> Fraction:
        """When a frame is shown, in seconds. One past the last frame is the clip's end."""

    def name_of(self, index: int) -> str:
        """The stem of this frame's file in a folder of output."""
        return f"{index:0{max(6, len(str(self.info.frames)))}}"

    def checksum(self, frames: range) -> int:
        """Changes if these frames do, and not if the clip is moved or copied."""

    def carry_on(self) -> None:
        """Sampling is over, so a pipe may now be read past its opening."""
        return
