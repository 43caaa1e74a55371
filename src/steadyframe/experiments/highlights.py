"""Generated scenes in linear light: bright shapes that pass behind bars."""

import torch
from torch import Tensor
from torch.nn import functional as F

from steadyframe.image.warp import rest_positions

_SHAPES = 3


def bright_shapes(count: int, frames: int, side_px: int, generator: torch.Generator | None = None) -> Tensor:
    """(N, T, 3, H, W). A shape is brighter the larger it is and toward its middle, so its clipped light can be told."""

    def uniform(low: float, high: float, channels: int = 1, grid: int = 1) -> Tensor:
        return low + (high - low) * torch.rand(count, 1, channels, grid, grid, generator=generator)

    place, pixel = rest_positions((side_px, side_px)).movedim(-1, -3).contiguous(), 2 / side_px
    scene = F.interpolate(uniform(0.02, 0.4, 3, grid=4)[:, 0], side_px, mode="bilinear")[:, None]
    time = torch.arange(frames)[:, None, None, None] - frames / 2
    for _ in range(_SHAPES):
        centre, radii = uniform(-0.7, 0.7, 2) + time * pixel * uniform(-0.6, 0.6, 2), uniform(0.1, 0.4, 2)
        reach, radius = ((place - centre) / radii).square().sum(2, keepdim=True).sqrt(), radii.mean(2, keepdim=True)
        light = uniform(0.8, 1.2, 3) * (1.2 + 60 * radius * (1 - reach.square()).clamp_min(0))
        scene = scene.lerp(light, ((1 - reach) * radius / pixel + 0.5).clamp(0, 1))
    (x, y), angle, period = place.unbind(-3), uniform(0, torch.pi), uniform(0.3, 0.7)
    across = (x * angle.cos() + y * angle.sin() + uniform(0, 1)) % period - period / 2
    return scene.lerp(uniform(0.02, 0.2, 3), ((period / 8 - across.abs()) / pixel + 0.5).clamp(0, 1))
