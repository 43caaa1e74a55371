"""A clip, its frames and their times. A clip is a video file, a folder of frames, an animation, a pipe or arrays."""

import itertools
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from steadyframe.errors import SteadyframeError, require, warn
from steadyframe.image.pixels import Pixels
from steadyframe.media.colour import Colour

MAX_PIXELS = 8192 * 8192
MAX_SIDE = 32_766
"""OpenCV cannot warp a longer one."""

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv", ".flv"),
    *(".vob", ".mxf", ".dv", ".ogv", ".y4m", ".gif", ".apng"),
}
PIPE = Path("-")
DEFAULT_RATE = Fraction(25)
FULL_DEPTH = 32
"""As `ClipInfo.bits`: values that are not integers, which a file stores as finely as it can."""

Time = float | str
"""Seconds, MM:SS or HH:MM:SS."""

_PIXELS_SEARCHED = 50_000_000
_STRETCHES_SEARCHED = 8
_OPAQUE = 0.99  # lossy codecs, and widening from 10 bits, leave ones a little short


@dataclass(frozen=True)
class ClipFrame:
    pixels: Pixels
    alpha: Pixels | None = None
    time_s: Fraction = Fraction(0)
    duration_s: Fraction = Fraction(0)
    labels: Pixels | None = None
    """(H, W, 1): the palette indices of an indexed PNG, whose colours are `pixels`."""
    overshoot: NDArray[np.int16] | None = None
    """(H, W): how far a video's luma went past legal white or black, in 16-bit codes. `pixels` is clipped to 0..1."""


def check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise SteadyframeError(f"{path} is {width}x{height}, past the limit of {MAX_PIXELS:,} pixels. Scale it down.")
    if max(width, height) > MAX_SIDE:
        raise SteadyframeError(f"{path} is {width}x{height}, past the limit of {MAX_SIDE:,} on a side. Scale it down.")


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
    """Whether any of the picture is transparent."""
    premultiplied: bool = False
    """Whether the file stored colour times alpha, as EXR does. Colour at zero alpha is then a glow, and is kept."""
    full_chroma: bool = False
    has_audio: bool = False
    pixel_aspect: Fraction = Fraction(1)
    colour: Colour = field(default_factory=Colour)
    files: Sequence[Path] = field(default=(), repr=False)
    """Each frame's image. An output of the same format takes its header and its passes from there."""
    passes: tuple[str, ...] = ()
    """The names of the channels that those files hold besides the picture, such as depth or a scanner's infrared."""
    misread_by_version_1: bool = False
    """Whether the frames in a work folder of version 1 were read otherwise, so that its render cannot go on."""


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

    @property
    def length(self) -> int | None:
        """None for a pipe, whose `info` counts only the opening frames: those that can be read more than once."""
        return None if self.info.path == PIPE else self.info.frames

    def time_of(self, index: int) -> Fraction:
        """When a frame is shown, in seconds. One past the last frame is the clip's end."""

    def name_of(self, index: int) -> str:
        """The stem of this frame's file in a folder of output."""
        return f"{index:0{max(6, len(str(self.info.frames)))}}"

    def checksum(self, frames: range) -> int:
        """Of the content of these frames, so a moved or copied clip keeps it. The range may run past the end."""

    def sampled_checksum(self, frames: range) -> int:
        """The weaker checksum that version 1 of a render's work folder stored. It must never change."""
        return self.checksum(frames)


def with_alpha_checked(clip: Clip) -> ClipInfo:
    """The clip's info, without alpha if that is opaque everywhere. A large clip is searched in a few stretches."""
    info = clip.info
    if not info.alpha:
        return info
    length = max(1, _PIXELS_SEARCHED // (info.width * info.height * _STRETCHES_SEARCHED))
    if info.frames <= length * _STRETCHES_SEARCHED:
        starts, length = [0], info.frames
    else:
        starts = [int(start) for start in np.linspace(0, info.frames - length, _STRETCHES_SEARCHED)]
    for start in starts:
        with closing(clip.frames(start)) as frames:
            if _any_transparent(itertools.islice(frames, length)):
                return info
    return replace(info, alpha=False)


def as_described(frame: ClipFrame, info: ClipInfo) -> ClipFrame:
    """Add or drop a frame's alpha to match its clip, so that every frame has one or none has."""
    if info.alpha:
        return replace(frame, alpha=np.ones(frame.pixels.shape[:2], np.float32)) if frame.alpha is None else frame
    if _any_transparent([frame]):
        warn(f"{info.path} is opaque where it was sampled, so the alpha that some of its frames have is dropped.")
    return replace(frame, alpha=None)


def _any_transparent(frames: Iterable[ClipFrame]) -> bool:
    return any(frame.alpha is not None and frame.alpha.min() < _OPAQUE for frame in frames)


def frame_rate(fps: float | None) -> Fraction:
    """People write the NTSC rates rounded.

    >>> [str(frame_rate(fps)) for fps in (23.976, 23.98, 29.97, 59.94, 24, 12.5)]
    ['24000/1001', '24000/1001', '30000/1001', '60000/1001', '24', '25/2']
    """
    if not fps:
        return DEFAULT_RATE
    ntsc = Fraction(6000 * round(fps / 6), 1001)
    return ntsc if ntsc > 12 and abs(fps - ntsc) < 0.005 else Fraction(fps).limit_denominator(1001)


def seconds_in(time: Time, name: str) -> Fraction:
    """Read the option `name`, which holds seconds, MM:SS or HH:MM:SS.

    >>> seconds_in("1:02:03.5", "start"), seconds_in(0.1, "start")
    (Fraction(7447, 2), Fraction(1, 10))
    """
    text = time if isinstance(time, str) else f"{float(time):.6f}"
    well_formed = re.fullmatch(r"(\d{1,9}:([0-5]?\d:)?[0-5]?\d|\d{1,12}|(?=\.\d))(\.\d{0,20})?", text)
    require(bool(well_formed), name, time, "seconds or HH:MM:SS, such as 90 or 00:01:30")
    return sum((Fraction(part) * 60**place for place, part in enumerate(reversed(text.split(":")))), Fraction(0))


def clock(seconds: Fraction | float) -> str:
    """
    >>> clock(3723.5)
    '01:02:03.50'
    """
    minutes, hundredths = divmod(max(0, round(seconds * 100)), 6000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{hundredths / 100:05.2f}"
