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
    """Looks at the opening, or at the middle if that is black or still. A frame may also have been lost on the way,
    which shows at the end."""
    lengths = source.info.frames, processed.info.frames
    reach = min(abs(lengths[0] - lengths[1]) + _LEAST_SEARCHED, _MOST_SEARCHED)
    last = max(0, min(lengths) - _COMPARED - 1)
    for starts in ([0, last // 2], [last] if to_the_end else []):
        for start in starts:
            if offset := _offset_at(source, processed, start, reach):
                shown = max(start, -offset)
                raise SteadyframeError(
                    f"Frame {shown} of {processed.info.path} ({lengths[1]} frames) shows frame {shown + offset} of the "
                    f"source {source.info.path} ({lengths[0]} frames): an offset of {offset}. Trim them to match."
                )
            if offset == 0:
                break


def _offset_at(source: Clip, processed: Clip, start: int, reach: int) -> int | None:
    """None if nothing shows it: a model may restyle a picture past recognition."""
    # At the opening there is nothing earlier in the source to try, so more of the processed clip is read.
    first, count = max(0, start - reach), _COMPARED + max(0, reach - start)
    before, after = _changes(source, first, start - first + _COMPARED + reach), _changes(processed, start, count)
    likeness = np.abs(after @ before.T)
    diagonals = {offset: likeness.diagonal(start - first + offset) for offset in range(-reach, reach + 1)}
    scores = {offset: one.mean() for offset, one in diagonals.items() if len(one) >= _COMPARED // 2}
    if 0 not in scores or scores[best := max(scores, key=scores.__getitem__)] < _CONVINCING:
        return None
    return best if 1 - scores[best] < _CONVINCING * (1 - scores[0]) - 0.01 else 0


def _changes(clip: Clip, start: int, count: int) -> Pixels:
    """A unit vector for each step from frame to frame."""
    with closing(clip.frames(start)) as frames:
        small = [resized(as_grey(frame.pixels), _THUMBNAIL).ravel() for frame in itertools.islice(frames, count + 1)]
    # Flicker of the whole frame's brightness is no clue, so each frame is first brought to one mean and spread.
    return _normalized(np.diff(_normalized(np.array(small)), axis=0))


def _normalized(rows: Pixels) -> Pixels:
    rows = rows - rows.mean(1, keepdims=True)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + np.float32(1e-4))
