"""Batches of tensors: to and from arrays, which are channels-last, and split by spatial frequency."""

import itertools
import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from steadyframe.image.pixels import Pixels


def to_batch(pictures: list[Pixels]) -> Tensor:
    """(B, C, H, W), left channels-last in memory: the layout that convolutions are fastest in."""
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2)


def from_batch(batch: Tensor) -> list[Pixels]:
    return list(batch.permute(0, 2, 3, 1).float().contiguous().cpu().numpy())


def blur(image: Tensor, sigma: float) -> Tensor:
    """A Gaussian blur of (B, C, H, W), with the edge pixels repeated outward."""
    radius = math.ceil(3 * sigma)
    taps = torch.exp(-0.5 * (torch.arange(-radius, radius + 1, device=image.device) / sigma) ** 2)
    taps = (taps / taps.sum()).to(image.dtype)
    planes = F.pad(image.flatten(0, 1)[None], (radius,) * 4, mode="replicate")
    count = planes.shape[1]
    planes = F.conv2d(planes, taps.expand(count, 1, 1, -1), groups=count)
    return F.conv2d(planes, taps[:, None].expand(count, 1, -1, 1), groups=count).view(image.shape)


def octaves(image: Tensor, count: int) -> list[Tensor]:
    """`count` band-pass images, finest first, and then all that is coarser. They sum to the image."""
    blurred = [image, *(blur(image, 2**level) for level in range(count))]
    return [*(finer - coarser for finer, coarser in itertools.pairwise(blurred)), blurred[-1]]


def chroma(image: Tensor) -> Tensor:
    return image - image.mean(1, keepdim=True)
