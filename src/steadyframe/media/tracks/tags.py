"""Carry over titles, languages, chapters and timecode."""

import re
from fractions import Fraction

from av.container import InputContainer, OutputContainer
from av.stream import Stream

from steadyframe.media.tracks.excerpt import Excerpt

_OF_THE_OLD_FILE = re.compile("bps|duration|number_of_|_statistics|encoder|alpha_mode|rotate|vendor_id|timecode", re.I)


def copy_tags(
    source: InputContainer, pictures: Stream, output: OutputContainer, excerpt: Excerpt, rate: Fraction
) -> None:
    """The file's own, and those of its pictures, which are the output's first track."""
    output.metadata.update(_lasting(source.metadata))
    copy_track_tags(pictures, output.streams[0])
    everywhere = [pictures.metadata, source.metadata, *(track.metadata for track in source.streams)]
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
    added.metadata.update(_lasting(track.metadata))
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


def _lasting(tags: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in tags.items() if not _OF_THE_OLD_FILE.match(key)}
