"""Whether a processed clip lines up with its source, judged by where and when the two change."""

import bisect
import copy
import itertools
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from fractions import Fraction

import numpy as np

from steadyframe.errors import SteadyframeError, option, warn
from steadyframe.image.arrays import is_in_range
from steadyframe.image.flow import estimate_flow, guide_of, is_cut, pull
from steadyframe.image.pixels import Pixels, as_grey, is_grey, resized
from steadyframe.media.arrays import ArrayClip
from steadyframe.media.clip import Clip, ClipFrame, Source
from steadyframe.media.images.folder import FrameFolder
from steadyframe.media.sampling import Stretch, frames_of

_COMPARED = 10
"""Steps from frame to frame, in one comparison."""
_NEAR = 3
_FAR = 1000
"""The offsets that are searched, beyond the difference in length."""
_THUMBNAIL = (40, 40)
_CONVINCING = 0.5
"""The least likeness at an offset, and the most that it may leave of the unlikeness at none."""
_STANDS_OUT = 1.5
_PHASES = (Fraction(1, 2), Fraction(0), Fraction(1))
"""Tools that change the rate take the last frame before a time, and differ in how far into each period it lies."""
_FLOW_PIXELS = 160 * 120
_SWAPPED_TIMES = 5
_VISIBLE_CHANGE = 0.02**2

_TURNS: dict[str, Callable[[Pixels], Pixels]] = {
    "upside down": lambda pictures: pictures[:, ::-1, ::-1],
    "mirrored left to right": lambda pictures: pictures[:, :, ::-1],
    "flipped top to bottom": lambda pictures: pictures[:, ::-1],
    "turned a quarter to the left": lambda pictures: np.rot90(pictures, -1, (1, 2)),
    "turned a quarter to the right": lambda pictures: np.rot90(pictures, 1, (1, 2)),
}


class Retimed(Source):
    """A clip at the frame times of another. Its times stay its own, so its sound still fits."""

    def __init__(self, clip: Source, like: Source, phase: Fraction) -> None:
        self.clip, self._like, self._phase = clip, like, phase
        self._shift_s = clip.time_of(0) - like.time_of(0)
        count = round((clip.time_of(clip.info.frames) - clip.time_of(0)) * like.info.rate)
        self.info = replace(clip.info, frames=max(count, 1), rate=like.info.rate, time_base=like.info.time_base)
        if abs(count - like.info.frames) <= 1:  # the tool rounded the other way
            self.info = replace(self.info, frames=like.info.frames)

    @property
    def end_s(self) -> Fraction:
        return self.time_of(self.info.frames)

    def frames(self, start: int = 0) -> Generator[ClipFrame, None, None]:
        with self.clip.reading() as read:
            for index, repeats in itertools.groupby(map(self.index_at, range(start, self.info.frames))):
                yield from itertools.repeat(read(index), len(list(repeats)))

    def index_at(self, index: int) -> int:
        """Of the clip's own frame."""
        time_s = self.time_of(index) + self._phase / self.info.rate + self.clip.info.time_base * (not self._phase)
        return max(0, bisect.bisect_left(range(self.clip.info.frames), time_s, key=self.clip.time_of) - 1)

    def time_of(self, index: int) -> Fraction:
        known = min(index, self._like.length or index)
        return self._shift_s + self._like.time_of(known) + (index - known) / self.info.rate

    def checksum(self, frames: range) -> int:
        return self.clip.checksum(range(self.index_at(frames.start), self.index_at(frames.stop) + 1))


def is_same_clip(one: Source, other: Source) -> bool:
    """Whether they show the same pictures, in whatever kind of file. Most pairs differ at their first frame."""
    if one.length is None or one.length != other.length:
        return False
    if one.info.path.exists() and other.info.path.exists() and one.info.path.samefile(other.info.path):
        return True
    with closing(one.frames()) as these, closing(other.frames()) as those:
        return all(np.array_equal(a.pixels, b.pixels) for a, b in zip(these, those, strict=True))


def aligned(source: Source, processed: Source, *, has_rate: bool) -> Source:
    """The source with a frame for each processed one. `has_rate` says whether the user gave a rate for bare frames."""
    if source.length is not None and source.length != processed.length:
        source = _at_the_rate_of(processed, source, has_rate)
    last = max(0, min(source.info.frames, processed.info.frames) - _COMPARED - 1)
    # The opening may be black or still, and a frame that was lost on the way shows only at the end.
    start = next((start for start in (0, last // 2) if _are_in_step(source, processed, start)), None)
    if start is None:
        for opening in dict.fromkeys((0, last // 2)):
            _check_not_turned(source, processed, opening)
        opening = 0 if _steps(_thumbnails(processed, 0)).any(1).all() else last // 2
        _check_offsets(source, processed, opening, abs(source.info.frames - processed.info.frames) + _FAR)
    if source.info.frames != processed.info.frames and last:
        _check_offsets(source, processed, last, _COMPARED + _NEAR)
    if start is not None:
        _warn_if_swapped(source, processed, start)
    return source


def _at_the_rate_of(processed: Source, source: Source, has_rate: bool) -> Source:
    """A rate may be only a label, as when a tool writes every clip at 30 a second. So the pictures decide."""
    start = max(0, min(processed.info.frames, source.info.frames) // 2 - _COMPARED)
    wanted = _steps(_thumbnails(processed, start))

    def likeness(clip: Clip) -> float:
        return _likeness(wanted, _steps(_thumbnails(clip, start)))

    is_timed = [has_rate or not isinstance(clip, FrameFolder | ArrayClip) for clip in (source, processed)]
    if not all(is_timed):
        rate = source.info.rate * processed.info.frames / source.info.frames
        (at_that_rate := copy.copy(processed)).info = replace(processed.info, rate=rate)
        stretched = Retimed(source, at_that_rate, _PHASES[0])
        if is_timed[0] and _is_clearly_better(likeness(stretched), likeness(source)):
            raise SteadyframeError(
                f"{processed.info.path} seems to cover the whole source at about {float(rate):.3g} frames a second, "
                f"where the source has {float(source.info.rate):.4g}. Give its rate with {option('fps')}."
            )
        return source
    choices = [Retimed(source, processed, phase) for phase in _PHASES]
    if choices[0].index_at(last := min(choices[0].info.frames, processed.info.frames) - 1) == last:
        return source
    scores = {clip: likeness(clip) for clip in (source, *choices)}
    if scores[best := max(scores, key=scores.__getitem__)] > _CONVINCING / 2:
        return best
    return min(source, choices[0], key=lambda clip: abs(clip.info.frames - processed.info.frames))


def _are_in_step(source: Clip, processed: Clip, start: int) -> bool:
    """False also where nothing shows it: a model may restyle a picture past recognition."""
    scores = _likeness_by_offset(source, processed, start, _NEAR)
    at_none = scores.pop(0, 0)
    rival = max(scores.values(), default=0)
    return at_none >= max(_CONVINCING, rival) or at_none > max(_CONVINCING / 4, _STANDS_OUT * rival)


def _check_offsets(source: Clip, processed: Clip, start: int, reach: int) -> None:
    scores = _likeness_by_offset(source, processed, start, reach)
    offset = max(scores, key=scores.__getitem__, default=0)
    if offset and _is_clearly_better(scores[offset], scores.get(0, 1)):
        shown = start + max(0, -offset)
        raise SteadyframeError(
            f"Frame {shown} of {processed.info.path} ({processed.info.frames} frames) shows frame {shown + offset} of "
            f"the source {source.info.path} ({source.info.frames} frames): an offset of {offset}. Trim them to match."
        )


def _check_not_turned(source: Clip, processed: Clip, start: int) -> None:
    wanted, pictures = _steps(_thumbnails(source, start)), _thumbnails(processed, start)
    scores = {name: _likeness(wanted, _steps(turn(pictures))) for name, turn in _TURNS.items()}
    name = max(scores, key=scores.__getitem__)
    if _is_clearly_better(scores[name], _likeness(wanted, _steps(pictures))):
        raise SteadyframeError(
            f"{processed.info.path} is {name} beside the source {source.info.path}, as when a tool ignores a phone's "
            "rotation. Turn one of them to match."
        )


def _warn_if_swapped(source: Clip, processed: Clip, start: int) -> None:
    """Only a warning, since a denoiser's output is rightly steadier than its source. So is a map of any source."""
    if source.info.linear or processed.info.linear:
        return
    before = [guide_of(frame.pixels[..., :3], _FLOW_PIXELS) for frame in frames_of(source, _stretch(source, start, 6))]
    after = [
        guide_of(frame.pixels[..., :3], _FLOW_PIXELS)
        for frame in frames_of(processed, _stretch(processed, start, 6))
        if frame.pixels.shape[2] <= 4  # more channels are scores, of which three make no picture
    ]
    if (
        len(after) < 4
        or after[0].shape[2] != 3
        or not is_in_range(after[0])
        or (is_grey(after[0]) and not is_grey(before[0]))
    ):
        return
    size, errors = after[0].shape[1::-1], []
    for (earlier, later), pair in zip(itertools.pairwise(after), itertools.pairwise(before), strict=False):
        flow = estimate_flow(later, earlier, quick=True)
        if not is_cut(later, earlier, flow):
            pairs = [resized(one, size) for one in pair], (earlier, later)
            errors.append([np.square(new - pull(old, flow)).mean() / (new.var() + 1e-4) for old, new in pairs])
    of_source, of_processed = np.median(errors, axis=0) if errors else (0, 0)
    if of_source > _SWAPPED_TIMES * of_processed + _VISIBLE_CHANGE:
        warn(
            f"The source flickers far more than the processed clip ({processed.info.path}), so the two may be swapped. "
            "The source comes first, and then the clip to steady."
        )


def _is_clearly_better(likeness: float, than: float) -> bool:
    return likeness >= _CONVINCING and 1 - likeness < _CONVINCING * (1 - than) - 0.01


def _likeness_by_offset(source: Clip, processed: Clip, start: int, reach: int) -> dict[int, float]:
    """A few steps of each clip slide along the other. Only the likenesses are kept, so memory hardly grows."""
    scores = {}
    streams = [_each_thumbnail(clip, start, _COMPARED + 1 + reach) for clip in (source, processed)]
    openings = [list(itertools.islice(stream, _COMPARED + 1)) for stream in streams]
    for sign, fixed, searched in ((-1, 0, 1), (1, 1, 0)):
        wanted = _steps(np.array(openings[fixed]))
        passing = itertools.pairwise(itertools.chain(openings[searched], streams[searched]))
        likeness = np.array([np.abs(wanted @ _steps(np.array(pair))[0]) for pair in passing], ndmin=2)
        for offset in range(min(reach + 1, len(likeness))):
            if len(diagonal := likeness.diagonal(-offset)) >= _COMPARED // 2:
                scores[sign * offset] = float(diagonal.mean())
    return scores


def _likeness(steps: Pixels, others: Pixels) -> float:
    count = min(len(steps), len(others))
    return float(np.abs((steps[:count] * others[:count]).sum(1)).mean()) if count >= _COMPARED // 2 else 0


def _stretch(clip: Clip, start: int, count: int) -> Stretch:
    """No further than a pipe's opening, which is all of it that can be read twice."""
    return Stretch(min(start, clip.info.frames - 1), max(1, min(count, clip.info.frames - start)))


def _each_thumbnail(clip: Clip, start: int, count: int) -> Iterator[Pixels]:
    return (resized(as_grey(frame.pixels), _THUMBNAIL) for frame in frames_of(clip, _stretch(clip, start, count)))


def _thumbnails(clip: Clip, start: int) -> Pixels:
    return np.array(list(_each_thumbnail(clip, start, _COMPARED + 1)))


def _steps(thumbnails: Pixels) -> Pixels:
    """A unit vector for each step from frame to frame. Flicker of the whole frame's brightness is no clue, so each
    frame is first brought to one mean and spread."""
    return _normalized(np.diff(_normalized(thumbnails.reshape(len(thumbnails), -1)), axis=0))


def _normalized(rows: Pixels) -> Pixels:
    rows = rows - rows.mean(1, keepdims=True)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + np.float32(1e-4))
