"""Which frames a video has and when each is shown, from its packets alone.

Every reader of a file works from this one table, so frame 90,000 is the same frame at the same time, whether it was
reached by playing or by seeking. Times are in ticks of the stream's time base.
"""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

PACKET = np.dtype([(name, np.int64) for name in ("pts", "dts", "position", "size", "duration", "key", "shown")])
NO_TIME = -(2**62)
MOST_REORDERED = 16
"""How far from its place in presentation order a codec may store a frame."""

# As in ffmpeg, a clock has restarted if it goes back by STEP_BACK_S or, in a broadcast, forward by LEAP_S.
STEP_BACK_S = Fraction(1, 10)
LEAP_S = 10

_MOST_HOLES = 0.05
_TRAILING_FRAMES = 3
"""A copy that was cut short among B-frames has a hole in its last few frames, which is not damage."""

PacketTable = NDArray[np.void]
Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Timeline:
    indices: Integers
    """For each packet, the index of its frame. Negative if it has none."""
    ticks: Integers
    """For each frame, and then for the end. They rise strictly."""
    offsets: tuple[int, ...]
    """What was added to the file's own times, from each start of its clock on."""

    def __len__(self) -> int:
        return len(self.ticks) - 1

    def without_first(self, count: int) -> "Timeline":
        return replace(self, indices=self.indices - count, ticks=self.ticks[count:])

    def shifted(self, ticks: int) -> "Timeline":
        return replace(self, ticks=self.ticks + ticks, offsets=tuple(offset + ticks for offset in self.offsets))

    def holes(self) -> list[int]:
        """The frames after which some are missing, if the rate is otherwise constant."""
        steps = np.diff(self.ticks[:-_TRAILING_FRAMES])
        ratios = steps / (np.median(steps) if len(steps) else 1)
        is_constant = np.count_nonzero(np.abs(ratios - 1) > 0.25) <= _MOST_HOLES * len(steps)
        return np.flatnonzero(ratios > 1.75).tolist() if is_constant else []

    def gap_near(self, packet: int) -> int:
        """The last frame before the first hole in time around a packet or, with no hole, the packet's own frame."""
        own = int(self.indices[: packet + 1].max(initial=0))
        steps, first = np.diff(self.ticks), max(0, own - MOST_REORDERED)
        holes = np.flatnonzero(steps[first : own + 4 * MOST_REORDERED] > 1.5 * np.median(steps))
        return first + int(holes[0]) if len(holes) else own


def timeline_of(packets: PacketTable, time_base: Fraction, rate: Fraction, *, broadcast: bool) -> Timeline:
    shown = packets[packets["shown"] == 1]
    period = 1 / (rate * time_base)
    stamps, offsets = _on_one_clock(_stamps(shown, period), shown, period, time_base, broadcast)
    order = np.argsort(stamps, kind="stable")
    places = np.argsort(order)
    if np.abs(places - np.arange(len(places))).max() > MOST_REORDERED:  # then the stamps say nothing of the order
        places = np.arange(len(places))
    indices = np.full(len(packets), -1)
    indices[packets["shown"] == 1] = places
    ticks = _strictly_rising(stamps[order], period)
    last = int(shown["duration"][order[-1]])
    if shown["pts"][order[-1]] == NO_TIME or last <= 0:
        last = max(1, round(period))
    return Timeline(indices, np.append(ticks, ticks[-1] + last), offsets)


def _stamps(packets: PacketTable, period: Fraction) -> Integers:
    """A time for each packet. AVI and MPEG-PS give only the times of decoding, and a raw stream gives none."""
    pts, dts = packets["pts"], packets["dts"]
    if NO_TIME not in pts:
        return pts.copy()
    steps = np.arange(len(packets))
    known = np.flatnonzero(dts != NO_TIME)
    if not len(known):
        return (steps * float(period)).round().astype(np.int64)
    nearest = known[np.maximum(np.searchsorted(known, steps, "right") - 1, 0)]
    stamps = dts[nearest] + ((steps - nearest) * float(period)).round().astype(np.int64)
    return stamps if pts[0] == NO_TIME else stamps + (pts[0] - stamps[0])


def _on_one_clock(
    stamps: Integers, packets: PacketTable, period: Fraction, time_base: Fraction, broadcast: bool
) -> tuple[Integers, tuple[int, ...]]:
    """Wherever the clock restarts, go on from the end of what came before. One stray time is no restart."""
    # Only decoding times and those of keyframes always rise in an intact file. B-frames reorder the others.
    marks = np.flatnonzero((packets["dts"] != NO_TIME) if broadcast else packets["key"])
    clock_s = (packets["dts"] if broadcast else stamps)[marks] * float(time_base)
    if not broadcast:  # keyframes are far apart, so each is compared with the packet before it
        before_s = stamps[np.maximum(marks - 1, 0)] * float(time_base)
    else:
        before_s = np.append(clock_s[:1], clock_s[:-1])
    jumps = (clock_s < before_s - float(STEP_BACK_S)) | (broadcast & (clock_s > before_s + LEAP_S))
    offsets, tick = [0], max(1, round(period))
    for mark in marks[jumps]:
        before, after = stamps[max(0, mark - MOST_REORDERED) : mark], stamps[mark : mark + MOST_REORDERED]
        end = int(before.max()) + tick
        if len(after) > 1 and 0 <= after[1:].min() - end <= 2 * tick:
            stamps[mark] = end
        elif shift := end - int(after.min()):
            stamps[mark:] += shift
            offsets.append(offsets[-1] + shift)
    return stamps, tuple(offsets)


def _strictly_rising(ticks: Integers, period: Fraction) -> Integers:
    """Frames that share a time are spread out up to the next one.

    >>> _strictly_rising(np.array([0, 40, 40, 120, 120]), Fraction(40)).tolist()
    [0, 40, 80, 120, 160]
    """
    steps = np.arange(len(ticks))
    values, firsts = np.unique(ticks - ticks[0], return_index=True)
    end = values[-1] + (len(ticks) - firsts[-1]) * float(period)
    spread = np.interp(steps, [*firsts, len(ticks)], [*values, end]).round().astype(np.int64)
    return ticks[0] + np.maximum.accumulate(spread - steps) + steps
