"""The dynamic filter network of De Brabandere, Jia, Tuytelaars and Van Gool (2016)."""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from steadyframe.baselines.arguments import check_channels, check_odd, check_positive
from steadyframe.errors import SteadyframeError


class DynamicFilterConv2d(nn.Module):
    """A layer that predicts every tap of its filters at every pixel, with no constraint on their shape.

        y_o(p) = bias_o + sum_q filter_o(p)[q] * (W x)_o(p + q)

    W is a 1x1 convolution. The filters come from an input layer and three 1x1 layers, with the width and the
    activation of `DynamicSteerableConv2d`'s pose network. The output keeps the input's size.

    Args:
        filter_sharing: A filter for each output map ("per-output"), or one for all ("shared").
        input_filters: How many filters the input layer learns; or fixed atoms (n, k, k), applied to each channel,
            which makes the Frame-DFN.
        hidden_channels: The width of the 1x1 layers.

    >>> layer = DynamicFilterConv2d(3, 8, 5)
    >>> x = torch.rand(2, 3, 20, 30)
    >>> layer(x).shape, layer.filters(x).shape
    (torch.Size([2, 8, 20, 30]), torch.Size([2, 8, 5, 5, 20, 30]))
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        *,
        filter_sharing: str = "per-output",
        input_filters: int | Tensor = 16,
        hidden_channels: int = 16,
    ) -> None:
        super().__init__()
        check_positive(in_channels=in_channels, out_channels=out_channels, hidden_channels=hidden_channels)
        check_odd(kernel_size)
        if filter_sharing not in ("per-output", "shared"):
            raise SteadyframeError(f"Unknown filter_sharing {filter_sharing!r}. Choose from 'per-output', 'shared'.")
        self.in_channels, self.out_channels, self.kernel_size = in_channels, out_channels, kernel_size
        self._filter_count = out_channels if filter_sharing == "per-output" else 1

        self.input_layer: nn.Module
        if isinstance(input_filters, Tensor):
            self.input_layer = _FixedFrame(input_filters, in_channels)
            features = in_channels * len(input_filters)
        else:
            check_positive(input_filters=input_filters)
            self.input_layer = nn.Conv2d(in_channels, input_filters, kernel_size, padding="same")
            features = input_filters
        self.hidden = nn.Sequential(
            nn.Linear(features, hidden_channels), nn.SiLU(), nn.Linear(hidden_channels, hidden_channels), nn.SiLU()
        )
        self.taps = nn.Linear(hidden_channels, kernel_size**2 * self._filter_count)
        self.mixing = nn.Linear(in_channels, out_channels, bias=False)
        self.bias = nn.Parameter(torch.zeros(out_channels))
        # Start near a static filter of unit energy, so that the output is as large as a convolution's.
        with torch.no_grad():
            self.taps.weight /= kernel_size
            self.taps.bias.normal_(std=1 / kernel_size)

    def forward(self, x: Tensor) -> Tensor:
        check_channels(x, self.in_channels)
        pixels = x.contiguous(memory_format=torch.channels_last)
        size, margin, (height, width) = self.kernel_size, self.kernel_size // 2, x.shape[2:]
        padded = F.pad(self.mixing(pixels.permute(0, 2, 3, 1)), (0, 0, margin, margin, margin, margin))
        # Shift and add, channels last: unfolding would copy the input once for each tap.
        bands = [padded[:, row : row + height] for row in range(size)]
        y = self.bias.to(padded.dtype)
        for (band, column), tap in zip(itertools.product(bands, range(size)), self._tap_maps(pixels), strict=True):
            y = torch.addcmul(y, tap, band[:, :, column : column + width])
        # Passing through rows makes the backward pass lay its gradient out channels-last once, not once a tap.
        y = y.flatten(0, 2).view(y.shape).permute(0, 3, 1, 2)
        return y.contiguous() if x.is_contiguous() else y

    def filters(self, x: Tensor) -> Tensor:
        """The filters that `layer(x)` applies: (B, out_channels or 1, k, k, H, W)."""
        check_channels(x, self.in_channels)
        return torch.stack(self._tap_maps(x)).permute(1, 4, 0, 2, 3).unflatten(2, (self.kernel_size,) * 2)

    def _tap_maps(self, x: Tensor) -> list[Tensor]:
        hidden = self.hidden(self.input_layer(x).permute(0, 2, 3, 1))
        weights, biases = self.taps.weight.split(self._filter_count), self.taps.bias.split(self._filter_count)
        return [F.linear(hidden, weight, bias) for weight, bias in zip(weights, biases, strict=True)]


class _FixedFrame(nn.Module):
    atoms: Tensor

    def __init__(self, atoms: Tensor, channels: int) -> None:
        super().__init__()
        if atoms.ndim != 3:
            raise SteadyframeError(f"input_filters must be a count or atoms (n, k, k), got {tuple(atoms.shape)}.")
        self.channels = channels
        self.register_buffer("atoms", atoms.detach().to(torch.get_default_dtype(), copy=True))

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.atoms.repeat(self.channels, 1, 1)[:, None], padding="same", groups=self.channels)
