"""Carry a video's sound, subtitles, cover and fonts over to the output."""

from collections.abc import Callable, Iterator, Mapping
from typing import Protocol

import av
from av.container import InputContainer, OutputContainer
from av.stream import Stream
from av.subtitles.stream import SubtitleStream

from steadyframe.media.containers import Packet, is_cover, open_video
from steadyframe.media.excerpt import Excerpt
from steadyframe.media.sound import CopiedSound, TranscodedSound
from steadyframe.media.subtitles import Subtitles
from steadyframe.media.tags import copy_track_tags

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
