"""Subtitle tracks, copied or converted."""

from collections.abc import Iterator
from fractions import Fraction
from typing import cast

import av
from av.container import OutputContainer
from av.subtitles.stream import SubtitleStream

from steadyframe.errors import warn
from steadyframe.media.containers import Packet
from steadyframe.media.times import clock


class Subtitles:
    """With an `encoder`, text is converted. A line that shows across an end of the excerpt is cut there."""

    def __init__(
        self, track: SubtitleStream, output: OutputContainer, length_s: Fraction | None, encoder: str | None
    ) -> None:
        self._track, self._length_s, self._converts = track, length_s, bool(encoder)
        if encoder is None:
            self.stream = output.add_stream_from_template(track)
        else:
            self.stream = cast(SubtitleStream, output.add_stream(encoder, time_base=Fraction(1, 1000)))
            track.codec_context.open(strict=False)
            header = track.codec_context.subtitle_header
            if header is None:
                raise ValueError("The subtitles are pictures")
            self.stream.codec_context.subtitle_header = header
        self._next_s = Fraction(0)
        # MP4 counts each line's time from the one before, so two cannot start together.
        self._least_step_s = Fraction(0 if output.format.name in ("matroska", "webm") else 1, 1000)

    def convert(self, packet: Packet | None) -> Iterator[Packet]:
        if packet is None:
            return
        tick_s, start = packet.time_base, packet.pts or 0
        start_s, end_s = max(self._next_s, start * tick_s), (start + (packet.duration or 0)) * tick_s
        if self._converts and (packet := self._converted(packet, start_s)) is None:
            return
        packet.stream, packet.time_base, packet.is_keyframe = self.stream, tick_s, True
        packet.pts = packet.dts = round(start_s / tick_s)
        packet.duration = max(0, round((min(end_s, self._length_s or end_s) - start_s) / tick_s))
        self._next_s = start_s + self._least_step_s
        yield packet

    def _converted(self, packet: Packet, time_s: Fraction) -> Packet | None:
        try:
            lines = self._track.codec_context.decode2(packet)
            return self.stream.codec_context.encode_subtitle(lines) if lines else None
        except av.InvalidDataError:
            warn(f"The subtitle at {clock(time_s)} in track {self._track.index} is damaged, and is left out.")
            return None
