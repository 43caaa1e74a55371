"""Read every packet of a video without decoding it. That is quick, and finds a truncated file before any work."""

import zlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import numpy as np

from steadyframe.errors import SteadyframeError
from steadyframe.media.containers import Packet, is_broadcast, is_end_marker, open_video, read_errors
from steadyframe.media.description import rate_of
from steadyframe.media.timeline import NO_TIME, PACKET, Packets

_END_TOLERANCE_S = 0.25
_PROGRESSIVE = 1
_SAMPLED_BYTES = 4096


@dataclass(frozen=True)
class Scan:
    packets: Packets
    """Those of the pictures, in the order of the file."""
    rate: Fraction
    skips: list[int]
    """How many of them had been read at each place where the demuxer met damage."""
    checksum: int
    sound_checksum: int


def scan(path: Path) -> Scan:
    rows, skips, checksums = array("q"), [], defaultdict[int, int](int)
    count, read_to, end_s, cut_short = 0, 0, 0.0, False
    with _complaints() as complaint_from, open_video(path) as (container, stream), read_errors(path):
        demuxer, fields = container.format.name, _may_have_fields(path, stream)
        rate, is_frame = stream.codec_context.framerate if fields else rate_of(stream), _frame_test(stream, fields)
        ticks_s = [float(one.time_base or 0) for one in container.streams]
        pictures, broadcast = stream.index, is_broadcast(container)
        # The colours of such a video come apart from its frames, and may change. It is only ever read from the start.
        has_palette = stream.codec_context.pix_fmt == "pal8"
        for packet in container.demux():
            if (complaint := complaint_from(demuxer)) and "prematurely" not in complaint:
                skips.append(count)
            if is_end_marker(packet):
                continue
            pts, dts, duration, index = packet.pts, packet.dts, packet.duration or 0, packet.stream_index
            if cut_short := packet.is_corrupt:
                skips.append(count)
            if (stamp := dts if pts is None else pts) is not None:
                end_s = max(end_s, (stamp + duration) * ticks_s[index])
            checksums[index] = zlib.crc32(memoryview(packet)[packet.size // 2 :][:_SAMPLED_BYTES], checksums[index])
            read_to = (packet.pos or 0) + packet.size
            if index == pictures:
                count += 1
                rows.extend((_or_none(pts), _or_none(dts), 0 if fields else duration, _or_none(packet.pos)))
                rows.extend((packet.size, packet.is_keyframe and not has_palette, is_frame(packet)))
        sound = sum(checksums[one.index] for one in container.streams.audio)
        # Each part of a fragmented MP4 leads to the next, so damage ends it, and its length is nowhere declared.
        if demuxer.startswith("mov") and not stream.frames and read_to < 0.9 * path.stat().st_size - _SAMPLED_BYTES:
            skips.append(count)
        declared_s = (container.duration or 0) / av.time_base
    ends_early = 0 < end_s < declared_s - max(_END_TOLERANCE_S, 2 * end_s / max(count, 1))
    if not broadcast and (cut_short or (ends_early and count not in skips)):
        raise SteadyframeError(
            f"{path} is truncated: it ends at {end_s:.2f} s of {declared_s:.2f} s. Copy or download it again, "
            "or keep what is there with: ffmpeg -i FILE -c copy NEW_FILE"
        )
    return Scan(np.frombuffer(rows, PACKET), rate, skips, zlib.crc32(rows, checksums[pictures]), sound)


def _may_have_fields(path: Path, stream: av.VideoStream) -> bool:
    """Camcorders and broadcasters give each field of interlaced H.264 a packet of its own."""
    decoder = stream.codec_context
    if decoder.name != "h264" or not decoder.framerate or decoder.field_order == _PROGRESSIVE:
        return False
    with open_video(path) as (container, pictures), suppress(av.InvalidDataError):
        return decoder.field_order > _PROGRESSIVE or any(
            one.interlaced_frame for one in islice(container.decode(pictures), 1)
        )
    return False


def _frame_test(stream: av.VideoStream, may_have_fields: bool) -> Callable[[Packet], bool]:
    """Tells, of each packet in turn, whether it begins a frame that is shown."""
    decoder, second_field = stream.codec_context, False
    is_vp8 = decoder.name == "vp8"
    field_ticks = Fraction(3, 4) / decoder.framerate / (stream.time_base or 1) if may_have_fields else 0

    def is_frame(packet: Packet) -> bool:
        nonlocal second_field
        if may_have_fields:
            if second_field:
                second_field = False
                return False
            second_field = 0 < (packet.duration or 0) < field_ticks
        hidden = is_vp8 and packet.size and not memoryview(packet)[0] & 0x10  # its show_frame bit
        return not (hidden or packet.is_discard)

    return is_frame


@contextmanager
def _complaints() -> Iterator[Callable[[str], str]]:
    """Matroska's demuxer steps over damage, and tells only the log. This gives a named part's error, if it is new."""
    level, (seen, _) = av.logging.get_level(), av.logging.get_last_error()

    def complaint_from(part: str) -> str:
        nonlocal seen
        before, (seen, last) = seen, av.logging.get_last_error()
        return last[2] if last and seen != before and last[1] == part else ""

    av.logging.set_level(av.logging.PANIC if level is None else level)
    try:
        yield complaint_from
    finally:
        av.logging.set_level(level)


def _or_none(value: int | None) -> int:
    return NO_TIME if value is None else value
