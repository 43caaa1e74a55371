"""Random blobs, and their edges as scikit-image's `sobel` and `canny` find them. Images are (B, 1, H, W)."""

import torch
from torch import Tensor
from torch.nn import functional as F

from steadyframe.image.tensors import blur
from steadyframe.image.warp import rest_positions

_WEAK, _STRONG = 0.1, 0.2


def blobs(count: int, side_px: int, seed: int, *, binary: bool) -> Tensor:
    field = blur(torch.randn(count, 1, side_px, side_px, generator=torch.Generator().manual_seed(seed)), 4)
    return (field > 0).float() if binary else torch.sigmoid(6 * field / field.std())


def sobel(images: Tensor) -> Tensor:
    return (_gradient(images) / 4).square().mean(1, keepdim=True).sqrt()


def canny(images: Tensor) -> Tensor:
    """1 on the crests of the gradient's length that are strong, or weak and joined to a strong one."""
    gradient, (height, width) = _gradient(blur(images, 1)), images.shape[2:]
    length = torch.hypot(*gradient.split(1, 1))
    across = (gradient / gradient.abs().amax(1, keepdim=True).clamp_min(1e-9)).permute(0, 2, 3, 1)
    here, step = rest_positions((height, width)), across * torch.tensor([2 / width, 2 / height])
    ahead, behind = (F.grid_sample(length, here + side * step, align_corners=False) for side in (1, -1))
    crests = ((length >= ahead.maximum(behind)) & (length >= _WEAK)).float()
    edges = crests * (length >= _STRONG)
    while not edges.equal(grown := crests * F.max_pool2d(edges, 3, 1, 1)):
        edges = grown
    return edges


def _gradient(images: Tensor) -> Tensor:
    along_x = torch.outer(torch.tensor([1.0, 2, 1]), torch.tensor([-1.0, 0, 1]))
    return F.conv2d(F.pad(images, (1,) * 4, mode="replicate"), torch.stack([along_x, along_x.T])[:, None])
