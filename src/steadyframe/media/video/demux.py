"""Open a video file, and find out what PyAV does not show of it: its crop, and tracks that begin late."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition, Stream

from steadyframe.errors import SteadyframeError
from steadyframe.media.clip import MAX_PIXELS, check_size

if TYPE_CHECKING:
    Packet = av.Packet[Any]
else:
    Packet = av.Packet

SIZE_LIMIT = {"max_pixels": str(2 * MAX_PIXELS)}
"""Opening a file may decode a frame, so the limit has to apply there too."""

_DEFAULT_PROBE_BYTES = 5_000_000
_WITHOUT_HEADER = ("mpeg", "mpegts")


class Crop(NamedTuple):
    """The pixels that a container asks to have cut from each side of the stored frame."""

    left: int = 0
    right: int = 0
    top: int = 0
    bottom: int = 0


NO_CROP = Crop()


@contextmanager
def open_video(path: Path, probe_bytes: int = 0) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """The container and its video stream. `probe_bytes` is how far to look for tracks, if further than FFmpeg would."""
    probe = {"probesize": str(probe_bytes), "analyzeduration": str(2**60), "fflags": "+nobuffer", "scan_all_pmts": "1"}
    with read_errors(path):
        # An absolute path is never taken for a URL.
        container = av.open(
            str(path.absolute()), options=SIZE_LIMIT | (probe if probe_bytes else {}), metadata_errors="replace"
        )
    with container:
        streams = [stream for stream in container.streams.video if not is_cover(stream)]
        if is_animated_avif(container):  # a still comes first, for viewers that show no animation
            streams = [stream for stream in streams if stream.frames > 1]
        if not streams or container.format.name == "tty":  # FFmpeg would render a text file as a terminal
            raise SteadyframeError(f"{path} has no video stream. Give a video or a folder of frames.")
        if streams[0].codec_context is None:
            raise SteadyframeError(f"{path} uses a codec that FFmpeg cannot decode. Convert it first.")
        check_size(path, streams[0].width, streams[0].height)
        yield container, streams[0]


@contextmanager
def read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except av.FFmpegError as error:
        raise SteadyframeError(
            f"{path} is not a video, or is damaged or truncated ({error.strerror}). Check that it plays."
        ) from error


def damaged_segment(path: Path) -> SteadyframeError:
    return SteadyframeError(
        f"{path} is damaged, or was made by another version of the encoder. "
        "Delete it, and run the same command to make it again."
    )


def demux(container: InputContainer, streams: Sequence[Stream] = ()) -> Iterator[Packet]:
    """The packets of these streams, or of all. After the last, PyAV may trip over a track that began late."""
    with suppress(IndexError):
        yield from container.demux(streams) if streams else container.demux()


def probe_for_tracks(path: Path) -> tuple[int, bool]:
    """The `probe_bytes` that finds every track, and whether any is audio.

    VOB and MPEG-TS have no header that describes their tracks, so FFmpeg misses those that begin after a few seconds.
    """

    def tracks(probe_bytes: int) -> list[tuple[str, bool]]:
        with open_video(path, probe_bytes) as (container, _):
            return [(one.type, bool(getattr(one.codec_context, "sample_rate", 0))) for one in container.streams]

    with open_video(path) as (container, _):
        if container.format.name not in _WITHOUT_HEADER:
            return 0, bool(container.streams.audio)
    whole = path.stat().st_size + _DEFAULT_PROBE_BYTES
    every, probe_bytes = tracks(whole), 0
    while probe_bytes < whole and tracks(probe_bytes) != every:  # the least that will do, as each opening reads it
        probe_bytes = 4 * probe_bytes or _DEFAULT_PROBE_BYTES
    return probe_bytes, ("audio", True) in every


def crop_of(container: InputContainer, stream: av.VideoStream) -> Crop:
    """QuickTime's clean aperture, or Matroska's PixelCrop. PyAV shows it only in FFmpeg's description of the file."""
    with log_level(av.logging.INFO):
        description = container.dumps_format()  # type: ignore[attr-defined]
    own = description.partition(f"  Stream #0:{stream.index}")[2].partition("  Stream #0:")[0]
    found = re.search(r"^ +Frame Cropping: (\d+)/(\d+)/(\d+)/(\d+)$", own, re.MULTILINE | re.IGNORECASE)
    crop = Crop(*map(int, found.groups())) if found else NO_CROP
    return crop if crop.left + crop.right < stream.width and crop.top + crop.bottom < stream.height else NO_CROP


@contextmanager
def log_level(least: int) -> Iterator[None]:
    """PyAV drops FFmpeg's log unless it has a level."""
    level = av.logging.get_level()
    av.logging.set_level(max(least, level or 0))
    try:
        yield
    finally:
        av.logging.set_level(level)


def is_animated_avif(container: InputContainer) -> bool:
    return container.metadata.get("major_brand") == "avis" and any(one.frames > 1 for one in container.streams.video)


def is_cover(stream: Stream) -> bool:
    return bool(stream.disposition & Disposition.attached_pic)


def is_broadcast(container: InputContainer) -> bool:
    """Whether it is a stream such as MPEG-TS, which may begin and end anywhere, and whose clock may jump."""
    return bool(Flags(container.format.flags) & Flags.ts_discont)


def is_end_marker(packet: Packet) -> bool:
    """PyAV ends each stream with a packet that flushes its decoder. An empty one with a time is a repeated frame."""
    return not packet.size and packet.pts is None and packet.dts is None
