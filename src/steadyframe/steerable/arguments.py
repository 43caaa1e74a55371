"""Checks on arguments. Each error shows the value given and those allowed."""

from collections.abc import Collection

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
