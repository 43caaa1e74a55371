"""A slow camera move over a still, for when there is no video to show."""

from collections.abc import Iterator

import torch
from torch import Tensor

from steadyframe.image.affine import affine_matrix, affine_positions
from steadyframe.image.warp import warp


def drift(image: Tensor, frames: int) -> Iterator[Tensor]:
    """A pan with a slight turn and push, of about half a pixel a frame, zoomed in so that no border shows."""
    size = (image.shape[2], image.shape[3])
    travel_px = min(0.45 * frames, 0.06 * min(size))
    for time in torch.linspace(-0.5, 0.5, frames)[:, None]:
        shift = travel_px * time[:, None] * torch.tensor([1, 0.4])
        matrix = affine_matrix(shift, 0.015 * time, 0.9 - 0.02 * time, torch.zeros(1, 2), size)
        yield warp(image, affine_positions(matrix, size), "bicubic").image.clamp(image.min(), image.max())
