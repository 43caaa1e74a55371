"""What both layers have in common with `nn.Conv2d`: its arguments, their attributes, and its padding."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError
from steadyframe.steerable.arguments import as_kernel_size, check_count

Size = int | tuple[int, int]


class ConvGeometry(nn.Module):
    """Not a subclass of `nn.Conv2d`, because code that finds one expects `weight` to be its kernel, and writable."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size,
        padding: Size | str,
        dilation: Size,
        groups: int,
        padding_mode: Any,
    ) -> None:
        super().__init__()
        check_count("in_channels", in_channels, least=1)
        check_count("out_channels", out_channels, least=1)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size = as_kernel_size(kernel_size)
        try:  # a layer without storage checks and normalizes the rest exactly as torch does
            conv = nn.Conv2d(
                in_channels, out_channels, kernel_size, stride, padding, dilation, groups, False, padding_mode, "meta"
            )
        except ValueError as error:
            raise SteadyframeError(
                f"{error} (given {in_channels=}, {out_channels=}, {groups=}, {stride=}, {padding=})."
            ) from None
        self.stride, self.padding, self.dilation = conv.stride, conv.padding, conv.dilation
        self.groups, self.padding_mode = groups, padding_mode
        self._margins = _margins(conv)

    def extra_repr(self) -> str:
        text = f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}"
        defaults = {"stride": (1, 1), "padding": (0, 0), "dilation": (1, 1), "groups": 1, "padding_mode": "zeros"}
        for name, default in defaults.items():
            if getattr(self, name) != default:
                text += f", {name}={getattr(self, name)!r}"
        return text + (", bias=False" if self.bias is None else "")

    def _check_input(self, x: Tensor) -> None:
        if x.ndim not in (3, 4) or x.shape[-3] != self.in_channels:
            raise SteadyframeError(
                f"{type(self).__name__} takes {self.in_channels} channels, as (B, {self.in_channels}, H, W) or "
                f"({self.in_channels}, H, W), got the shape {tuple(x.shape)}."
            )

    def _pad(self, x: Tensor) -> tuple[Tensor, Any]:
        """The input, and the padding left for `conv2d`, which can only add zeros."""
        if self.padding_mode == "zeros":
            return x, self.padding
        return F.pad(x, self._margins, mode=self.padding_mode), 0


def _margins(conv: nn.Conv2d) -> tuple[int, ...]:
    """The padding on the left, right, top and bottom."""
    if conv.padding == "same":
        totals = [spacing * (size - 1) for spacing, size in zip(conv.dilation, conv.kernel_size, strict=True)]
    else:
        totals = [0, 0] if isinstance(conv.padding, str) else [2 * padding for padding in conv.padding]
    return tuple(margin for total in reversed(totals) for margin in (total // 2, total - total // 2))


def conv_arguments(layer: nn.Conv2d | ConvGeometry) -> dict[str, Any]:
    """The arguments that build a layer of the same geometry."""
    names = ("in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation", "groups", "padding_mode")
    return {name: getattr(layer, name) for name in names} | {"bias": layer.bias is not None}
