"""Encode frames into segments, then join those without encoding them again, and mux in the other tracks.

A segment is a Matroska file of evenly spaced frames, which get their true times when they are joined.
"""

import errno
import heapq
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer
from av.video.reformatter import VideoReformatter

from steadyframe.errors import SteadyframeError, option
from steadyframe.media.clip import ClipFrame, ClipInfo
from steadyframe.media.tracks.excerpt import Excerpt
from steadyframe.media.tracks.remux import Remuxer, TrackPlan, copy_tags
from steadyframe.media.video.codecs import family_of
from steadyframe.media.video.demux import Packet, damaged_segment, open_video, read_errors
from steadyframe.media.video.encoding import Encoding
from steadyframe.media.video.gif import write_gif
from steadyframe.media.video.pixel_formats import from_frame

_B_FRAME_DELAY = 2
"""With x264 and x265, a frame is decoded at most this many frames before its turn to be shown."""

os.environ.setdefault("SVT_LOG", "0")  # or the AV1 encoder prints a page for every segment


def write_segment(path: Path, frames: Iterable[ClipFrame], info: ClipInfo, encoding: Encoding) -> None:
    pixel_format, reformatter = av.VideoFormat(encoding.pixel_format), VideoReformatter()
    with open_output(path, "matroska") as output:
        stream = add_video_stream(output, info, encoding)
        places = itertools.count(-_B_FRAME_DELAY)

        def mux(packets: list[Packet]) -> None:
            for packet, place in zip(packets, places, strict=False):
                if encoding.encoder == "libx265":  # given under three frames, it leaves this time uninitialized
                    packet.dts = place
                output.mux(packet)

        for index, frame in enumerate(frames):
            converted = from_frame(frame, pixel_format, encoding.colour, reformatter, encoding.width)
            converted.time_base, converted.pts = 1 / encoding.rate, index
            mux(stream.encode(converted))
        mux(stream.encode(None))


def codec_of(segment: Path) -> str:
    with open_video(segment) as (_, stream):
        return stream.codec_context.codec.canonical_name


def add_video_stream(output: OutputContainer, info: ClipInfo, encoding: Encoding) -> av.VideoStream:
    options = encoding.options | {"chroma_sample_location": "left"}
    stream = output.add_stream(encoding.encoder, encoding.rate, options, time_base=1 / encoding.rate)
    assert isinstance(stream, av.VideoStream)
    encoder, colour = stream.codec_context, encoding.colour
    encoder.width, encoder.height, encoder.pix_fmt = encoding.width, info.height, encoding.pixel_format
    encoder.sample_aspect_ratio = encoding.pixel_aspect
    encoder.colorspace, encoder.color_range = colour.matrix, colour.range_tag
    encoder.color_primaries, encoder.color_trc = colour.primaries, colour.transfer
    encoder.thread_type = "AUTO"
    if family_of(encoding.codec) == "hevc" and output.format.name != "matroska":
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


@dataclass(frozen=True)
class SourceTracks:
    """The tracks to mux with the video, and how."""

    excerpt: Excerpt
    plan: TrackPlan


def join(
    path: Path,
    segments: Sequence[tuple[Path, int]],
    info: ClipInfo,
    encoding: Encoding,
    time_of: Callable[[int], Fraction],
    others: SourceTracks | None,
) -> None:
    """`segments` are files with their numbers of frames. `time_of` gives each frame's time, and then the end's."""
    with ExitStack() as stack:
        output = stack.enter_context(open_output(path, encoding.container.muxer))
        if encoding.codec == "gif":
            write_gif(output, segments, time_of)
            return
        stream = add_video_stream(output, info, encoding)
        stream.time_base = info.time_base
        stream.codec_context.open()
        with open_video(segments[0][0]) as (_, first):  # Matroska has put the packets and the header in its own form
            stream.codec_context.extradata = first.codec_context.extradata
        delay = _B_FRAME_DELAY if encoding.encoder.startswith("libx26") else 0
        packets: Iterable[Packet] = _timed(_video_packets(segments, stream, encoding.rate), time_of, info, delay)
        if others:
            source, video = stack.enter_context(others.excerpt.open())
            copy_tags(source, video, output, others.excerpt, info.rate)
            tracks = Remuxer(source, output, others.excerpt, others.plan).packets()
            packets = heapq.merge(packets, tracks, key=lambda packet: (packet.dts or 0) * float(packet.time_base))
        output.start_encoding()
        for packet in packets:
            output.mux(packet)


def _video_packets(segments: Sequence[tuple[Path, int]], stream: av.VideoStream, rate: Fraction) -> Iterator[Packet]:
    """The segments' packets, each with the index of its frame as its `pts`."""
    firsts = itertools.accumulate((count for _, count in segments), initial=0)
    for (path, count), first in zip(segments, firsts, strict=False):
        with open_video(path) as (container, video), read_errors(path):
            found = 0
            for packet in container.demux(video):
                if packet.pts is not None and (found := found + 1) <= count:
                    packet.pts = first + round(packet.pts * packet.time_base * rate)
                    packet.stream = stream
                    yield packet
            if found != count or video.codec_context.extradata != stream.codec_context.extradata:
                raise damaged_segment(path)


def _timed(
    packets: Iterable[Packet], time_of: Callable[[int], Fraction], info: ClipInfo, delay: int
) -> Iterator[Packet]:
    def ticks(index: int) -> int:
        return round(time_of(index) / info.time_base) if index >= 0 else ticks(0) + index * (ticks(1) - ticks(0))

    for place, packet in enumerate(packets):
        index = packet.pts or 0
        packet.time_base, packet.pts, packet.dts = info.time_base, ticks(index), ticks(place - delay)
        packet.duration = ticks(index + 1) - ticks(index)
        yield packet
