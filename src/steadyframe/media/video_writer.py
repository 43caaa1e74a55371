"""Encode pictures into a segment: a Matroska file of evenly spaced frames, which get their true times when joined."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import av
from av.container import OutputContainer
from av.video.reformatter import VideoReformatter

from steadyframe.errors import SteadyframeError, option
from steadyframe.media.clip import ClipInfo
from steadyframe.media.encoding import Encoding
from steadyframe.media.frame import ClipFrame
from steadyframe.media.video_frames import from_pixels

os.environ.setdefault("SVT_LOG", "0")  # or the AV1 encoder prints a page for every segment


def write_segment(path: Path, frames: Iterable[ClipFrame], info: ClipInfo, encoding: Encoding) -> None:
    layout, reformatter = av.VideoFormat(encoding.layout), VideoReformatter()
    with open_output(path, "matroska") as output:
        stream = add_pictures(output, info, encoding)
        for index, frame in enumerate(frames):
            converted = from_pixels(frame, layout, encoding.colour, reformatter, encoding.width)
            converted.time_base, converted.pts = 1 / info.rate, index
            output.mux(stream.encode(converted))
        output.mux(stream.encode(None))


def add_pictures(output: OutputContainer, info: ClipInfo, encoding: Encoding) -> av.VideoStream:
    options = encoding.options | {"chroma_sample_location": "left"}
    stream = output.add_stream(encoding.encoder, info.rate, options, time_base=1 / info.rate)
    assert isinstance(stream, av.VideoStream)
    encoder, colour = stream.codec_context, encoding.colour
    encoder.width, encoder.height, encoder.pix_fmt = encoding.width, info.height, encoding.layout
    encoder.sample_aspect_ratio = encoding.pixel_aspect
    encoder.colorspace, encoder.color_range = colour.matrix, colour.range_tag
    encoder.color_primaries, encoder.color_trc = colour.primaries, colour.transfer
    encoder.thread_type = "AUTO"
    if encoding.encoder == "libx265" and output.format.name != "matroska":
        encoder.codec_tag = "hvc1"  # Apple's players take no other
    return stream


@contextmanager
def encoding_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except av.FFmpegError as error:
        advice = "Free some space or choose another place"
        if not isinstance(error, OSError) and error.errno != errno.EFBIG:
            advice = f"The frames may be too large for the codec or for memory: try {option('height')} or a .mkv output"
        raise SteadyframeError(f"Could not write {path}: {error.strerror}. {advice}.") from error


@contextmanager
def open_output(path: Path, muxer: str) -> Iterator[OutputContainer]:
    output = av.open(str(path.absolute()), "w", muxer)
    try:
        yield output
        output.close()
    finally:
        with suppress(av.FFmpegError):  # a broken file fails to close too, which must not hide what broke it
            output.close()
