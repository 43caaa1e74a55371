"""Resample images along a field of positions."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F


class Warped(NamedTuple):
    image: Tensor
    valid: Tensor
    """(B, 1, H, W): 1 where the pixel came from inside the picture, 0 in the border that the motion exposed."""


def warp(
    image: Tensor,
    positions: Tensor,
    mode: Literal["bilinear", "bicubic"] = "bilinear",
    *,
    size: tuple[int, int] | None = None,
) -> Warped:
    """Read `image` at `positions`: (B, h, w, 2) as x, y, where -1 and 1 are the picture's outer edges.

    The field may have another resolution than the image, so one motion serves an upscaler's input and output.
    The result has `size`, or else the image's. The work is done in float32 or better, also under autocast.
    """
    height, width = image.shape[2:]
    with torch.autocast(image.device.type, enabled=False):
        image = image.to(torch.promote_types(image.dtype, torch.float32))
        positions = _resized(positions.to(image), size or (height, width))
        moved = F.grid_sample(image, positions, mode=mode, padding_mode="border", align_corners=False)
    outermost_centre = positions.new_tensor([1 - 1 / width, 1 - 1 / height])
    valid = (positions.abs() <= outermost_centre + 1e-6).all(-1)
    return Warped(moved, valid[:, None].to(moved.dtype))


def rest_positions(size: tuple[int, int], device: torch.device | None = None) -> Tensor:
    """The (1, H, W, 2) field that moves nothing."""
    y, x = ((2 * torch.arange(side, device=device) + 1) / side - 1 for side in size)
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), -1)[None]


def _resized(positions: Tensor, size: tuple[int, int]) -> Tensor:
    height, width = positions.shape[1:3]
    if (height, width) == size:
        return positions
    # The field is extended by one pixel along its slope, so that affine motions stay exact up to the edge.
    field = positions.permute(0, 3, 1, 2)
    field = 2 * F.pad(field, (1, 1, 1, 1), mode="replicate") - F.pad(field, (1, 1, 1, 1), mode="reflect")
    inner = positions.new_tensor([width / (width + 2), height / (height + 2)])
    grid = (rest_positions(size, positions.device) * inner).expand(len(field), -1, -1, -1)
    return F.grid_sample(field, grid, align_corners=False).permute(0, 2, 3, 1)
