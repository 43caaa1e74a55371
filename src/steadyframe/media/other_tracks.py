"""Carry a video's sound and subtitles over to the output."""

import io
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import av
from av.container import InputContainer, OutputContainer
from av.stream import Stream

from steadyframe.errors import warn

_TRANSCODED_RATE = 48_000
_BITS_PER_CHANNEL = 96_000


class OtherTracks:
    """Tracks are copied bit for bit where the container can hold them. Otherwise sound is transcoded, and the rest
    is dropped. Both are warned of here, before any frame is made."""

    def __init__(self, source: InputContainer, output: OutputContainer, path: Path) -> None:
        self._output = output
        self._copied: dict[int, Stream] = {}
        self._transcoded: dict[int, av.AudioStream] = {}
        pictures = next(s for s in source.streams.video if not s.disposition & av.stream.Disposition.attached_pic)
        for track in source.streams:
            if track.index != pictures.index:
                self._add(track, path)
        output.metadata.update(source.metadata)
        if chapters := source.chapters():
            output.set_chapters(chapters)
        kept = [source.streams[index] for index in [*self._copied, *self._transcoded]]
        # The pictures are demuxed too, so that a sparse subtitle track cannot run the source far ahead.
        self._packets: Iterator[av.Packet[Any]] = source.demux([pictures, *kept]) if kept else iter(())

    def copy_until(self, time_s: Fraction | None) -> None:
        """Write packets until the source passes `time_s` (None: its end), so that the file stays interleaved."""
        for packet in self._packets:
            index, stamp = packet.stream.index, packet.pts if packet.dts is None else packet.dts
            past = time_s is not None and stamp is not None and stamp * packet.time_base > time_s
            if index in self._transcoded:
                for sound in packet.decode():
                    self._output.mux(self._transcoded[index].encode(sound))
            elif index in self._copied and packet.size:
                packet.stream = self._copied[index]
                self._output.mux(packet)
            if past:
                return
        if time_s is None:
            for track in self._transcoded.values():
                self._output.mux(track.encode(None))

    def _add(self, track: Stream, path: Path) -> None:
        codec = track.codec_context.name if track.codec_context else "unknown"
        named = f"{track.type} track {track.index} ({codec})"
        added: Stream
        if track.type in ("audio", "subtitle", "attachment") and _fits(track, path):
            added = self._copied[track.index] = self._output.add_stream_from_template(track)
        elif isinstance(track, av.AudioStream) and track.codec_context:
            encoder = "libopus" if path.suffix.lower() == ".webm" else "aac"
            layout = av.AudioLayout(f"{track.channels}c")  # the usual layout for this many channels
            added = self._output.add_stream(encoder, _TRANSCODED_RATE, layout=layout)
            self._transcoded[track.index] = cast(av.AudioStream, added)
            added.codec_context.bit_rate = _BITS_PER_CHANNEL * track.channels
            warn(f"A {path.suffix} file cannot hold {named}, so it is transcoded with {encoder}.")
        else:
            warn(f"The {named} is dropped, as it cannot be copied into a {path.suffix} file.")
            return
        added.metadata.update(track.metadata)
        added.disposition = track.disposition


def _fits(track: Stream, path: Path) -> bool:
    """Ask the muxer itself, by writing a header to memory."""
    scratch = io.BytesIO()
    scratch.name = path.name
    try:
        with av.open(scratch, "w") as trial:
            trial.add_stream_from_template(track)
            trial.start_encoding()
    except (ValueError, av.FFmpegError):
        return False
    return True
