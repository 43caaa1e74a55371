"""Run a network on a large frame in overlapping tiles."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from steadyframe.errors import option, require, warn
from steadyframe.models.geometry import Call, Geometry, Size, rounded_up

_STRIP = (64, 384)
_TOUCHED = 32
_VISIBLE = 0.25 / 255
_GLOBAL_MARGIN = 48
_MOST_FIXED_MARGIN = 24
_GRID = 16
"""Tiles start on this grid, so that strided layers sample the same pixels as in the whole frame."""


@dataclass(frozen=True)
class Tiling:
    """The network sees each tile and a margin around it. Neighbours are cross-faded to `fade` pixels on each side."""

    geometry: Geometry
    size: Size
    margin: int
    fade: int

    @classmethod
    def asked_for(cls, tile: int, model: Call, geometry: Geometry, device: torch.device) -> "Tiling":
        """With a margin of as much as the model can reach."""
        require(not geometry.fixed_output, "tile", tile, "left out for this model, which must see each frame whole")
        if geometry.fixed_input:
            return cls.of_fixed_input(geometry)
        reach = _find_reach(model, geometry, device)
        if reach is None:
            warn(
                "This model looks at the whole image (instance norm, or a global branch), so tiles differ in tone. "
                f"They are cross-faded, but patches may show. Leave out {option('tile')} if memory allows."
            )
        grid = math.lcm(_GRID, geometry.multiple)
        side = rounded_up(tile, grid)
        fade = min(_GLOBAL_MARGIN, side // 2) if reach is None else 4
        return cls(geometry, (side, side), rounded_up((reach or _GRID) + fade, grid), fade)

    @classmethod
    def of_fixed_input(cls, geometry: Geometry) -> "Tiling":
        assert geometry.fixed_input is not None
        height, width = (side - sum(ends) for side, ends in zip(geometry.fixed_input, geometry.margins, strict=True))
        margin = min(min(height, width) // 8, _MOST_FIXED_MARGIN)
        return cls(geometry, (height - 2 * margin, width - 2 * margin), margin, max(1, margin // 2))

    def run(self, call: Call, image: Tensor) -> Tensor:
        """There is no label between two labels, so each of those comes from the nearest tile."""
        geometry, (height, width) = self.geometry, image.shape[2:]
        scaled = geometry.scaled
        output = image.new_zeros(len(image), geometry.out_channels, scaled(height), scaled(width))
        labels = torch.zeros_like(output) if geometry.out_channels == 1 else None
        for top, bottom, down in self._spans(height, self.size[0]):
            for left, right, across in self._spans(width, self.size[1]):
                piece = geometry.run_padded(call, image[..., top:bottom, left:right])
                place = (..., slice(scaled(top), scaled(bottom)), slice(scaled(left), scaled(right)))
                output[place] += piece * (down[:, None] * across).to(image)
                if labels is not None:
                    is_nearest = ((down[:, None] >= 0.5) & (across >= 0.5)).to(image.device)
                    labels[place] = torch.where(is_nearest, piece, labels[place])
        return labels if labels is not None and torch.equal(labels, labels.round()) else output

    def _spans(self, side: int, tile: int) -> list[tuple[int, int, Tensor]]:
        """Along one axis: where each tile starts and ends, and its weights, which sum to 1 across tiles."""
        scaled = self.geometry.scaled
        centres = (torch.arange(scaled(side)) + 0.5) / float(self.geometry.scale)
        if self.geometry.fixed_input and side <= tile + 2 * self.margin:
            return [(0, side, torch.ones_like(centres))]

        def past(edge: int) -> Tensor:
            if not 0 < edge < side:
                return torch.full_like(centres, edge <= 0)
            return (0.5 + (centres - edge) / (2 * self.fade)).clamp(0, 1)

        spans = []
        for start in range(0, side, tile):
            first, last = max(0, start - self.margin), min(side, start + tile + self.margin)
            spans.append((first, last, (past(start) - past(start + tile))[scaled(first) : scaled(last)]))
        return spans


@torch.no_grad()
def _find_reach(model: Call, geometry: Geometry, device: torch.device) -> int | None:
    """How many input pixels away a change still shows in the output. None if it shows everywhere."""
    image = 0.2 + 0.3 * torch.rand(1, 3, *_STRIP, generator=torch.Generator().manual_seed(0)).to(device)
    changed = image.clone()
    changed[..., :_TOUCHED] += 0.5
    output = model(image)
    difference = (model(changed) - output).abs().amax((0, 1, 2))
    columns = (difference > _VISIBLE * output.abs().mean().clamp_max(1)).nonzero()
    if not len(columns):
        return 0
    furthest = math.ceil((int(columns[-1]) + 1) / geometry.scale)
    return None if furthest > _STRIP[1] - _TOUCHED else max(0, furthest - _TOUCHED)
