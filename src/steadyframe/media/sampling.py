"""Frames and short stretches from all through a clip, passing over those that are blank."""

import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from steadyframe.image.blank import content, has_content
from steadyframe.image.pixels import Pixels
from steadyframe.media.clip import Clip
from steadyframe.media.frame import ClipFrame

_TRIES_IN_A_PART = 4
_SEARCHED_FRAMES = 2000


class Stretch(NamedTuple):
    start: int
    length: int


def frames_of(clip: Clip, stretch: Stretch) -> Iterator[ClipFrame]:
    with contextlib.closing(clip.frames(stretch.start)) as frames:
        yield from itertools.islice(frames, stretch.length)


def frame_at(clip: Clip, index: int) -> ClipFrame | None:
    """None past the last frame that can be decoded."""
    with contextlib.closing(clip.frames(index)) as frames:
        return next(frames, None)


def places_with_content(clip: Clip, count: int) -> list[int]:
    """The index of a frame in each of `count` equal parts, but for the parts that are blank.

    A clip that is blank in every place gives its fullest frame.
    """
    total, linear = clip.info.frames, clip.info.linear
    edges = sorted({total * part // count for part in range(count + 1)})

    parts = (range(first, end, math.ceil((end - first) / _TRIES_IN_A_PART)) for first, end in itertools.pairwise(edges))
    with clip.reading() as read:
        full = ((index for index in part if has_content(read(index).pixels, linear=linear)) for part in parts)
        found = [index for part in full for index in itertools.islice(part, 1)]
    if found:
        return found
    fullness = [content(frame.pixels, linear=linear) for frame in frames_of(clip, Stretch(0, _SEARCHED_FRAMES))]
    fullish = [index for index, share in enumerate(fullness) if share >= max(fullness) / 2]
    return sorted({fullish[len(fullish) * part // count] for part in range(count)})


def sample_frames(clip: Clip, count: int) -> Iterator[Pixels]:
    places = places_with_content(clip, count)
    with clip.reading() as read:
        yield from (read(index).pixels for index in places)


def stretches(clip: Clip, frames: int, length: int) -> list[Stretch]:
    """About `frames` frames in all, in stretches of about `length`. Those that touch are joined."""
    total = clip.info.frames
    starts = places_with_content(clip, max(1, round(min(frames, total) / length)))
    found: list[Stretch] = []
    for index, (start, limit) in enumerate(itertools.pairwise([*starts, total])):
        taken = min(math.ceil(frames / (len(starts) - index)), limit - start)
        frames -= taken
        if found and sum(found[-1]) == start:
            start, taken = found[-1].start, found.pop().length + taken
        found.append(Stretch(start, taken))
    return found
