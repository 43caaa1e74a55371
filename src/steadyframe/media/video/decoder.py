"""Decode a video from any frame on, through whatever damage it has, and deinterlace it."""

import io
import itertools
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, cast

import av
import numpy as np
from av.container import InputContainer

from steadyframe.errors import warn
from steadyframe.media.video.demux import Packet, demux, is_broadcast, is_end_marker, open_video, read_errors
from steadyframe.media.video.pixel_formats import filter_graph, format_and_size
from steadyframe.media.video.timeline import MOST_REORDERED, NO_TIME, Integers, PacketTable

_CHROMA_SITING_ELEMENT = bytes.fromhex("55b781")
_MOST_REPEAT_BYTES = 8
"""Bytes in a packet that only says "the same again", as those of Theora and MPEG-4 can."""

IndexedFrame = tuple[int, av.VideoFrame]


class DecodedFrame(NamedTuple):
    number: int
    frame: av.VideoFrame
    damaged: bool


def decode(path: Path, packets: PacketTable, indices: Integers, start: int) -> Generator[DecodedFrame, None, None]:
    """A frame for every index from `start` on, or from the first that has one. One that is lost repeats the last."""
    keys, back = keyframes_for(start, packets, indices), 1
    while True:
        key = int(keys[-back]) if back <= len(keys) else 0
        with _opened_at(key, path, packets) as (stream, found), read_errors(path):
            frames = _in_order(
                _decoder_for(stream), enumerate(itertools.islice(found, len(packets) - key), key), indices
            )
            first = next(frames, None)
            if key == 0 or (first and first.number <= start):
                yield from (one for one in itertools.chain([first], frames) if one and one.number >= start)
                return
        back *= 2  # that keyframe was damaged, or falsely marked


def keyframes_for(start: int, packets: PacketTable, indices: Integers) -> Integers:
    """The packets from which decoding gives the frame at `start`."""
    margin = 0 if packets["key"].all() else MOST_REORDERED  # frames just after a keyframe may need the one before it
    usable = (packets["key"] == 1) & (packets["position"] != NO_TIME)
    return np.flatnonzero(usable & (indices >= 0) & (indices <= start - margin))


@contextmanager
def _opened_at(key: int, path: Path, known: PacketTable) -> Iterator[tuple[av.VideoStream, Iterator[Packet]]]:
    """The video's packets from number `key` on. If seeking does not land there, the file is read from its start."""
    with open_video(path) as (container, stream):
        if (packets := _seek(key, container, stream, known) if key else _packets(container, stream)) is not None:
            yield stream, packets
            return
    with open_video(path) as (container, stream):
        yield stream, itertools.islice(_packets(container, stream), key, None)


def _seek(key: int, container: InputContainer, stream: av.VideoStream, known: PacketTable) -> Iterator[Packet] | None:
    pts, dts, position, size = (int(known[name][key]) for name in ("pts", "dts", "position", "size"))
    try:
        if is_broadcast(container) or pts == dts == NO_TIME:
            earlier = known["position"][: max(0, key - 2)]  # the parser needs a packet or two to synchronize
            container.seek(int(earlier.max(initial=0)), unsupported_byte_offset=True)
        else:
            container.seek(dts if pts == NO_TIME else pts, stream=stream)
        packets = _packets(container, stream)
        first = next((packet for packet in packets if (packet.pos or 0) >= position), None)
    except av.FFmpegError:
        return None
    # An edit list can show one packet twice.
    is_exact = (
        first is not None
        and (first.pos, first.size) == (position, size)
        and (is_broadcast(container) or first.pts in (pts, None))
    )
    return itertools.chain([first], packets) if first is not None and is_exact else None


def _packets(container: InputContainer, stream: av.VideoStream) -> Iterator[Packet]:
    return (packet for packet in demux(container, [stream]) if not is_end_marker(packet))


def _decoder_for(stream: av.VideoStream) -> av.VideoCodecContext:
    decoder = stream.codec_context
    with_alpha = {"vp8": "libvpx", "vp9": "libvpx-vp9"}.get(decoder.name)  # FFmpeg's own decoders drop alpha
    if with_alpha and "1" in (stream.metadata.get("alpha_mode"), stream.metadata.get("ALPHA_MODE")):
        decoder = cast(av.VideoCodecContext, av.CodecContext.create(with_alpha, "r"))
        for tag in ("colorspace", "color_range", "color_primaries", "color_trc"):
            setattr(decoder, tag, getattr(stream.codec_context, tag))
    if decoder.name == "h264":  # its error concealment is off when it has slice threads
        decoder.thread_count = 1
    if decoder is not stream.codec_context or not _has_chroma_siting(stream):
        decoder.options = {"chroma_sample_location": "left"}  # as players assume, where FFmpeg would take the centre
    return decoder


def _has_chroma_siting(stream: av.VideoStream) -> bool:
    """PyAV does not show this tag, but it shows in a Matroska header for the stream."""
    header = io.BytesIO()
    try:
        with av.open(header, "w", "matroska") as trial:
            trial.add_stream_from_template(stream, opaque=True)
            trial.start_encoding()
    except (ValueError, av.FFmpegError):  # raw video, as in Y4M
        return True
    return _CHROMA_SITING_ELEMENT in header.getvalue()


def _in_order(
    decoder: av.VideoCodecContext, packets: Iterator[tuple[int, Packet]], indices: Integers
) -> Generator[DecodedFrame, None, None]:
    """Number the frames in the order that the decoder gives them, which is right even where timestamps are wrong.

    The index that a frame brings from its packet serves only to show which frames are missing.
    """
    repeats: set[int] = set()
    decoded = _frames_of(decoder, packets, indices, repeats)
    last = next(decoded, None)
    if last is None:
        return
    waiting, arrived = deque([last]), {last.pts}
    for index in range(last.pts or 0, indices.max() + 1):
        while index not in arrived and len(waiting) <= MOST_REORDERED:
            if (frame := next(decoded, None)) is None:
                break
            if (frame.pts or 0) >= index and frame.pts not in arrived:
                waiting.append(frame)
                arrived.add(frame.pts)
        if index in arrived:
            arrived.remove(index)
            last = waiting.popleft()
            yield DecodedFrame(index, last, last.is_corrupt)
        else:
            yield DecodedFrame(index, last, index not in repeats)
        repeats.discard(index)


def _frames_of(
    decoder: av.VideoCodecContext, packets: Iterator[tuple[int, Packet]], indices: Integers, repeats: set[int]
) -> Iterator[av.VideoFrame]:
    """Frames with their index as `pts`. The indices of packets that may be mere repeats go into `repeats`."""
    for place, packet in itertools.chain(packets, [(0, None)]):
        if packet is not None:
            packet.pts = packet.dts = int(indices[place])
            if packet.size <= _MOST_REPEAT_BYTES:
                repeats.add(packet.pts)
            if not packet.size:  # it would tell the decoder that the stream has ended
                continue
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError as error:
            if isinstance(error, MemoryError) and decoder.name != "libdav1d":  # dav1d reports damage that way too
                raise
            continue  # `_in_order` finds the frame missing, and marks the damage
        yield from (frame for frame in frames if frame.pts is not None and frame.pts >= 0)


def progressive(frames: Iterable[IndexedFrame], path: Path) -> Iterator[IndexedFrame]:
    """Deinterlace the frames that need it, one for one. Each depends only on its neighbours, so seeking is exact."""
    before, warned = None, False
    for own, after in itertools.pairwise(itertools.chain(frames, [None])):
        assert own is not None
        index, frame = own
        if frame.interlaced_frame and not warned:
            warn(f"{path} is interlaced, so it is deinterlaced with bwdif.")
            warned = True
        yield index, _deinterlaced(before, frame, after[1] if after else None) if frame.interlaced_frame else frame
        before = frame


def _deinterlaced(before: av.VideoFrame | None, frame: av.VideoFrame, after: av.VideoFrame | None) -> av.VideoFrame:
    before, after = (one if one and format_and_size(one) == format_and_size(frame) else None for one in (before, after))
    graph = filter_graph(frame, ("bwdif", "mode=send_frame"))
    for one in [*filter(None, (before, frame, after)), None]:
        graph.vpush(one)
    if before:
        graph.vpull()
    return graph.vpull()
