"""Synthesize the next frame of a video from a still: things bend, pass each other, and drift in focus and exposure."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from steadyframe.image.tensors import blur

_BEND_CELL_PX = 24
_LAYER_CELL_PX = 48
_SEAM_PX = 5


@dataclass(frozen=True, kw_only=True)
class NextFrame:
    """The limit of each change. A value is drawn for each image, from none up to that."""

    bend_px: float = 1.0
    layer_px: float = 3.0
    focus: float = 0.5
    exposure: float = 0.04

    def local_motion(self, count: int, size: tuple[int, int], generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Offsets to add to `warp`'s positions, and a (B, 1, H, W) mask that is 0 along the seams between layers."""
        bend = _smooth_noise(count, 2, size, _BEND_CELL_PX, generator) * _either_way(count, 1, generator).abs()
        in_front = (_smooth_noise(count, 1, size, _LAYER_CELL_PX, generator) > 0).float()
        offsets = self.bend_px * bend + self.layer_px * in_front * _either_way(count, 2, generator)
        nearby = F.avg_pool2d(in_front, _SEAM_PX, 1, _SEAM_PX // 2, count_include_pad=False)
        away_from_seams = (nearby == in_front) | (self.layer_px == 0)
        return offsets.permute(0, 2, 3, 1) * torch.tensor([2 / size[1], 2 / size[0]]), away_from_seams.float()

    def retaken(self, image: Tensor, generator: torch.Generator) -> Tensor:
        """A little softer or sharper, and brighter or darker."""
        focus, exposure = _either_way(len(image), 2, generator).to(image).chunk(2, 1)
        return image.lerp(blur(image, 1), self.focus * focus) * (1 + self.exposure * exposure)


def _either_way(count: int, channels: int, generator: torch.Generator) -> Tensor:
    return 2 * torch.rand(count, channels, 1, 1, generator=generator) - 1


def _smooth_noise(count: int, channels: int, size: tuple[int, int], cell_px: int, generator: torch.Generator) -> Tensor:
    knots = torch.randn(count, channels, *(side // cell_px + 2 for side in size), generator=generator)
    return F.interpolate(knots, size, mode="bicubic", align_corners=True)
