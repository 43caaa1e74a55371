"""Find the size of frame at which a model sees things."""

import itertools
from collections.abc import Sequence

import cv2
import numpy as np

from steadyframe.image.pixels import Pixels, resized
from steadyframe.kinds.kind import Change
from steadyframe.media.inputs import Material
from steadyframe.models.runner import Runner

_SIDES = (128, 192, 256, 320, 384)
"""Past the last, a step costs more than it teaches."""
_NO_CHANGE = Change(0, 0, np.zeros(0))


def find_scene_px(runner: Runner, frames: Sequence[Pixels], shown: Material) -> int:
    """A short side. That of the user's clips if it is small, and else where the model's answer depends least on it."""
    own_size = runner.model.geometry.fixed_input
    of_clips = [min(clip.info.width, clip.info.height) for clip in shown.clips]
    largest = min(own_size) if own_size else int(np.median(of_clips or [min(frame.shape[:2]) for frame in frames]))
    sides = [side for side in _SIDES if side <= largest]
    if runner.model.geometry.fixed_output or len(sides) < 3 or (of_clips and largest <= _SIDES[-1]):
        return min(max(32, largest // 16 * 16), _SIDES[-1])
    outputs = [[_output_at(runner, frame, side) for frame in frames] for side in sides]
    with_next = [_agreement(runner, *pair) for pair in itertools.pairwise(outputs)]
    return sides[1 + int(np.argmax(np.convolve(with_next, [1, 1], "valid")))]


def _output_at(runner: Runner, frame: Pixels, short_side: int) -> Pixels:
    """Brought to one small size, whatever size the model saw."""

    def size_at(side: int) -> tuple[int, int]:
        height, width = (round(length * side / min(frame.shape[:2])) for length in frame.shape[:2])
        return width, height

    output = runner.judged(resized(frame, size_at(short_side)))
    return np.atleast_3d(
        np.asarray(cv2.resize(output[..., :3], size_at(_SIDES[0]), interpolation=cv2.INTER_NEAREST_EXACT))
    )


def _agreement(runner: Runner, these: list[Pixels], those: list[Pixels]) -> float:
    likeness = np.sum([runner.kind.likeness(*pair) for pair in zip(these, those, strict=True)], axis=0)
    return runner.kind.compare(likeness, _NO_CHANGE, _NO_CHANGE).agreement
