"""Run a model on a large frame in overlapping tiles."""

import math

import torch
from torch import Tensor

from steadyframe.errors import option, require, warn
from steadyframe.models.model import Model

_STRIP = (64, 384)
_TOUCHED = 32
_VISIBLE = 0.25 / 255
_GLOBAL_MARGIN = 48
_GRID = 16
"""Tiles start on this grid, so that strided layers sample the same pixels as in the whole frame."""


class Tiled:
    """Each tile is `tile` pixels square, and the model sees as much more around it as it can reach."""

    def __init__(self, model: Model, tile: int, device: torch.device) -> None:
        is_fixed = model.geometry.fixed_output
        require(not is_fixed, "tile", tile, "left out for a model of a fixed size, which sees each frame whole")
        self._model, self.tile = model, tile
        reach = find_reach(model, device)
        if reach is None:
            warn(
                "This model looks at the whole image (instance norm, or a global branch), so tiles differ in tone. "
                f"They are cross-faded, but patches may show. Leave out {option('tile')} if memory allows."
            )
        grid = math.lcm(_GRID, model.geometry.multiple)
        self._tile = math.ceil(tile / grid) * grid
        self._fade = min(_GLOBAL_MARGIN, self._tile // 2) if reach is None else 4
        self._margin = math.ceil(((reach or _GRID) + self._fade) / grid) * grid

    def __call__(self, image: Tensor, *, raw: bool = False) -> Tensor:
        """Tiles are cross-faded. But there is no label between two labels, so each of those comes from one tile."""
        geometry, (height, width) = self._model.geometry, image.shape[2:]
        scaled = geometry.scaled
        output = image.new_zeros(len(image), geometry.out_channels, scaled(height), scaled(width))
        labels = torch.zeros_like(output) if raw and geometry.out_channels == 1 else None
        for top, bottom, down in self._spans(height):
            for left, right, across in self._spans(width):
                piece = self._model(image[..., top:bottom, left:right], raw=raw)
                place = (..., slice(scaled(top), scaled(bottom)), slice(scaled(left), scaled(right)))
                output[place] += piece * (down[:, None] * across).to(image)
                if labels is not None:
                    is_nearest = ((down[:, None] >= 0.5) & (across >= 0.5)).to(image.device)
                    labels[place] = torch.where(is_nearest, piece, labels[place])
        return labels if labels is not None and torch.equal(labels, labels.round()) else output

    def _spans(self, side: int) -> list[tuple[int, int, Tensor]]:
        """Along one axis: where each tile starts and ends, and its weights, which sum to 1 across tiles."""
        geometry = self._model.geometry
        centres = (torch.arange(geometry.scaled(side)) + 0.5) / float(geometry.scale)

        def past(edge: int) -> Tensor:
            if not 0 < edge < side:
                return torch.full_like(centres, edge <= 0)
            return (0.5 + (centres - edge) / (2 * self._fade)).clamp(0, 1)

        spans = []
        for start in range(0, side, self._tile):
            first, last = max(0, start - self._margin), min(side, start + self._tile + self._margin)
            weights = past(start) - past(start + self._tile)
            spans.append((first, last, weights[geometry.scaled(first) : geometry.scaled(last)]))
        return spans


@torch.no_grad()
def find_reach(model: Model, device: torch.device) -> int | None:
    """How many input pixels away a change still shows in the output. None if it shows everywhere."""
    image = 0.2 + 0.3 * torch.rand(1, 3, *_STRIP, generator=torch.Generator().manual_seed(0)).to(device)
    changed = image.clone()
    changed[..., :_TOUCHED] += 0.5
    output = model(image)
    difference = (model(changed) - output).abs().amax((0, 1, 2))
    columns = (difference > _VISIBLE * output.abs().mean().clamp_max(1)).nonzero()
    if not len(columns):
        return 0
    furthest = math.ceil((int(columns[-1]) + 1) / model.geometry.scale)
    return None if furthest > _STRIP[1] - _TOUCHED else max(0, furthest - _TOUCHED)
