"""Packets are not frames: some hold half of one, and some hold a picture that is never shown."""

from contextlib import suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av

from steadyframe.media.containers import Packet, open_video
from steadyframe.media.description import rate_of

_PROGRESSIVE = 1
_VP8_SHOW_FRAME = 0x10


class Framing:
    """Reads a stream's packets in turn."""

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
    """Camcorders and broadcasters give each of its fields a packet. MP4 does not say, so a frame is asked."""
    if decoder.name != "h264" or not decoder.framerate:
        return False
    if decoder.field_order:
        return decoder.field_order != _PROGRESSIVE
    with open_video(path) as (container, stream), suppress(av.InvalidDataError):
        return any(frame.interlaced_frame for frame in islice(container.decode(stream), 1))
    return False
