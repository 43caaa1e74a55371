"""Open a clip of any sort. PyAV is imported only once a video is met."""

from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from pathlib import Path

from steadyframe.errors import SteadyframeError, require, some, warn
from steadyframe.media.animation import AnimatedWebp
from steadyframe.media.clip import DEFAULT_RATE, PIPE, ClipInfo, Source
from steadyframe.media.encoding import check_encoding, choose_encoding
from steadyframe.media.frame import ClipFrame
from steadyframe.media.frame_folder import FrameFolder, frame_suffix, write_frame
from steadyframe.media.sequences import one_sequence
from steadyframe.media.stills import STILL_SUFFIXES, find_files, is_animated
from steadyframe.storage import check_output, staged, write_errors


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


def check_clip_output(path: Path, *, force: bool, inputs: Iterable[Path]) -> None:
    check_output(path, force=force, inputs=inputs, folder=not path.suffix)
    others = [one.name for one in path.glob("[!.]*") if not (one.stem.isdigit() and one.suffix in (".png", ".exr"))]
    if others:
        raise SteadyframeError(f"{path} holds more than frames ({some(others)}). Choose another output folder.")


def clip_writer(
    path: Path, info: ClipInfo, codec: str | None = None, quality: int | None = None
) -> Callable[[Iterable[ClipFrame]], None]:
    """Check the choices now, and return the function that writes the frames. No suffix means a folder."""
    check_encoding(path, codec, quality)
    if not path.suffix:
        if info.sound:
            warn(f"A folder of frames cannot hold the sound of {info.path.name}. Write a video to keep it.")

        def write_folder(frames: Iterable[ClipFrame]) -> None:
            with staged(path) as draft:
                draft.mkdir()
                for index, frame in enumerate(frames):
                    with write_errors(path):
                        write_frame(draft / f"{index:06}{frame_suffix(info)}", frame, info)

        return write_folder
    import av

    from steadyframe.media.joining import Accompaniment, join
    from steadyframe.media.rehearsal import find_routes
    from steadyframe.media.video_reader import VideoFile
    from steadyframe.media.video_writer import write_segment

    encoding, others, times = choose_encoding(path, info, codec, quality), None, [Fraction(0)]
    if info.path.is_file() and isinstance(source := open_clip(info.path), VideoFile):
        excerpt = source.excerpt(0, source.info.frames)
        others = Accompaniment(excerpt, find_routes(excerpt, encoding.container, path.suffix))

    def timed(frames: Iterable[ClipFrame]) -> Iterator[ClipFrame]:
        for frame in frames:
            times[-1:] = frame.time_s, frame.time_s + frame.duration_s
            yield frame

    def write_video(frames: Iterable[ClipFrame]) -> None:
        with staged(path) as draft:
            try:
                write_segment(segment := draft.with_suffix(".segment"), timed(frames), info, encoding)
                join(draft, [(segment, len(times) - 1)], info, encoding, times.__getitem__, others)
            except av.FFmpegError as error:
                raise SteadyframeError(f"Could not write {path}: {error.strerror}.") from error

    return write_video
