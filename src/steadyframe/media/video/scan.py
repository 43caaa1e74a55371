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
from steadyframe.media.video.demux import Packet, demux, is_broadcast, is_end_marker, log_level, open_video, read_errors
from steadyframe.media.video.pixel_formats import rate_of
from steadyframe.media.video.timeline import NO_TIME, PACKET, PacketTable

_END_TOLERANCE_S = 0.25
_SAMPLED_BYTES = 4096

_PROGRESSIVE = 1
_VP8_SHOW_FRAME = 0x10


@dataclass(frozen=True)
class Scan:
    packets: PacketTable
    """Of the video stream, in the order of the file."""
    rate: Fraction
    skips: list[int]
    """For each place where the demuxer skipped damage, the number of video packets before it."""
    checksum: int
    """Of the video packets and their times."""
    sampled_checksum: int
    """The same from 4 KB of each packet, as version 1 of a render's work folder stored it."""
    audio_checksum: int


def scan(path: Path) -> Scan:
    rows, skips, checksums = array("q"), [], defaultdict[int, int](int)
    count, read_to, end_s, cut_short, whole = 0, 0, 0.0, False, 0
    with _error_log() as new_error_from, open_video(path) as (container, stream), read_errors(path):
        demuxer, video, parser = container.format.name, stream.index, _FrameParser(path, stream)
        ticks_s = [float(one.time_base or 0) for one in container.streams]
        for packet in demux(container):
            error = new_error_from(demuxer)
            if packet.is_corrupt or (error and "prematurely" not in error):
                skips.append(count)
            if is_end_marker(packet):
                continue
            pts, dts, position, size, index = packet.pts, packet.dts, packet.pos, packet.size, packet.stream_index
            end_s = max(end_s, ((pts or dts or 0) + (packet.duration or 0)) * ticks_s[index])
            read_to, cut_short = (position or 0) + size, packet.is_corrupt
            checksums[index] = zlib.crc32(memoryview(packet)[size // 2 :][:_SAMPLED_BYTES], checksums[index])
            if index == video:
                rows.extend((_or_no_time(pts), _or_no_time(dts), _or_no_time(position), size, *parser.read(packet)))
                count, whole = count + 1, zlib.crc32(memoryview(packet), whole)
        # Each part of a fragmented MP4 leads to the next, so damage ends it, and its length is nowhere declared.
        if demuxer.startswith("mov") and not stream.frames and read_to < 0.9 * path.stat().st_size - _SAMPLED_BYTES:
            skips.append(count)
        declared_s = (container.duration or 0) / av.time_base
        ends_early = 0 < end_s < declared_s - max(_END_TOLERANCE_S, 2 * end_s / max(count, 1))
        if not is_broadcast(container) and (cut_short or (ends_early and count not in skips)):
            raise SteadyframeError(
                f"{path} is truncated: it ends at {end_s:.2f} s of {declared_s:.2f} s. Copy or download it again, "
                "or keep what is there with: ffmpeg -i FILE -c copy NEW_FILE"
            )
        audio = sum(checksums[one.index] for one in container.streams.audio)
    of_video = zlib.crc32(rows, whole), zlib.crc32(rows, checksums[video])
    return Scan(np.frombuffer(rows, PACKET), parser.rate, skips, *of_video, audio)


@contextmanager
def _error_log() -> Iterator[Callable[[str], str]]:
    """Matroska's demuxer skips damage and only logs it. This gives a component's last logged error, if it is new."""
    seen, _ = av.logging.get_last_error()

    def new_error_from(part: str) -> str:
        nonlocal seen
        before, (seen, last) = seen, av.logging.get_last_error()
        return last[2] if last and seen != before and last[1] == part else ""

    with log_level(av.logging.PANIC):
        yield new_error_from


def _or_no_time(value: int | None) -> int:
    return NO_TIME if value is None else value


class _FrameParser:
    """Tells which packets begin a frame. Some hold a second field, or a frame that is never shown."""

    def __init__(self, path: Path, stream: av.VideoStream) -> None:
        decoder = stream.codec_context
        self._may_have_fields = _is_interlaced_h264(path, decoder)
        self.rate = decoder.framerate if self._may_have_fields else rate_of(stream)
        self._field_ticks = Fraction(3, 4) / self.rate / (stream.time_base or 1)
        self._is_vp8, self._has_palette = decoder.name == "vp8", decoder.pix_fmt == "pal8"
        self._awaits_field = False

    def read(self, packet: Packet) -> tuple[int, bool, bool]:
        """Its frame's duration (0 if unknown), whether decoding can start at it, and whether it begins a frame."""
        duration, is_second_field = packet.duration or 0, self._awaits_field
        self._awaits_field = self._may_have_fields and not is_second_field and 0 < duration < self._field_ticks
        is_hidden = packet.is_discard or (self._is_vp8 and packet.size and not bytes(packet)[0] & _VP8_SHOW_FRAME)
        is_key = packet.is_keyframe and not self._has_palette  # a palette comes apart from the frames, and may change
        return 0 if self._awaits_field else duration, is_key, not (is_second_field or is_hidden)


def _is_interlaced_h264(path: Path, decoder: av.VideoCodecContext) -> bool:
    """Camcorders and broadcasters give each of its fields a packet. MP4 has no tag for it, so a frame is decoded."""
    if decoder.name != "h264" or not decoder.framerate:
        return False
    if decoder.field_order:
        return decoder.field_order != _PROGRESSIVE
    with open_video(path) as (container, stream), suppress(av.InvalidDataError):
        return any(frame.interlaced_frame for frame in islice(container.decode(stream), 1))
    return False
