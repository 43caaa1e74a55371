"""Checks on arguments. Each error shows the value given and those allowed."""

from torch import Tensor

from steadyframe.errors import SteadyframeError


def check_positive(**counts: int) -> None:
    for name, count in counts.items():
        if not isinstance(count, int) or count < 1:
            raise SteadyframeError(f"{name} must be a positive integer, got {count!r}.")


def check_odd(kernel_size: int) -> None:
    if not isinstance(kernel_size, int) or kernel_size < 1 or kernel_size % 2 == 0:
        raise SteadyframeError(f"kernel_size must be odd (1, 3, 5, ...), got {kernel_size!r}.")


def check_channels(x: Tensor, channels: int, *, leading: tuple[str, ...] = ("B",)) -> None:
    if x.ndim != len(leading) + 3 or x.shape[-3] != channels:
        raise SteadyframeError(f"Expected the shape ({', '.join(leading)}, {channels}, H, W), got {tuple(x.shape)}.")
