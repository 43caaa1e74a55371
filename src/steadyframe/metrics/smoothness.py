"""The paper's smoothness: sqrt(D(reference) / D(output)), where D is the energy of fast change at fixed pixels."""

import math

import numpy as np

from steadyframe.image.pixels import Pixels

SIGMA_S = 0.15
_SAMPLED_PIXELS = 16_384
_LONGEST_SHOT = 100
"""A longer one counts as several, so that memory does not grow with it."""


class FastChange:
    """D(v) = mean (v - temporal Gaussian of v)^2, within each shot. Large frames are sampled on a grid."""

    def __init__(self, fps: float) -> None:
        self._sigma = SIGMA_S * fps
        self._shot: Pixels = np.empty((_LONGEST_SHOT, 0), np.float32)
        self._length, self._total, self._count = 0, 0.0, 0

    def add(self, frame: Pixels, *, new_shot: bool) -> None:
        # An odd step cannot lock on to the period of a strided layer.
        step = math.ceil(math.sqrt(frame.shape[0] * frame.shape[1] / _SAMPLED_PIXELS)) | 1
        sample = frame[::step, ::step].ravel()
        if new_shot or self._length == _LONGEST_SHOT:
            self._end_shot()
        if self._shot.shape[1] != sample.size:
            self._shot = np.empty((_LONGEST_SHOT, sample.size), np.float32)
        self._shot[self._length] = sample
        self._length += 1

    @property
    def mean(self) -> float:
        self._end_shot()
        return self._total / self._count

    def _end_shot(self) -> None:
        video, time = self._shot[: self._length], np.arange(self._length, dtype=np.float32)
        weights = np.exp(-0.5 * ((time[:, None] - time) / self._sigma) ** 2)
        slow = weights / weights.sum(1, keepdims=True) @ video
        self._total += float(np.square(video - slow).sum(dtype=np.float64))
        self._length, self._count = 0, self._count + video.size


def smoothness(reference: FastChange, output: FastChange) -> float:
    """1 is as smooth as the reference, and less is rougher."""
    return math.sqrt((reference.mean + 1e-12) / (output.mean + 1e-12))
