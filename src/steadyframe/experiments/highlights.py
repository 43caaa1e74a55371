"""Generated scenes in linear light: bright shapes that pass behind bars."""

import torch
from torch import Tensor
from torch.nn import functional as F

from steadyframe.image.warp import rest_positions

_SHAPES = 3


def bright_shapes(side_px: int, frames: int, generator: torch.Generator | None) -> Tensor:
    """(T, 3, H, W). Each shape is brighter the larger it is and toward its middle, so its clipped light can be told."""

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(shape, generator=generator)

    place, pixel = rest_positions((side_px, side_px)), 2 / side_px
    scene = F.interpolate(uniform(0.02, 0.4, 1, 3, 4, 4), side_px, mode="bilinear").repeat(frames, 1, 1, 1)
    time = torch.arange(frames)[:, None, None, None] - frames / 2
    for _ in range(_SHAPES):
        centre, radii = uniform(-0.7, 0.7, 2) + time * pixel * uniform(-0.6, 0.6, 2), uniform(0.1, 0.4, 2)
        reach = ((place - centre) / radii).norm(dim=-1)[:, None]
        light = uniform(0.8, 1.2, 3, 1, 1) * (1.2 + 60 * radii.mean() * (1 - reach.square()).clamp_min(0))
        scene = scene.lerp(light, ((1 - reach) * radii.mean() / pixel + 0.5).clamp(0, 1))
    angle, period = uniform(0, torch.pi), uniform(0.3, 0.7)
    across = (place[..., 0] * angle.cos() + place[..., 1] * angle.sin() + uniform(0, 1)) % period - period / 2
    return scene.lerp(uniform(0.02, 0.2, 3, 1, 1), ((period / 8 - across.abs()) / pixel + 0.5).clamp(0, 1))
