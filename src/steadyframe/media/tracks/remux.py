"""Carry a video's sound, subtitles, cover and fonts over to the output."""

from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from typing import Protocol, cast

import av
from av.container import InputContainer, OutputContainer
from av.stream import Stream
from av.subtitles.stream import SubtitleStream

from steadyframe.errors import warn
from steadyframe.media.times import clock
from steadyframe.media.tracks.audio import CopiedSound, TranscodedSound
from steadyframe.media.tracks.excerpt import Excerpt
from steadyframe.media.tracks.tags import copy_track_tags
from steadyframe.media.video.containers import Packet, is_cover, open_video

Routes = Mapping[int, str | None]
"""For each track that is kept, by its index: the encoder that converts it, or None to copy it bit for bit."""


class _Carrier(Protocol):
    @property
    def stream(self) -> Stream: ...

    def convert(self, packet: Packet | None) -> Iterator[Packet]:
        """The output's packets for one of the source's. None is the track's end."""


class OtherTracks:
    """Adds the tracks to `output`, and then gives their packets."""

    def __init__(self, source: InputContainer, output: OutputContainer, excerpt: Excerpt, routes: Routes) -> None:
        self._source, self._excerpt = source, excerpt
        self._carriers: dict[int, _Carrier] = {}
        for index, encoder in routes.items():
            track = source.streams[index]
            if track.type == "attachment":
                output.add_stream_from_template(track)
            elif is_cover(track) and output.format.name == "matroska":
                _attach_cover(track, excerpt, output)
            else:
                self._carriers[index] = _carrier(track, output, excerpt, encoder)
                copy_track_tags(track, self._carriers[index].stream)

    def packets(self, listen: Callable[[Packet], bool] | None = None) -> Iterator[Packet]:
        """`listen` sees each of the source's packets first, and says whether to pass it on."""
        tracks = [self._source.streams[index] for index in self._carriers]
        for packet in filter(listen, self._excerpt.packets(self._source, tracks)):
            yield from self._carriers[packet.stream_index].convert(packet)
        for carrier in self._carriers.values():
            yield from carrier.convert(None)


def _carrier(track: Stream, output: OutputContainer, excerpt: Excerpt, encoder: str | None) -> _Carrier:
    if isinstance(track, av.AudioStream):
        if encoder:
            return TranscodedSound(track, output, excerpt.length_s, encoder)
        return CopiedSound(track, output, excerpt.length_s)
    if isinstance(track, SubtitleStream):
        return Subtitles(track, output, excerpt.length_s, encoder)
    return _Cover(track, output)


class _Cover:
    def __init__(self, track: Stream, output: OutputContainer) -> None:
        self.stream = output.add_stream_from_template(track, opaque=True)

    def convert(self, packet: Packet | None) -> Iterator[Packet]:
        if packet is not None:
            packet.stream = self.stream
            yield packet


def _attach_cover(track: Stream, excerpt: Excerpt, output: OutputContainer) -> None:
    """Matroska holds a cover as a file in its header."""
    kind = track.codec_context.name.replace("mjpeg", "jpeg")
    with open_video(excerpt.path) as (source, _):
        picture = bytes(next(source.demux(source.streams[track.index])))
    output.add_attachment(track.metadata.get("filename", f"cover.{kind}"), f"image/{kind}", picture)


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
