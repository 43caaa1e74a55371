"""Open and write clips of either kind. PyAV is imported only once a video file is met."""

from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import partial
from pathlib import Path

from steadyframe.errors import SteadyframeError, require, warn
from steadyframe.media.clip import Clip, ClipInfo
from steadyframe.media.encoding import choose_encoding
from steadyframe.media.frame import ClipFrame
from steadyframe.media.frame_folder import DEFAULT_RATE, FrameFolder, check_replaceable, write_frames
from steadyframe.media.stills import STILL_SUFFIXES, find_files
from steadyframe.storage import check_output


def check_exists(path: Path) -> None:
    if not path.exists():
        raise SteadyframeError(f"{path} does not exist. Check the path.")


def open_clip(path: Path, fps: float | None = None) -> Clip:
    """`fps` is the rate of a folder of frames. A video has its own."""
    check_exists(path)
    require(fps is None or 0.01 <= fps <= 1000, "fps", fps, "from 0.01 to 1000")
    if path.is_dir():
        paths = find_files(path, STILL_SUFFIXES, "*")
        if not paths:
            raise SteadyframeError(f"{path} holds no frames. Give a video, or the folder that the images lie in.")
        return FrameFolder(path, paths, Fraction(fps).limit_denominator(1001) if fps else DEFAULT_RATE)
    require(fps is None, "fps", fps, "left out for a video file, which keeps its own timing")
    if path.suffix.lower() in STILL_SUFFIXES:
        raise SteadyframeError(f"{path} is one image. Give a video or a folder of frames.")
    from steadyframe.media.video_reader import VideoFile

    return VideoFile(path)


def check_clip_output(path: Path, *, force: bool, inputs: Iterable[Path]) -> None:
    check_output(path, force=force, inputs=inputs, folder=not path.suffix)
    check_replaceable(path)


def clip_writer(
    path: Path, info: ClipInfo, codec: str | None = None, quality: int | None = None
) -> Callable[[Iterable[ClipFrame]], None]:
    """Check the choices now, and return the function that writes the frames. No suffix means a folder."""
    if not path.suffix:
        require(codec is None, "codec", codec, "left out for a folder")
        require(quality is None, "quality", quality, "left out for a folder")
        if info.sound:
            warn(f"A folder of frames cannot hold the sound of {info.path.name}. Write a video to keep it.")
        return partial(write_frames, path, info=info)
    from steadyframe.media.video_writer import write_video

    return partial(write_video, path, info=info, encoding=choose_encoding(path, info, codec, quality))
