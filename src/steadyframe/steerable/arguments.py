"""Checks on arguments. Each error shows the value given and those allowed."""

from collections.abc import Collection, Sequence

from steadyframe.errors import SteadyframeError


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
