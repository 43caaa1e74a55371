"""Remux a video's audio, subtitles, cover, fonts, tags, chapters and timecode into the output."""

import re
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from typing import Protocol, cast

import av
from av.container import InputContainer, OutputContainer
from av.stream import Stream
from av.subtitles.stream import SubtitleStream

from steadyframe.errors import warn
from steadyframe.media.clip import clock
from steadyframe.media.tracks.audio import AudioCopier, AudioTranscoder
from steadyframe.media.tracks.excerpt import Excerpt
from steadyframe.media.video.demux import Packet, is_cover

TrackPlan = Mapping[int, str | None]
"""For each track that is kept, by its index: the encoder that converts it, or None to copy it bit for bit."""

_STALE_TAGS = re.compile(
    "bps|duration|number_of_|_statistics|encoder|alpha_mode|rotate|vendor_id|timecode"
    "|major_brand|minor_version|compatible_brands",
    re.I,
)


class _TrackWriter(Protocol):
    @property
    def stream(self) -> Stream: ...

    def convert(self, packet: Packet | None) -> Iterator[Packet]:
        """The output's packets for one of the source's. None is the track's end."""


class Remuxer:
    """Adds the tracks to `output`, and then gives their packets."""

    def __init__(self, source: InputContainer, output: OutputContainer, excerpt: Excerpt, plan: TrackPlan) -> None:
        self._source, self._excerpt = source, excerpt
        self._writers: dict[int, _TrackWriter] = {}
        for index, encoder in plan.items():
            track = source.streams[index]
            if track.type == "attachment":
                output.add_stream_from_template(track)
            elif is_cover(track) and output.format.name == "matroska":
                _attach_cover(track, excerpt, output)
            else:
                self._writers[index] = _writer_for(track, output, excerpt, encoder)
                copy_track_tags(track, self._writers[index].stream)

    def packets(self, inspect: Callable[[Packet], bool] | None = None) -> Iterator[Packet]:
        """`inspect` sees each of the source's packets first, and says whether to pass it on."""
        tracks = [self._source.streams[index] for index in self._writers]
        for packet in filter(inspect, self._excerpt.packets(self._source, tracks)):
            yield from self._writers[packet.stream_index].convert(packet)
        for writer in self._writers.values():
            yield from writer.convert(None)


def _writer_for(track: Stream, output: OutputContainer, excerpt: Excerpt, encoder: str | None) -> _TrackWriter:
    if isinstance(track, av.AudioStream):
        if encoder:
            return AudioTranscoder(track, output, excerpt.length_s, encoder)
        return AudioCopier(track, output, excerpt.length_s)
    if isinstance(track, SubtitleStream):
        return _SubtitleWriter(track, output, excerpt.length_s, encoder)
    return _CoverWriter(track, output)


class _CoverWriter:
    def __init__(self, track: Stream, output: OutputContainer) -> None:
        self.stream = output.add_stream_from_template(track, opaque=True)

    def convert(self, packet: Packet | None) -> Iterator[Packet]:
        if packet is not None:
            packet.stream = self.stream
            yield packet


def _attach_cover(track: Stream, excerpt: Excerpt, output: OutputContainer) -> None:
    """Matroska holds a cover as a file in its header."""
    kind = track.codec_context.name.replace("mjpeg", "jpeg")
    with excerpt.open() as (source, _):
        picture = bytes(next(source.demux(source.streams[track.index])))
    output.add_attachment(track.metadata.get("filename", f"cover.{kind}"), f"image/{kind}", picture)


class _SubtitleWriter:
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


def copy_tags(source: InputContainer, video: Stream, output: OutputContainer, excerpt: Excerpt, rate: Fraction) -> None:
    """Copy the file's tags, timecode and chapters, and the tags of its video, which is the output's first track."""
    output.metadata.update(_without_stale(source.metadata))
    # Phones give the date, the place and the capture rate such keys, which QuickTime's older kind of tags cannot hold.
    if output.format.name in ("mov", "mp4", "ipod") and any(key.lower().startswith("com.") for key in output.metadata):
        output.container_options["movflags"] = "+use_metadata_tags"
    copy_track_tags(video, output.streams[0])
    everywhere = [video.metadata, source.metadata, *(track.metadata for track in source.streams)]
    if timecodes := [value for tags in everywhere for key, value in tags.items() if key.lower() == "timecode"]:
        output.streams[0].metadata["timecode"] = later_timecode(timecodes[0], excerpt.first_frame, rate)
    chapters = []
    for chapter in source.chapters():
        tick_s = chapter["time_base"] or Fraction(1)
        start, end = (chapter[edge] + round(excerpt.offsets_s[0] / tick_s) for edge in ("start", "end"))
        chapter["start"] = max(0, start)
        chapter["end"] = end if excerpt.length_s is None else min(end, round(excerpt.length_s / tick_s))
        if chapter["start"] < chapter["end"] or 0 <= start == end == chapter["end"]:
            chapters.append(chapter)
    output.set_chapters(chapters)


def copy_track_tags(track: Stream, added: Stream) -> None:
    added.metadata.update(_without_stale(track.metadata))
    added.disposition = track.disposition
    # A track's name is `title` to Matroska. MP4 gives it back as `name`, and most players show `handler_name`.
    if name := track.metadata.get("title") or track.metadata.get("name"):
        added.metadata.update(title=name, handler_name=name)


def later_timecode(timecode: str, frames: int, rate: Fraction) -> str:
    """A semicolon marks drop-frame timecode, which skips the first labels of nine minutes in ten.

    >>> later_timecode("01:00:00:20", 10, Fraction(25)), later_timecode("00:00:59;29", 1, Fraction(30000, 1001))
    ('01:00:01:05', '00:01:00;02')
    """
    if not frames or not (found := re.fullmatch(r"(\d\d):(\d\d):(\d\d)([:;.])(\d{2,3})", timecode)):
        return timecode
    hours, minutes, seconds, frame = (int(found[group]) for group in (1, 2, 3, 5))
    labels, minutes = max(1, round(rate)), 60 * hours + minutes
    skipped = 0 if found[4] == ":" else labels // 15
    count = (60 * minutes + seconds) * labels + frame - skipped * (minutes - minutes // 10) + frames
    tens, rest = divmod(count, 600 * labels - 9 * skipped)
    count += skipped * (9 * tens + max(0, rest - skipped) // (60 * labels - skipped))
    seconds, frame = divmod(count, labels)
    return f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{found[4]}{frame:02}"


def _without_stale(tags: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in tags.items() if not _STALE_TAGS.match(key)}
