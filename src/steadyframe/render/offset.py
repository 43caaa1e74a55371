"""Find whether a processed clip runs ahead of its source or behind it, from where and when the two change."""

import itertools
from contextlib import closing

import numpy as np

from steadyframe.errors import SteadyframeError
from steadyframe.image.pixels import Pixels, as_grey, resized
from steadyframe.media.clip import Clip

_COMPARED = 10
_LEAST_SEARCHED = 3
_MOST_SEARCHED = 64
_THUMBNAIL = (48, 32)
_CONVINCING = 0.5
"""The least likeness at an offset, and the most that it may leave of the unlikeness at none."""


def check_in_step(source: Clip, processed: Clip, *, to_the_end: bool) -> None:
    """Looks at the opening and, since a frame may have been lost on the way, at the end."""
    lengths = source.info.frames, processed.info.frames
    reach = min(abs(lengths[0] - lengths[1]) + _LEAST_SEARCHED, _MOST_SEARCHED)
    for start in {0, max(0, min(lengths) - _COMPARED - 1) if to_the_end else 0}:
        if offset := _offset_at(source, processed, start, reach):
            raise SteadyframeError(
                f"Frame {max(start, -offset)} of {processed.info.path} ({lengths[1]} frames) shows frame "
                f"{max(start, -offset) + offset} of the source {source.info.path} ({lengths[0]} frames): an offset of "
                f"{offset}. Trim them to match, frame for frame."
            )


def _offset_at(source: Clip, processed: Clip, start: int, reach: int) -> int:
    """0 unless the evidence is clear: a model may redraw a picture past recognition."""
    # At the opening there is nothing earlier in the source to try, so more of the processed clip is read.
    first, count = max(0, start - reach), _COMPARED + max(0, reach - start)
    before, after = _changes(source, first, start - first + _COMPARED + reach), _changes(processed, start, count)
    if not len(before) or not len(after):
        return 0
    likeness = np.abs(after @ before.T)
    diagonals = {offset: likeness.diagonal(start - first + offset) for offset in range(-reach, reach + 1)}
    scores = {offset: one.mean() for offset, one in diagonals.items() if len(one) >= min(_COMPARED // 2, len(after))}
    best = max(scores, key=scores.__getitem__, default=0)
    return best if scores.get(best, 0) > max(_CONVINCING, 1 - _CONVINCING * (1 - scores.get(0, 1)) + 0.01) else 0


def _changes(clip: Clip, start: int, count: int) -> Pixels:
    """A unit vector for each step from frame to frame."""
    with closing(clip.frames(start)) as frames:
        small = [resized(as_grey(frame.pixels), _THUMBNAIL).ravel() for frame in itertools.islice(frames, count + 1)]
    # Flicker of the whole frame's brightness is no clue, so each frame is first brought to one mean and spread.
    return _normalized(np.diff(_normalized(np.array(small)), axis=0))


def _normalized(rows: Pixels) -> Pixels:
    rows = rows - rows.mean(1, keepdims=True)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + np.float32(1e-4))
