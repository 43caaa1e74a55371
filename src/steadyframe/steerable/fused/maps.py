"""The fused operator's feature maps: their layouts in memory, and complex arithmetic that allocates little.

In every layout a map is (groups, pixels, channels), a matrix is (groups, outputs, inputs), and a bias is
(groups, 1, outputs). The forward pass writes in place only to tensors that it has just made, so that autograd can
follow it for second derivatives.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.grad import conv2d_weight

from steadyframe.steerable.maps import ComplexMap

# Changes nothing in a 1x1 convolution, but sends it to oneDNN on one thread too, as on several.
_DILATION = 2


class Interleaved:
    """Channels last, which convolutions are fastest on. For a layer with one group."""

    groups = 1

    def from_images(self, images: Tensor) -> Tensor:
        return images.movedim(1, -1).flatten(0, 2).contiguous()[None]

    def to_images(self, maps: Tensor, size: Sequence[int]) -> Tensor:
        return maps[0].unflatten(0, (-1, *size)).movedim(-1, 1)

    to_planes = to_images

    def from_planes(self, planes: Tensor, channels: int) -> Tensor:
        return self.from_images(planes)

    def join(self, maps: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(maps), dim=-1)

    def mix(self, maps: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
        return F.linear(maps[0], matrix[0], None if bias is None else bias.flatten())[None]

    def matrix_gradient(self, gradient: Tensor, maps: Tensor) -> Tensor:
        return (gradient[0].T @ maps[0])[None]


class InterleavedForAmd(Interleaved):
    """Mixes by 1x1 convolutions, which can be twice as fast as matrix products on AMD, but are slower on Intel."""

    def mix(self, maps: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
        flat_bias = None if bias is None else bias.flatten()
        return self.from_images(F.conv2d(self._row(maps), matrix[0, ..., None, None], flat_bias, dilation=_DILATION))

    def matrix_gradient(self, gradient: Tensor, maps: Tensor) -> Tensor:
        shape = (gradient.shape[-1], maps.shape[-1], 1, 1)
        found = conv2d_weight(self._row(maps), shape, self._row(gradient), dilation=_DILATION)
        return found[None, ..., 0, 0]

    def _row(self, maps: Tensor) -> Tensor:
        return self.to_images(maps, (1, maps.shape[1]))


@dataclass(frozen=True)
class Planar:
    """Channels first, which stays fast however few channels a group has."""

    groups: int

    def from_images(self, images: Tensor) -> Tensor:
        return images.transpose(0, 1).flatten(1).unflatten(0, (self.groups, -1)).contiguous().mT

    def to_images(self, maps: Tensor, size: Sequence[int]) -> Tensor:
        return maps.mT.flatten(0, 1).unflatten(1, (-1, *size)).transpose(0, 1)

    def to_planes(self, maps: Tensor, size: Sequence[int]) -> Tensor:
        """The maps as the channels of a single image, so that a depthwise convolution keeps the layout."""
        return maps.mT.reshape(1, -1, *size)

    def from_planes(self, planes: Tensor, channels: int) -> Tensor:
        return planes.reshape(self.groups, channels, -1).mT

    def join(self, maps: Sequence[Tensor]) -> Tensor:
        return torch.cat([values.mT for values in maps], dim=1).mT

    def mix(self, maps: Tensor, matrix: Tensor, bias: Tensor | None = None) -> Tensor:
        product = (matrix @ maps.mT).mT
        return product if bias is None else product.add_(bias)

    def matrix_gradient(self, gradient: Tensor, maps: Tensor) -> Tensor:
        return gradient.mT @ maps


MemoryLayout = Interleaved | Planar


def fastest_layout(groups: int) -> MemoryLayout:
    if groups > 1:
        return Planar(groups)
    return InterleavedForAmd() if "AMD" in torch.cpu.get_capabilities().get("cpu_name", "") else Interleaved()


def as_complex(maps: Tensor) -> ComplexMap:
    """The first half of the channels is the real part."""
    return ComplexMap(*maps.chunk(2, dim=-1))


def divided(z: ComplexMap, divisor: Tensor) -> ComplexMap:
    return ComplexMap(z.real / divisor, z.imag / divisor)


def dot(a: ComplexMap, b: ComplexMap) -> Tensor:
    return (a.real * b.real).addcmul_(a.imag, b.imag)


def add_scaled_(total: ComplexMap, z: ComplexMap, factor: Tensor, sign: int = 1) -> ComplexMap:
    return ComplexMap(total.real.addcmul_(z.real, factor, value=sign), total.imag.addcmul_(z.imag, factor, value=sign))


def times(a: ComplexMap, b: ComplexMap, *, conjugate: bool = False, add_to: ComplexMap | None = None) -> ComplexMap:
    """a b, or conj(a) b. The gradient of a b with respect to b is conj(a) times the product's."""
    real, imag = b.scaled(a.real) if add_to is None else add_scaled_(add_to, b, a.real)
    sign = -1 if conjugate else 1
    return ComplexMap(real.addcmul_(a.imag, b.imag, value=-sign), imag.addcmul_(a.imag, b.real, value=sign))


def soft_length(z: ComplexMap, floor_squared: Tensor) -> Tensor:
    return torch.addcmul(floor_squared, z.real, z.real).addcmul_(z.imag, z.imag).sqrt_()


def direction_gradient_(gradient: ComplexMap, direction: ComplexMap, length: Tensor) -> ComplexMap:
    """The gradient of z, from that of direction = z / soft_length(z). It overwrites `gradient`."""
    return divided(add_scaled_(gradient, direction, dot(direction, gradient), -1), length)
