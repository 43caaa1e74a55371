"""Open a clip of any sort. PyAV is imported only once a video is met."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

from steadyframe.errors import SteadyframeError, require
from steadyframe.media.animation import AnimatedWebp
from steadyframe.media.clip import DEFAULT_RATE, PIPE, ClipInfo, Source
from steadyframe.media.encoding import choose_encoding
from steadyframe.media.frame import ClipFrame
from steadyframe.media.frame_folder import FrameFolder
from steadyframe.media.sequences import one_sequence
from steadyframe.media.stills import STILL_SUFFIXES, find_files, is_animated
from steadyframe.storage import staged


def check_exists(path: Path) -> None:
    if not path.exists():
        raise SteadyframeError(f"{path} does not exist. Check the path.")


def check_clip(path: Path, fps: float | None) -> None:
    """What can be refused without reading it."""
    if path != PIPE:
        check_exists(path)
    require(fps is None or 0.01 <= fps <= 1000, "fps", fps, "from 0.01 to 1000")
    require(fps is None or path.is_dir(), "fps", fps, "left out for a video file, which keeps its own timing")


def open_clip(path: Path, fps: float | None = None) -> Source:
    """`fps` is the rate of a folder of frames. A video has its own."""
    check_clip(path, fps)
    if path == PIPE:
        from steadyframe.media.pipes import PipedClip

        return PipedClip()
    if path.is_dir():
        paths = find_files(path, STILL_SUFFIXES, "*")
        if not paths:
            raise SteadyframeError(f"{path} holds no frames. Give a video, or the folder that the images lie in.")
        rate = Fraction(fps).limit_denominator(1001) if fps else DEFAULT_RATE
        return FrameFolder(path, one_sequence(path, paths), rate)
    if path.suffix.lower() in STILL_SUFFIXES and not is_animated(path):
        raise SteadyframeError(f"{path} is one image. Give a video or a folder of frames.")
    if path.suffix.lower() == ".webp":
        return AnimatedWebp(path)
    from steadyframe.media.video_reader import VideoFile

    return VideoFile(path)


def write_video(path: Path, frames: Iterable[ClipFrame], info: ClipInfo, *, quality: int | None = None) -> None:
    """A short, silent clip at a constant rate. A render goes through `steadyframe.render`."""
    from steadyframe.media.joining import join
    from steadyframe.media.video_writer import encoding_errors, write_segment

    encoding = choose_encoding(path, info, None, quality)
    with staged(path) as draft, encoding_errors(path):
        write_segment(segment := draft.with_suffix(".segment"), frames, info, encoding)
        join(draft, [(segment, info.frames)], info, encoding, lambda index: index / info.rate, None)
