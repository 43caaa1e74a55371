"""The depthwise convolutions that give a fused layer's responses, and their gradient."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from steadyframe.steerable.fused.layouts import Layout


@dataclass(frozen=True, kw_only=True)
class Banks:
    atoms: Sequence[Tensor]
    """Those of each m. The last for m = 0 is the centre pixel."""
    channels: int
    """In each group of the input."""
    layout: Layout
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]

    def respond(self, x: Tensor) -> list[Tensor]:
        """One map for each m. Depthwise convolutions are fast only with one output for each input, so x is repeated."""
        pixels, counts = self.layout.from_images(x), {len(atoms) for atoms in self.atoms}
        copies = {count: self.layout.to_planes(self.layout.join([pixels] * count), x.shape[2:]) for count in counts}
        responses = []
        for atoms in self.atoms:
            kernel = self._kernel(atoms, planes := copies[len(atoms)])
            planes = F.conv2d(planes, kernel, None, self.stride, self.padding, self.dilation, len(kernel))
            responses.append(self.layout.from_planes(planes, len(atoms) * self.channels))
        return responses

    def pixel_gradient(self, d_responses: Sequence[Tensor], size: Sequence[int]) -> Tensor:
        """`size` is the input's."""
        unread = [room % stride for room, stride in zip(self._room(size), self.stride, strict=True)]
        parts: list[Tensor] = []
        for gradient, atoms in zip(d_responses, self.atoms, strict=True):
            kernel = self._kernel(atoms, planes := self.layout.to_planes(gradient, self.output_size(size)))
            planes = F.conv_transpose2d(
                planes, kernel, None, self.stride, self.padding, unread, len(kernel), self.dilation
            )
            parts += self.layout.from_planes(planes, gradient.shape[-1]).chunk(len(atoms), dim=-1)
        total = parts[0] + parts[1]
        for part in parts[2:]:
            total += part
        return self.layout.to_images(total, size)

    def output_size(self, size: Sequence[int]) -> list[int]:
        """Too small an input is left to `conv2d`, which explains it."""
        return [max(room, 0) // stride + 1 for room, stride in zip(self._room(size), self.stride, strict=True)]

    def without_centre(self, responses: Sequence[Tensor]) -> list[Tensor]:
        return [responses[0][..., : -self.channels], *responses[1:]]

    def _room(self, size: Sequence[int]) -> list[int]:
        """How far a window can move along each axis."""
        span = self.atoms[0].shape[-1] - 1
        return [n - 1 + 2 * pad - gap * span for n, pad, gap in zip(size, self.padding, self.dilation, strict=True)]

    def _kernel(self, atoms: Tensor, planes: Tensor) -> Tensor:
        each = planes.shape[1] // self.layout.groups // len(atoms)
        return atoms[:, None].expand(self.layout.groups, -1, each, -1, -1).flatten(0, 2)[:, None]
