"""What a render reads: a source, the clip that was made of it, or both. One of them gives the timing and the sound."""

import bisect
import math
import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from steadyframe.errors import SteadyframeError, option, require, warn
from steadyframe.image.pixels import as_rgb
from steadyframe.media.arrays import ArrayClip
from steadyframe.media.clip import PIPE, ClipFrame, ClipInfo, Source, Time, clock, seconds_in
from steadyframe.media.colour import Colour
from steadyframe.media.images.folder import FrameFolder
from steadyframe.media.inputs import check_clip, open_clip
from steadyframe.media.sampling import PROBED_FRAMES, sample_frames
from steadyframe.media.tracks.excerpt import Excerpt
from steadyframe.media.video.reader import VideoFile
from steadyframe.render.alignment import Retimed, aligned, is_same_clip
from steadyframe.render.depth_layouts import Panels

Item = TypeVar("Item")

_ROUNDED_PX = 32
_MOST_STRETCH = 0.12
_LONGER_THAN_ANY_PIPE = 2**40
_HELD_PERIODS = Fraction(3, 2)


class Span(NamedTuple):
    """The frames to render, and the stretch of the clock's time that they fill."""

    frames: range
    """For a pipe with no end asked for, they run on past any end that it may have."""
    start_s: Fraction
    end_s: Fraction | None
    """None runs to the end of each track."""


@dataclass(frozen=True)
class Pair:
    source: Source | None
    processed: Source | None
    clock: Source
    """The one of them that gives the times."""
    info: ClipInfo
    """Of the processed clip, or else of the source, with the clock's timing."""

    @classmethod
    def open(cls, source: Any, processed: Any, fps: float | None, *, may_be_linear: bool = False) -> "Pair":
        """Each is a path, frames in memory or None. A source that `processed` itself shows counts as none."""
        one = None if source is None else _opened(source, fps, may_be_linear=may_be_linear)
        if processed is None:
            assert one is not None
            return cls(one, None, one, one.info)
        other = _opened(processed, fps, holds_outputs=True)
        if one is None or is_same_clip(one, other) or _holds_its_source(other, one):
            clock = _with_sound(one, other) if one and one.length == other.length else other
            return cls(None, other, clock, _timed(other.info, clock.info))
        aspect, colour = _pixel_aspect(one, other), other.info.colour
        if isinstance(other, FrameFolder | ArrayClip) and colour == Colour():  # they have no tags of their own
            colour = one.info.colour
        one = aligned(one, other, has_rate=fps is not None)
        clock = _with_sound(one, other)
        return cls(one, other, clock, replace(_timed(other.info, clock.info), pixel_aspect=aspect, colour=colour))

    @property
    def clips(self) -> list[Source]:
        return [clip for clip in (self.source, self.processed) if clip is not None]

    @property
    def length(self) -> int | None:
        """The frames that both have. None for a pipe alone, whose end is not known until it comes."""
        return min((clip.length for clip in self.clips if clip.length is not None), default=None)

    @property
    def is_piped(self) -> bool:
        return any(clip.length is None for clip in self.clips)

    @property
    def linear_source(self) -> bool:
        return self.clips[0].info.linear

    @property
    def video(self) -> VideoFile | None:
        """The file whose sound and other tracks go with the output."""
        clip = self.clock.clip if isinstance(self.clock, Retimed) else self.clock
        return clip if isinstance(clip, VideoFile) else None

    def timed(self, info: ClipInfo) -> ClipInfo:
        return _timed(info, self.clock.info)

    def span(self, start: Time | None, end: Time | None) -> Span:
        """The frames that come on from `start`, and before `end`.

        A frame that stays for longer than others do, as in a screen recording, is cut to the times that were asked for.
        """
        count, time_of = self.length or _LONGER_THAN_ANY_PIPE, self.clock.time_of
        start_s, end_s = seconds_in(start or 0, "start"), None if end is None else seconds_in(end, "end")
        first = bisect.bisect_left(range(count), start_s, key=time_of)
        stop = count if end_s is None else bisect.bisect_left(range(count), end_s, key=time_of)

        def is_held_at(time_s: Fraction, following: int) -> bool:
            if not following or time_s >= time_of(following):
                return False
            return time_of(following) - time_of(following - 1) > _HELD_PERIODS / self.info.rate

        if is_held_at(start_s, first):
            first -= 1
        else:
            start_s = time_of(first) if first else Fraction(0)
        if end_s is None or not is_held_at(end_s, stop):
            end_s = None if stop == (self.clock.length or count) else time_of(stop)
        if first >= stop:
            times = " and ".join(option(name, time) for name, time in (("start", start), ("end", end)) if time)
            length = "" if self.length is None else f", which is {clock(time_of(count))} long"
            raise SteadyframeError(f"With {times}, no frame is left of {self.clock.info.path}{length}.")
        if stop == count and not self.is_piped and len(self.clips) == 2:
            self._warn_of_the_rest([clip.info.frames for clip in self.clips])
        return Span(range(first, stop), start_s, end_s)

    def time_in(self, span: Span, index: int) -> Fraction:
        """When the output shows a frame. One past the last frame is its end."""
        time_s = self.clock.time_of(index)
        return max(span.start_s, time_s if span.end_s is None else min(time_s, span.end_s)) - span.start_s

    def excerpt(self, span: Span) -> Excerpt | None:
        """What plays with these frames."""
        if self.video is None:
            return None
        end_s, first = span.end_s, span.frames.start
        if isinstance(self.clock, Retimed):
            end_s, first = end_s or self.clock.end_s, self.clock.index_at(first)
        return self.video.excerpt(first, span.start_s, end_s)

    def name_of(self, index: int) -> str:
        """The stem of a frame's file in a folder of output. The last folder that is read gives its own names."""
        folders = [clip for clip in self.clips if isinstance(clip, FrameFolder)]
        return (folders[-1] if folders else self.clock).name_of(index)

    def frames(self, span: range, depth: int = 2) -> Generator[tuple[int, ClipFrame | None, ClipFrame], None, None]:
        """Each index, with the source's frame and the processed one. A source alone stands for both."""
        length = self.length or _LONGER_THAN_ANY_PIPE
        with ExitStack() as stack:
            readers = [stack.enter_context(prefetched(clip.frames(span.start), depth)) for clip in self.clips]
            for index in range(span.start, min(span.stop, length)):
                frames = [next(reader, None) for reader in readers]
                if frames[0] is None or frames[-1] is None:  # a pipe has ended
                    if len(frames) == 2:
                        self._warn_of_the_rest([index if one is None else length for one in frames])
                    return
                yield index, frames[0] if self.source else None, frames[-1]
            for clip, reader in zip(self.clips, readers, strict=True):
                if clip.length is None and span.stop >= length and next(reader, None):
                    warn(f"Standard input goes on after the other clip's {length} frames. The rest is left out.")

    def _warn_of_the_rest(self, lengths: list[int]) -> None:
        source, processed = self.clips
        if spare := max(lengths) - min(lengths):
            rate = f" at {float(self.info.rate):.4g} a second" if isinstance(source, Retimed) else ""
            warn(
                f"The source {source.info.path} has {lengths[0]} frames{rate}, but {processed.info.path} has "
                f"{lengths[1]}. The last {spare} are left out."
            )


def is_path(clip: object) -> bool:
    return isinstance(clip, str | os.PathLike)


def check_clips(clips: Iterable[Any], fps: float | None) -> list[Path]:
    """What can be refused without reading them. Returns the paths among them."""
    given = [clip for clip in clips if clip is not None]
    paths = [Path(clip) for clip in given if is_path(clip)]
    for path in paths:
        check_clip(path, None)
    if paths.count(PIPE) > 1:
        raise SteadyframeError("Only one clip can come from standard input. Give the other as a file.")
    require(fps is None or 0.01 <= fps <= 1000, "fps", fps, "from 0.01 to 1000")
    takes_a_rate = len(paths) < len(given) or any(path.is_dir() for path in paths)
    require(fps is None or takes_a_rate, "fps", fps, "left out for a video file, which keeps its own timing")
    return paths


@contextmanager
def prefetched(items: Iterable[Item], depth: int = 2) -> Iterator[Iterator[Item]]:
    """Make `items` on another thread, at most `depth` ahead of their use.

    An error there is raised here, intact. Leaving the block waits for one item at most, so nothing hangs.
    """
    source = iter(items)
    worker = ThreadPoolExecutor(1, thread_name_prefix="steadyframe")

    def results() -> Iterator[Item]:
        pending = deque(worker.submit(next, source, None) for _ in range(depth))
        while (item := pending.popleft().result()) is not None:
            pending.append(worker.submit(next, source, None))
            yield item

    try:
        yield results()
    finally:
        worker.shutdown(cancel_futures=True)
        if isinstance(source, Generator):
            source.close()


def _opened(clip: Any, fps: float | None, **as_arrays: bool) -> Source:
    if is_path(clip):
        return open_clip(Path(clip), fps if Path(clip).is_dir() else None)
    return ArrayClip(clip, fps, **as_arrays)


def _holds_its_source(processed: Source, source: Source) -> bool:
    stretch = processed.info.width * source.info.height / (processed.info.height * source.info.width)
    if 0.55 < stretch < 1.9:
        return False
    frames = [as_rgb(frame) for frame in sample_frames(processed, PROBED_FRAMES)]
    return frames[0].shape[2] == 3 and Panels.of(frames) is not None


def _timed(info: ClipInfo, clock: ClipInfo) -> ClipInfo:
    return replace(info, rate=clock.rate, time_base=clock.time_base, has_audio=clock.has_audio)


def _pixel_aspect(source_clip: Source, processed_clip: Source) -> Fraction:
    """A tool may have rounded the sides, and may have dropped the shape of the pixels or made them square."""
    source, processed = source_clip.info, processed_clip.info
    stretch = processed.width * source.height / (processed.height * source.width)
    as_stored, as_shown = (abs(math.log(stretch * by)) for by in (1, processed.pixel_aspect / source.pixel_aspect))
    allowed = min(_MOST_STRETCH, _ROUNDED_PX / processed.width + _ROUNDED_PX / processed.height)
    # In memory, outputs often still have the one size that their model gives. In a file, another shape is a crop.
    if min(as_stored, as_shown) > allowed and not isinstance(processed_clip, ArrayClip):
        raise SteadyframeError(
            f"The source {source.path} is {source.width}x{source.height}, but {processed.path} is "
            f"{processed.width}x{processed.height}, which is another shape. Crop or scale the source to match."
        )
    return source.pixel_aspect if as_stored < as_shown and processed.pixel_aspect == 1 else processed.pixel_aspect


def _with_sound(source: Source, processed: Source) -> Source:
    """The source, unless only the processed clip has sound, or has a timing of its own."""
    videos = [clip.clip if isinstance(clip, Retimed) else clip for clip in (source, processed)]
    if len({clip.audio_checksum for clip in videos if isinstance(clip, VideoFile) and clip.info.has_audio}) > 1:
        warn(
            f"The output gets the sound of {source.info.path}. That of {processed.info.path} differs, and is left out."
        )
    return max(source, processed, key=lambda clip: (clip.info.has_audio, clip.info.path.is_file(), clip.length is None))
