"""Terms that keep a picture's texture and colours. They compare local statistics, so texture may move but not fade."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from steadyframe.image.tensors import chroma, octaves
from steadyframe.losses.style import StyleLoss

_WINDOW_PX = 16
_RIM_PX = 6


@dataclass(frozen=True, kw_only=True)
class Look:
    """The weight of each term, beside a pixel error of 1."""

    detail: tuple[float, ...] = (6.0, 6.0, 6.0)
    """For each octave, finest first."""
    compensation: float = 6.0
    border: float = 8.0
    colour: float = 10.0
    palette: float = 0.0
    hue: float = 40.0
    shade: float = 0.0
    style: float = 0.0


def look_loss(output: Tensor, original: Tensor, weights: Look, style_loss: StyleLoss | None) -> Tensor:
    terms = [
        (weights.border, border_loss),
        (weights.colour, colour_loss),
        (weights.palette, palette_loss),
        (weights.hue, hue_loss),
        (weights.shade, shade_loss),
        (weights.style, style_loss),
    ]
    weighted = (weight * term(output, original) for weight, term in terms if weight and term)
    return sum(weighted, detail_loss(output, original, weights.compensation, weights.detail))


def detail_loss(
    output: Tensor, original: Tensor, compensation: float = 0, weights: tuple[float, ...] = (1, 1, 1)
) -> Tensor:
    """The difference in local contrast, in each of the finest octaves, with a weight for each.

    Where an octave has lost a share of its contrast overall, its target rises by `compensation` times that share. The
    model then puts the contrast back where it can hold it still, on real edges, and not where it was before.
    """
    bands = zip(weights, *(octaves(x, len(weights))[:-1] for x in (output, original)), strict=True)
    return torch.stack([weight * _contrast_loss(new, old, compensation) for weight, new, old in bands]).sum()


def border_loss(output: Tensor, original: Tensor) -> Tensor:
    """The difference in fine contrast along each edge of the picture, where padding makes a model least steady.

    The windows of `detail_loss` are wide enough to hide a blurred rim.
    """

    def along_edges(image: Tensor) -> Tensor:
        energy = octaves(image, 1)[0].square()
        rims = [energy.narrow(axis, start, _RIM_PX) for axis in (2, 3) for start in (0, -_RIM_PX)]
        return (torch.stack([rim.mean((1, 2, 3)) for rim in rims]) + 1e-6).sqrt()

    return F.mse_loss(along_edges(output), along_edges(original))


def colour_loss(output: Tensor, original: Tensor) -> Tensor:
    """The difference in local saturation."""
    return _contrast_loss(_colour_of(output), _colour_of(original), compensation=0)


def palette_loss(output: Tensor, original: Tensor) -> Tensor:
    """The difference in how much of each colour a picture holds, wherever it lies."""

    def ranked(image: Tensor) -> Tensor:
        return F.avg_pool2d(_colour_of(image), 2, ceil_mode=True).flatten(2).sort().values

    return F.mse_loss(ranked(output), ranked(original))


def hue_loss(output: Tensor, original: Tensor) -> Tensor:
    """The difference in each window's mean colour."""
    return _local_mean(_colour_of(output) - _colour_of(original)).square().mean()


def shade_loss(output: Tensor, original: Tensor) -> Tensor:
    """The difference in each window's mean brightness. Broad lights and darks hardly flicker, so the measure of
    detail hardly counts them, but without them a picture looks washed out."""
    return _local_mean((output - original).mean(1, keepdim=True)).square().mean()


def _contrast_loss(output: Tensor, original: Tensor, compensation: float) -> Tensor:
    new, old = _local_rms(output), _local_rms(original)
    kept = new.detach().norm() / old.norm()
    return F.mse_loss(new, old * (1 + compensation * (1 - kept).clamp_min(0)))


def _colour_of(image: Tensor) -> Tensor:
    """An output that is not RGB has no grey axis: a colorizer's two channels are colour throughout."""
    return chroma(image) if image.shape[1] == 3 else image


def _local_mean(values: Tensor) -> Tensor:
    window = min(_WINDOW_PX, *values.shape[2:])
    return F.avg_pool2d(values, window, max(1, window // 2))


def _local_rms(values: Tensor) -> Tensor:
    return (_local_mean(values.square().mean(1, keepdim=True)) + 1e-6).sqrt()
