"""The arguments that both layers share with `nn.Conv2d`, and checks that name the values allowed."""

from collections.abc import Collection, Sequence
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError

IntOrPair = int | tuple[int, int]


def check_choice(name: str, value: object, allowed: Collection[str]) -> None:
    if not isinstance(value, str) or value not in allowed:
        raise SteadyframeError(f"Unknown {name} {value!r}. Choose from {', '.join(map(repr, allowed))}.")


def check_count(name: str, value: object, *, least: int) -> None:
    if not isinstance(value, int) or value < least:
        raise SteadyframeError(f"{name} must be an integer of at least {least}, got {value!r}.")


def check_order(order: object, kernel_size: tuple[int, int], *, least: int, most: int) -> None:
    if not isinstance(order, int) or not least <= order <= most:
        height, width = kernel_size
        raise SteadyframeError(
            f"A {height}x{width} kernel cannot carry order={order!r}. "
            f"Choose an order from {least} to {most}, or change the kernel size."
        )


def as_kernel_size(kernel_size: int | tuple[int, int]) -> tuple[int, int]:
    sizes = tuple(kernel_size) if isinstance(kernel_size, (tuple, list)) else (kernel_size, kernel_size)
    if len(sizes) != 2 or not all(isinstance(size, int) and size > 0 for size in sizes):
        raise SteadyframeError(f"kernel_size must be a positive integer or a pair of them, got {kernel_size!r}.")
    return sizes[0], sizes[1]


def as_square_kernel(kernel_size: int | tuple[int, int], dilation: int | tuple[int, int]) -> tuple[int, int]:
    """The size and the dilation, which must be alike on both axes for a filter to turn."""
    height, width = as_kernel_size(kernel_size)
    if height != width or height % 2 == 0 or height < 3:
        raise SteadyframeError(f"kernel_size must be square, odd and at least 3 (3, 5, 7, ...), got {kernel_size!r}.")
    spacings = set(dilation) if isinstance(dilation, Sequence) else {dilation}
    if len(spacings) != 1:
        raise SteadyframeError(f"dilation must be the same on both axes, got {dilation!r}.")
    return height, spacings.pop()


class ConvGeometry(nn.Module):
    """The base of both layers, which holds `nn.Conv2d`'s arguments and pads as it does.

    It is not a subclass of `nn.Conv2d`, because code that finds one expects `weight` to be its kernel, and writable.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: IntOrPair,
        stride: IntOrPair,
        padding: IntOrPair | str,
        dilation: IntOrPair,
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
