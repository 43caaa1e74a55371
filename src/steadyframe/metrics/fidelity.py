"""How much of the original's picture a steadied model keeps, and the net reduction that follows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from steadyframe.image.bands import chroma, octaves
from steadyframe.metrics.warping import BANDS, WarpingError, sum_of_squares

_BORDER_PX = 8
_TINY = 1e-12
_LEAST_VISIBLE = (0.5 / 255) ** 2


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A model against its baseline. Shares are after / before, and reductions are before / after."""

    net_reduction: float
    """flicker_reduction x detail^2. Fading alone scores 1."""
    flicker_reduction: float
    colour_flicker_reduction: float | None
    """Of chroma alone, which is all that a colorizer can steady."""
    detail: float
    colour: float | None
    """None where the baseline's output has no colour."""
    hue_shift_deg: float | None
    border_detail: float
    psnr_db: float


class Fidelity:
    """Sums over frames of what the two outputs hold. Each pair of figures is (before, after)."""

    def __init__(self) -> None:
        self._bands = torch.zeros(2, BANDS + 1, dtype=torch.float64)
        self._border, self._chroma = torch.zeros(2, 2, dtype=torch.float64)
        self._values, self._error, self._turn, self._turn_weight = 0, 0.0, 0.0, 0.0

    def add(self, before: Tensor, after: Tensor) -> None:
        self._values += before.numel()
        self._error += sum_of_squares(after - before)
        edge = min(_BORDER_PX, min(before.shape[2:]) // 4)
        inner = (..., slice(edge, before.shape[2] - edge), slice(edge, before.shape[3] - edge))
        broad = []
        for side, image in enumerate([before, after]):
            bands = octaves(image - image.mean((1, 2, 3), keepdim=True), BANDS)
            self._bands[side] += torch.tensor([sum_of_squares(band[inner]) for band in bands])
            self._border[side] += sum_of_squares(bands[0]) - sum_of_squares(bands[0][inner])
            self._chroma[side] += sum_of_squares(chroma(image)) if image.shape[1] == 3 else 0
            broad.append(bands[-1])
        if before.shape[1] == 3:
            old, new = map(_on_colour_wheel, broad)
            self._turn += float(((new * old.conj()).angle().abs() * old.abs().square()).sum())
            self._turn_weight += float(old.abs().square().sum())

    def compare(self, before: WarpingError, after: WarpingError) -> Comparison:
        """Each band of detail counts by its share of the baseline's flicker, and none counts for more than whole."""
        kept = ((self._bands[1] + _TINY) / (self._bands[0] + _TINY)).clamp_max(1)
        weights = before.by_band + _TINY
        detail = math.sqrt(float((kept * weights).sum() / weights.sum()))
        reduction = (before.mean + _TINY) / (after.mean + _TINY)
        coloured = float(self._chroma[0]) / self._values > _LEAST_VISIBLE
        return Comparison(
            net_reduction=reduction * detail**2,
            flicker_reduction=reduction,
            colour_flicker_reduction=(before.of_colour + _TINY) / (after.of_colour + _TINY) if coloured else None,
            detail=detail,
            colour=_rms_ratio(self._chroma) if coloured else None,
            hue_shift_deg=math.degrees(self._turn / (self._turn_weight + _TINY)) if coloured else None,
            border_detail=_rms_ratio(self._border),
            psnr_db=psnr_db(self._error / self._values),
        )


def psnr_db(mean_square_error: float) -> float:
    """For a peak of 1. Identical pictures score 120."""
    return -10 * math.log10(max(mean_square_error, _TINY))


def summarize(comparisons: Sequence[Comparison]) -> Comparison:
    """The geometric mean of the reductions, and the plain mean of the rest."""
    of_colour = [one.colour_flicker_reduction for one in comparisons if one.colour_flicker_reduction]
    return Comparison(
        net_reduction=geometric_mean([one.net_reduction for one in comparisons]),
        flicker_reduction=geometric_mean([one.flicker_reduction for one in comparisons]),
        colour_flicker_reduction=geometric_mean(of_colour) if of_colour else None,
        detail=sum(one.detail for one in comparisons) / len(comparisons),
        colour=mean_of_known([one.colour for one in comparisons]),
        hue_shift_deg=mean_of_known([one.hue_shift_deg for one in comparisons]),
        border_detail=sum(one.border_detail for one in comparisons) / len(comparisons),
        psnr_db=sum(one.psnr_db for one in comparisons) / len(comparisons),
    )


def geometric_mean(values: Sequence[float]) -> float:
    return math.exp(sum(math.log(max(value, _TINY)) for value in values) / len(values))


def mean_of_known(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


def _rms_ratio(energies: Tensor) -> float:
    before, after = energies.clamp_min(0) + _TINY
    return math.sqrt(after / before)


def _on_colour_wheel(image: Tensor) -> Tensor:
    red, green, blue = image.cpu().unbind(1)
    return torch.complex(red - (green + blue) / 2, (green - blue) * math.sqrt(3) / 2)
