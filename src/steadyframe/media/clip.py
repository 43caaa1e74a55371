"""A clip is a video file or a folder of frames."""

from collections.abc import Generator
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Protocol

from steadyframe.media.colour import Colour
from steadyframe.media.frame import ClipFrame

VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".wmv", ".flv"}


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
    full_chroma: bool = False
    sound: bool = False
    pixel_aspect: Fraction = Fraction(1)
    colour: Colour = field(default_factory=Colour)


class Clip(Protocol):
    info: ClipInfo

    def frames(self, start: int = 0) -> Generator[ClipFrame, None, None]:
        """Every frame once, in order, from the one at this index."""
