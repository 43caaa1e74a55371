"""Arithmetic on feature maps, which inside the dynamic layer are separate tensors of shape (B, H, W, channels).

With channels last, a 1x1 convolution is one matrix product. Kept apart, the maps need no concatenating or slicing,
whose copies would cost more than the arithmetic does.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

_MOST_DENSE_CHANNELS = 128  # up to this many, multiplying by zeros is quicker than a grouped 1x1 convolution


class ComplexMap(NamedTuple):
    """A complex map, held as two real ones because neither the compiler nor ONNX handles complex tensors."""

    real: Tensor
    imag: Tensor

    @classmethod
    def polar(cls, length: Tensor, angle: Tensor) -> Self:
        return cls(length * angle.cos(), length * angle.sin())

    def times(self, other: "ComplexMap") -> "ComplexMap":
        a, b = self
        c, d = other
        return ComplexMap(a * c - b * d, a * d + b * c)

    def scaled(self, factor: Tensor) -> "ComplexMap":
        return ComplexMap(self.real * factor, self.imag * factor)

    def conjugate(self) -> "ComplexMap":
        return ComplexMap(self.real, -self.imag)

    def squared_length(self) -> Tensor:
        return self.real * self.real + self.imag * self.imag

    def angle(self) -> Tensor:
        # atan2 has no gradient at the origin, which every flat patch reaches.
        return torch.atan2(self.imag, torch.where(self.squared_length() > 0, self.real, 1.0))

    def length(self) -> Tensor:
        return self.squared_length().clamp_min(torch.finfo(self.real.dtype).tiny).sqrt()


def mix(maps: Sequence[Tensor], weights: Sequence[Tensor], bias: Tensor | None = None) -> Tensor:
    """A 1x1 convolution of the maps' concatenation, without making it. `bias` may be a whole map.

    Each weight is (out, in / groups), so its shape tells the groups.
    """
    total = bias if bias is None or bias.ndim == 1 else bias.flatten(0, 2)
    for values, weight in zip(maps, weights, strict=True):
        rows, groups = values.flatten(0, 2), values.shape[-1] // weight.shape[1]
        if groups > 1 and rows.shape[1] <= _MOST_DENSE_CHANNELS:
            weight, groups = _block_diagonal(weight, groups), 1
        if groups == 1:
            total = rows @ weight.T if total is None else torch.addmm(total, rows, weight.T)
        else:
            product = F.conv2d(values.movedim(-1, 1), weight[..., None, None], groups=groups).movedim(1, -1)
            total = product.flatten(0, 2) if total is None else product.flatten(0, 2) + total.to(product.dtype)
    assert total is not None, "mix needs at least one map"
    return total.view(*maps[0].shape[:3], weights[0].shape[0])


def _block_diagonal(weight: Tensor, groups: int) -> Tensor:
    is_own = torch.eye(groups, dtype=weight.dtype, device=weight.device)[:, None, :, None]
    return (weight.reshape(groups, -1, 1, weight.shape[1]) * is_own).reshape(weight.shape[0], -1)


def combine(matrix: Sequence[Sequence[float]], tensors: Sequence[Tensor]) -> list[Tensor]:
    """`matrix @ tensors` for a small constant matrix with no empty row. Its zeros and ones cost nothing."""
    sums = []
    for row in matrix:
        terms = [
            tensor if factor == 1 else factor * tensor for factor, tensor in zip(row, tensors, strict=True) if factor
        ]
        sums.append(sum(terms[1:], terms[0]))
    return sums


def at_least_float32(values: Tensor) -> Tensor:
    """For squares and their roots, which overflow in float16 and are too coarse in bfloat16."""
    return values.to(torch.promote_types(values.dtype, torch.float32))
