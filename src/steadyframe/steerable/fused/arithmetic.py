"""Arithmetic on the fused operator's complex maps, with as few new tensors as can be.

What the forward pass uses writes only to tensors that it has just made, so autograd can follow it too.
"""

import torch
from torch import Tensor

from steadyframe.steerable.maps import Field


def halves(maps: Tensor) -> Field:
    return Field(*maps.chunk(2, dim=-1))


def over(z: Field, divisor: Tensor) -> Field:
    return Field(z.real / divisor, z.imag / divisor)


def dot(a: Field, b: Field) -> Tensor:
    return (a.real * b.real).addcmul_(a.imag, b.imag)


def add_scaled_(total: Field, z: Field, factor: Tensor, sign: int = 1) -> Field:
    return Field(total.real.addcmul_(z.real, factor, value=sign), total.imag.addcmul_(z.imag, factor, value=sign))


def times(a: Field, b: Field, *, conjugate: bool = False, add_to: Field | None = None) -> Field:
    """a b, or conj(a) b. The gradient of a b with respect to b is conj(a) times the product's."""
    real, imag = b.scaled(a.real) if add_to is None else add_scaled_(add_to, b, a.real)
    sign = -1 if conjugate else 1
    return Field(real.addcmul_(a.imag, b.imag, value=-sign), imag.addcmul_(a.imag, b.real, value=sign))


def soft_length(z: Field, floor_squared: Tensor) -> Tensor:
    return torch.addcmul(floor_squared, z.real, z.real).addcmul_(z.imag, z.imag).sqrt_()


def direction_gradient_(gradient: Field, direction: Field, length: Tensor) -> Field:
    """From that of direction = z / soft_length(z) to that of z. It spoils `gradient`."""
    return over(add_scaled_(gradient, direction, dot(direction, gradient), -1), length)
