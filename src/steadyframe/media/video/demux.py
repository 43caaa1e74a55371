"""Open a video file, and read its packets."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition

from steadyframe.errors import SteadyframeError
from steadyframe.media.clip import MAX_PIXELS, check_size

if TYPE_CHECKING:
    Packet = av.Packet[Any]
else:
    Packet = av.Packet

SIZE_LIMIT = {"max_pixels": str(2 * MAX_PIXELS)}
"""Opening a file may decode a frame, so the limit has to apply there too."""


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """The container and its video stream."""
    with read_errors(path):
        # An absolute path is never taken for a URL.
        container = av.open(str(path.absolute()), options=SIZE_LIMIT, metadata_errors="replace")
    with container:
        streams = [stream for stream in container.streams.video if not is_cover(stream)]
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


def is_cover(stream: av.stream.Stream) -> bool:
    return bool(stream.disposition & Disposition.attached_pic)


def is_broadcast(container: InputContainer) -> bool:
    """Whether it is a stream such as MPEG-TS, which may begin and end anywhere, and whose clock may jump."""
    return bool(Flags(container.format.flags) & Flags.ts_discont)


def is_end_marker(packet: Packet) -> bool:
    """PyAV ends each stream with a packet that flushes its decoder. An empty one with a time is a repeated frame."""
    return not packet.size and packet.pts is None and packet.dts is None
