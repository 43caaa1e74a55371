"""The paper's smoothness: sqrt(D(reference) / D(output)), where D is the energy of fast change at fixed pixels."""

import math

import torch
from torch import Tensor

SIGMA_S = 0.15
_SAMPLED_PIXELS = 16_384


class FastChange:
    """D(v) = mean (v - temporal Gaussian of v)^2, within each shot. Large frames are sampled on a grid."""

    def __init__(self, fps: float) -> None:
        self._sigma = SIGMA_S * fps
        self._shots: list[list[Tensor]] = []

    def add(self, frame: Tensor, *, new_shot: bool) -> None:
        # An odd step cannot lock on to the period of a strided layer.
        step = math.isqrt(frame.shape[2] * frame.shape[3] // _SAMPLED_PIXELS) | 1
        if new_shot:
            self._shots.append([])
        self._shots[-1].append(frame[..., ::step, ::step].flatten().cpu().clone())

    @property
    def mean(self) -> float:
        total = count = 0.0
        for shot in self._shots:
            video, time = torch.stack(shot).double(), torch.arange(len(shot), dtype=torch.float64)
            weights = torch.softmax(-0.5 * ((time[:, None] - time) / self._sigma) ** 2, dim=1)
            total += float((video - weights @ video).square().sum())
            count += video.numel()
        return total / count


def smoothness(reference: FastChange, output: FastChange) -> float:
    """1 is as smooth as the reference, and less is rougher."""
    return math.sqrt((reference.mean + 1e-12) / (output.mean + 1e-12))
