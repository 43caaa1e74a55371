"""The stretch of a video that its audio, subtitles and tags are taken from, and their packets on the output's clock."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Discard, Stream

from steadyframe.media.video.demux import Packet, demux, is_broadcast, is_cover, open_video
from steadyframe.media.video.timeline import LEAP_S, STEP_BACK_S

_MARGIN_S = 30
"""How far a packet may be stored from the video of the same time, and how long a subtitle may have been showing."""
_LEAD_IN_S = Fraction(1, 20)
"""Compressed audio needs the packet or two before its first."""


@dataclass(frozen=True)
class Excerpt:
    path: Path
    offsets_s: tuple[Fraction, ...]
    """Added to the file's times to give the output's: one for each time that the file's clock starts."""
    first_frame: int = 0
    length_s: Fraction | None = None
    """None runs to the end of each track."""
    probe_bytes: int = 0

    def open(self) -> AbstractContextManager[tuple[InputContainer, av.VideoStream]]:
        return open_video(self.path, self.probe_bytes)

    def packets(self, source: InputContainer, tracks: Sequence[Stream]) -> Iterator[Packet]:
        """The packets of `tracks` that play in the excerpt or prime its decoders, with rising times in each track."""
        clocks = {track.index: _TrackClock(track, self, is_broadcast(source)) for track in tracks}
        if self.first_frame and len(self.offsets_s) == 1 and (skipped_s := -self.offsets_s[0] - _MARGIN_S) > 0:
            with suppress(av.FFmpegError):  # then it is read from its start
                source.seek(int(skipped_s * av.time_base))
        for unwanted in (stream for stream in source.streams if stream.index not in clocks):
            unwanted.discard = Discard.all
        for packet in demux(source, tracks) if tracks else ():
            if not packet.size:
                continue
            if is_cover(packet.stream):
                packet.pts = packet.dts = 0
                yield packet
                continue
            clock = clocks[packet.stream_index]
            start, end = clock.retime(packet)
            if start < clock.stop and end > clock.lead_in:
                yield packet
            elif start > clock.stop + clock.margin:
                return


class _TrackClock:
    """Retimes one track's packets, in its time base. Where the file's clock restarts, it shifts as the video did."""

    def __init__(self, track: Stream, excerpt: Excerpt, broadcast: bool) -> None:
        second = 1 / (track.time_base or Fraction(1))
        self._offsets = [round(offset_s * second) for offset_s in excerpt.offsets_s]
        self._offset = self._offsets[0]
        self._step_back, self._leap = float(STEP_BACK_S * second), float(LEAP_S * second)
        self._continuous = track.type == "audio"
        self._may_leap = broadcast and self._continuous
        self._last: tuple[int, int] | None = None
        self.lead_in, self.margin = -float(_LEAD_IN_S * second * self._continuous), float(_MARGIN_S * second)
        self.stop = float("inf" if excerpt.length_s is None else excerpt.length_s * second)

    def retime(self, packet: Packet) -> tuple[int, int]:
        stamp, duration = packet.dts if packet.pts is None else packet.pts, packet.duration or 0
        if self._last is None:
            start = (stamp or 0) + self._offset
        elif stamp is None:
            start = self._last[1]
        else:
            start = self._after(stamp, *self._last)
        packet.pts = packet.dts = start
        self._last = start, start + duration
        return self._last

    def _after(self, stamp: int, last_start: int, last_end: int) -> int:
        gap = stamp + self._offset - last_start
        if gap < -self._step_back or (self._may_leap and gap > self._leap):
            self._offset = min(self._offsets, key=lambda offset: abs(stamp + offset - last_end))
            if self._may_leap and abs(stamp + self._offset - last_end) > self._leap:  # one corrupt timestamp
                return last_end
        # A muxer refuses times that do not rise. Packets that overlap are squeezed until they are back in step.
        squeezed = (last_end - last_start) // 4 if self._continuous else 0
        return max(stamp + self._offset, last_start + squeezed)
