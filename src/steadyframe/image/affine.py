"""The paper's small affine motions (equation 7 and Table 1), and a slow camera move made of them."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from steadyframe.image.motion import Motion
from steadyframe.image.warp import warp


def affine_matrix(shift_px: Tensor, rotation: Tensor, zoom: Tensor, shear: Tensor, size: tuple[int, int]) -> Tensor:
    """Equation 7, as (B, 2, 3) matrices that take an output position (x, y, 1) to the position that it reads.

    `shift_px` and `shear` are (B, 2) in x, y order, angles are in radians, and `size` is (height, width). The origin
    is the image's corner, so pixel centres lie at half-integers.
    """
    a, b = shear[:, 0] - rotation, shear[:, 1] + rotation
    rows = torch.stack([a.cos(), a.sin(), b.sin(), b.cos()], 1).view(-1, 2, 2)
    linear = zoom[:, None, None] * rows / shear.cos()[:, :, None]
    centre = shift_px.new_tensor([size[1], size[0]]) / 2
    offset = centre + (linear * (shift_px - centre)[:, None, :]).sum(-1)
    return torch.cat([linear, offset[:, :, None]], 2)


def affine_positions(matrix: Tensor, size: tuple[int, int]) -> Tensor:
    """Where each pixel reads from: (B, H, W, 2) in `warp`'s coordinates."""
    height, width = size
    x = (torch.arange(width, device=matrix.device) + 0.5)[None, None, :, None]
    y = (torch.arange(height, device=matrix.device) + 0.5)[None, :, None, None]
    along_x, along_y, offset = matrix[:, None, None].unbind(-1)
    # Spelled out, because autocast would run a matmul in half precision and lose most of a 2 px shift.
    return (along_x * x + along_y * y + offset) * matrix.new_tensor([2 / width, 2 / height]) - 1


def draw_motions(limits: Motion, count: int, size: tuple[int, int], generator: torch.Generator | None) -> Tensor:
    """`count` matrices for images of this size."""
    unit = torch.rand(count, 6, generator=generator, device=generator.device if generator else None) * 2 - 1
    return affine_matrix(
        unit[:, 0:2] * limits.shift_px,
        unit[:, 2] * math.radians(limits.rotation_deg),
        unit[:, 3] * limits.zoom + 1,
        unit[:, 4:6] * math.radians(limits.shear_deg),
        size,
    )


def drift(image: Tensor, frames: int) -> Iterator[Tensor]:
    """A pan with a slight turn and push, of about half a pixel a frame, zoomed in so that no border shows."""
    size = (image.shape[2], image.shape[3])
    travel_px = min(0.45 * frames, 0.06 * min(size))
    for time in torch.linspace(-0.5, 0.5, frames)[:, None]:
        shift = travel_px * time[:, None] * torch.tensor([1, 0.4])
        matrix = affine_matrix(shift, 0.015 * time, 0.9 - 0.02 * time, torch.zeros(1, 2), size)
        yield warp(image, affine_positions(matrix, size), "bicubic").image.clamp(image.min(), image.max())
