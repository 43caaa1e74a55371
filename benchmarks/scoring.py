"""The product's figures, but along TV-L1 flow. A filter scored by the flow that it follows would flatter itself."""

import itertools
from pathlib import Path

import numpy as np
import torch
from skimage.registration import optical_flow_tvl1
from torch import Tensor

from steadyframe.image.flow import stays_visible
from steadyframe.image.tensors import to_batch
from steadyframe.image.warp import rest_positions
from steadyframe.media.clips import open_clip
from steadyframe.metrics.fidelity import Comparison, Fidelity
from steadyframe.metrics.warping import Correspondence, WarpingError


def read_clip(path: Path) -> Tensor:
    return to_batch([frame.pixels for frame in open_clip(path).frames()])


class Scorer:
    """For one short clip without cuts, and the original model's pictures of it."""

    def __init__(self, source: Tensor, before: Tensor) -> None:
        self.source, self._before = source, before
        self._motions = [_follow(*pair) for pair in itertools.pairwise(source.mean(1).numpy())]
        self._error_before = self._error(before)

    def __call__(self, after: Tensor) -> Comparison:
        fidelity = Fidelity()
        fidelity.add(self._before, after)
        return fidelity.compare(self._error_before, self._error(after))

    def _error(self, frames: Tensor) -> WarpingError:
        error = WarpingError()
        for (earlier, later), motion in zip(itertools.pairwise(frames.split(1)), self._motions, strict=True):
            error.add(earlier, later, motion, by_band=True)
        return error


def _follow(earlier: np.ndarray, later: np.ndarray) -> Correspondence:
    back, ahead = (np.dstack(optical_flow_tvl1(*pair)[::-1]) for pair in [(later, earlier), (earlier, later)])
    height, width = later.shape
    positions = rest_positions((height, width)) + torch.from_numpy(back) * torch.tensor([2 / width, 2 / height])
    return Correspondence(positions, torch.from_numpy(stays_visible(back, ahead))[None, None])
