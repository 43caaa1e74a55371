"""Warping error (Lai et al. 2018): what still changes between two frames once the source's motion is taken out."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from steadyframe.image.bands import chroma, octaves
from steadyframe.image.cuts import is_cut
from steadyframe.image.flow import estimate_flow, stays_visible
from steadyframe.image.pixels import Pixels
from steadyframe.image.warp import rest_positions, warp

BANDS = 4
FLOW_PIXELS = 960 * 540
_ROUNDING = (0.25 / 255) ** 2
"""No source is steadier than its rounding to 8 bits."""


@dataclass(frozen=True)
class Correspondence:
    """Where each pixel of a frame was in the frame before, and whether it could be seen there."""

    positions: Tensor
    visible: Tensor

    def residual(self, earlier: Tensor, later: Tensor) -> tuple[Tensor, Tensor]:
        """The change along the motion, zero where it cannot be known, and the mask of where it can."""
        moved, inside = warp(earlier, self.positions, "bicubic")
        visible = F.interpolate(self.visible.to(inside), later.shape[2:], mode="nearest-exact") * inside
        return (later - moved) * visible, visible


def follow(earlier_guide: Pixels, later_guide: Pixels) -> Correspondence | None:
    """None at a cut."""
    back = estimate_flow(later_guide, earlier_guide)
    if is_cut(later_guide, earlier_guide, back):
        return None
    visible = torch.from_numpy(stays_visible(back, estimate_flow(earlier_guide, later_guide)))
    height, width = visible.shape
    positions = rest_positions((height, width)) + torch.from_numpy(back) * torch.tensor([2 / width, 2 / height])
    return Correspondence(positions, visible[None, None])


class WarpingError:
    """Sums over pairs of frames, in float64."""

    def __init__(self) -> None:
        self._values = self._error = self._chroma_error = 0.0
        self._pairs, self._variance = 0, 0.0
        self.by_band = torch.zeros(BANDS + 1, dtype=torch.float64)

    def add(self, earlier: Tensor, later: Tensor, motion: Correspondence, *, by_band: bool = False) -> None:
        residual, visible = motion.residual(earlier, later)
        self._values += float(visible.sum()) * later.shape[1]
        self._error += sum_of_squares(residual)
        self._pairs += 1
        self._variance += float(later.var((2, 3), correction=0).mean())
        if later.shape[1] == 3:
            self._chroma_error += sum_of_squares(chroma(residual))
        if by_band:
            self.by_band += torch.tensor([sum_of_squares(band) for band in octaves(residual, BANDS)])

    @property
    def mean(self) -> float:
        return self._error / max(self._values, 1)

    @property
    def of_colour(self) -> float:
        """The part of `mean` that is change of colour, not of brightness."""
        return self._chroma_error / max(self._values, 1)

    @property
    def variance(self) -> float:
        """The pictures' own contrast, squared."""
        return self._variance / max(self._pairs, 1)

    def times(self, source: "WarpingError", shared_error: float) -> float:
        """This error over the source's, each relative to its own contrast, once `shared_error` is added to both."""
        at_source_contrast = self.mean * (source.variance + _ROUNDING) / (self.variance + _ROUNDING)
        return (at_source_contrast + shared_error) / (source.mean + _ROUNDING + shared_error)


def sum_of_squares(values: Tensor) -> float:
    return float(values.square().sum(-1).cpu().sum(dtype=torch.float64))
