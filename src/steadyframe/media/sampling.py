"""Frames and short stretches from all through a clip, passing over those that are blank."""

import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from steadyframe.image.flow import guide_of
from steadyframe.image.pixels import Pixels
from steadyframe.media.clip import Clip, ClipFrame

PROBED_FRAMES = 8
"""The frames from which the kind of an output is found."""

_TRIES_IN_A_PART = 4
_SEARCHED_FRAMES = 2000

_LEAST_VISIBLE = 1.5 / 255
_LEAST_CONTENT = 0.15


class Stretch(NamedTuple):
    start: int
    length: int


def frames_of(clip: Clip, stretch: Stretch) -> Iterator[ClipFrame]:
    with contextlib.closing(clip.frames(stretch.start)) as frames:
        yield from itertools.islice(frames, stretch.length)


def frames_with_content(clip: Clip, count: int) -> Iterator[tuple[int, Pixels]]:
    """A frame from each of `count` equal parts, with its index, but for the parts that are blank.

    A clip that is blank in every place gives the frames that have the most content.
    """
    edges, is_blank = sorted({clip.info.frames * part // count for part in range(count + 1)}), True
    with clip.reading() as read:
        for first, end in itertools.pairwise(edges):
            for index in range(first, end, math.ceil((end - first) / _TRIES_IN_A_PART)):
                if has_content(pixels := read(index).pixels, linear=clip.info.linear):
                    is_blank = False
                    yield index, pixels
                    break
        if is_blank:
            yield from ((index, read(index).pixels) for index in _with_most_content(clip, count))


def sample_frames(clip: Clip, count: int) -> Iterator[Pixels]:
    return (pixels for _, pixels in frames_with_content(clip, count))


def stretches(clip: Clip, frames: int, length: int) -> list[Stretch]:
    """About `frames` frames in all, in stretches of about `length`. Those that touch are joined."""
    total = clip.info.frames
    starts = [index for index, _ in frames_with_content(clip, max(1, round(min(frames, total) / length)))]
    found: list[Stretch] = []
    for index, (start, limit) in enumerate(itertools.pairwise([*starts, total])):
        taken = min(math.ceil(frames / (len(starts) - index)), limit - start)
        frames -= taken
        if found and sum(found[-1]) == start:
            start, taken = found[-1].start, found.pop().length + taken
        found.append(Stretch(start, taken))
    return found


def _with_most_content(clip: Clip, count: int) -> list[int]:
    frames = frames_of(clip, Stretch(0, min(clip.info.frames, _SEARCHED_FRAMES)))
    contents = np.array([content(frame.pixels, linear=clip.info.linear) for frame in frames])
    best = np.flatnonzero(contents >= contents.max() / 2).tolist()
    return sorted({best[len(best) * part // count] for part in range(count)})


def content(frame: Pixels, *, linear: bool = False) -> float:
    """The share of the frame that stands out from its commonest tone, however dark the frame is."""
    small = guide_of(frame, 128 * 128, linear=linear)
    apart = np.abs(small - np.median(small, axis=(0, 1))).max(2)
    return float(np.mean(apart > max(_LEAST_VISIBLE, 0.03 * np.quantile(apart, 0.99))))


def has_content(frame: Pixels, *, linear: bool = False) -> bool:
    return content(frame, linear=linear) > _LEAST_CONTENT
