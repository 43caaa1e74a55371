"""Flicker from stills alone: f(T x) against T f(x), for each kind of small motion."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from steadyframe.image.affine import affine_matrix, affine_positions
from steadyframe.image.bands import chroma
from steadyframe.image.warp import warp
from steadyframe.metrics.warping import Correspondence

_EDGE_PX = 4


class Nudge(NamedTuple):
    shift_px: tuple[float, float] = (0, 0)
    rotation_deg: float = 0
    zoom: float = 1
    noise_sigma: float = 0


KINDS = {
    "pixel_shift": Nudge(shift_px=(1, 1)),  # needs no interpolation, so it has no floor
    "subpixel_shift": Nudge(shift_px=(0.5, 0.25)),
    "rotation": Nudge(rotation_deg=0.5),
    "zoom": Nudge(zoom=0.985),
    "noise": Nudge(noise_sigma=0.01),
}
NEXT_FRAME = Nudge(shift_px=(1.3, -0.6), rotation_deg=0.3, zoom=0.995, noise_sigma=0.01)


def nudged(image: Tensor, nudge: Nudge, generator: torch.Generator) -> tuple[Tensor, Correspondence]:
    """The frame that would follow `image`, and the motion that leads to it."""
    size = (image.shape[2], image.shape[3])
    shift, angle = torch.tensor([nudge.shift_px]).float(), torch.tensor([math.radians(nudge.rotation_deg)])
    matrix = affine_matrix(shift, angle, torch.tensor([nudge.zoom]).float(), torch.zeros(1, 2), size)
    positions = affine_positions(matrix, size).expand(len(image), -1, -1, -1).to(image.device)
    twin = warp(image, positions, "bicubic").image
    grain = torch.randn(image.shape, generator=generator).to(image)
    grey = chroma(image).abs().amax((1, 2, 3), keepdim=True) < 1 / 255  # black and white footage has no coloured grain
    twin += nudge.noise_sigma * torch.where(grey, grain[:, :1], grain)
    limit = positions.new_tensor([1 - 2 * min(_EDGE_PX / side, 0.25) for side in size[::-1]])
    visible = (positions.abs() < limit).all(-1)[:, None]
    return twin.clamp(0, max(1.0, float(image.max()))), Correspondence(positions, visible)


def every_kind(image: Tensor, generator: torch.Generator) -> Iterator[tuple[str, Tensor, Correspondence]]:
    for kind, nudge in KINDS.items():
        yield kind, *nudged(image, nudge, generator)
