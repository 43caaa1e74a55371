"""The fused operator: y = bias + sum_m Re(conj(phasor_m) mixed_m), computed a few images at a time.

mixed_m is the responses of harmonic m times the filters, and phasor_m is exp(i m angle). The name d_x is for the
gradient of the loss with respect to x.

Left to autograd, the layer spends most of its time moving full-size maps through memory. Here they are small enough
to stay in the cache, and far fewer are made.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from steadyframe.steerable.fused.maps import MemoryLayout, as_complex, direction_gradient_, divided, soft_length, times
from steadyframe.steerable.fused.pose_networks import FusedEquivariantNetwork, FusedFreeNetwork, Maps
from steadyframe.steerable.maps import ComplexMap
from steadyframe.steerable.pose import response_rms

_VALUES_PER_CHUNK = 2**17


@dataclass(frozen=True, kw_only=True)
class FilterBank:
    """The depthwise convolutions that give the responses, and their gradient."""

    atoms: Sequence[Tensor]
    """The kernels of each harmonic m. The last for m = 0 picks the centre pixel."""
    channels: int
    """The input channels in each group."""
    layout: MemoryLayout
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
        """The gradient of an input of this (height, width), from those of its responses."""
        unread = [travel % stride for travel, stride in zip(self._travel(size), self.stride, strict=True)]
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
        """At least 1x1, so that too small an input reaches `conv2d`, whose error explains it."""
        return [max(travel, 0) // stride + 1 for travel, stride in zip(self._travel(size), self.stride, strict=True)]

    def without_centre(self, responses: Sequence[Tensor]) -> list[Tensor]:
        return [responses[0][..., : -self.channels], *responses[1:]]

    def _travel(self, size: Sequence[int]) -> list[int]:
        """How far a window can move along each axis."""
        span = self.atoms[0].shape[-1] - 1
        return [n - 1 + 2 * pad - gap * span for n, pad, gap in zip(size, self.padding, self.dilation, strict=True)]

    def _kernel(self, atoms: Tensor, planes: Tensor) -> Tensor:
        each = planes.shape[1] // self.layout.groups // len(atoms)
        return atoms[:, None].expand(self.layout.groups, -1, each, -1, -1).flatten(0, 2)[:, None]


class FusedWeights(NamedTuple):
    """The weights that get gradients. The first dimension of each is the group."""

    bias: Tensor
    matrices: Maps
    """For each m: conj(filter) as a real matrix, followed by the rows that give the pose network's projections."""
    pose: Maps


@dataclass(frozen=True)
class FusedOperator:
    """The forward and backward passes. Both take x and then the `FusedWeights` as flat arguments, as autograd needs."""

    bank: FilterBank
    layout: MemoryLayout
    pose: FusedFreeNetwork | FusedEquivariantNetwork
    relative: Tensor

    def forward(self, x: Tensor, *flat: Tensor, save: bool) -> tuple[Tensor, ...]:
        """The output, and then what `backward` needs of each chunk of images."""
        weights, size, saved = self._unflatten(flat), self.bank.output_size(x.shape[2:]), []
        order = torch.contiguous_format if x.is_contiguous() else torch.channels_last
        y = torch.empty(len(x), weights.bias.numel(), *size, dtype=x.dtype, device=x.device, memory_format=order)
        for images in _chunks(x, y):
            total, of_chunk = self._forward_chunk(x[images], weights, save)
            y[images] = self.layout.to_images(total, size)
            saved += of_chunk
        return y, *saved

    def backward(self, d_y: Tensor, saved: Maps, x: Tensor, *flat: Tensor, for_input: bool) -> list[Tensor | None]:
        weights, totals = self._unflatten(flat), [torch.zeros_like(tensor) for tensor in flat]
        d_x, chunks = torch.empty_like(x) if for_input else None, _chunks(x, d_y)
        each = len(saved) // len(chunks)
        for index, images in enumerate(chunks):
            of_chunk = iter(saved[index * each : (index + 1) * each])
            d_responses, d_weights = self._backward_chunk(d_y[images], of_chunk, weights, for_input)
            for total, gradient in zip(totals, d_weights, strict=True):
                total += gradient
            if d_x is not None:
                d_x[images] = self.bank.pixel_gradient(d_responses, x.shape[2:])
        return [d_x, *totals]

    def _forward_chunk(self, x: Tensor, weights: FusedWeights, save: bool) -> tuple[Tensor, list[Tensor]]:
        responses = self.bank.respond(x)
        squares = [torch.linalg.vecdot(values, values) for values in self.bank.without_centre(responses)]
        rms = response_rms(sum(squares[1:], squares[0])[..., None] / self.bank.channels, self.relative)
        mixed, projections = [], []
        for m, product in enumerate(map(self.layout.mix, responses, weights.matrices)):
            rows = weights.bias.shape[-1] * (2 if m else 1)
            mixed.append(product[..., :rows])
            projections.append(product[..., rows:])

        vectors, softness, of_pose = self.pose.forward(responses, projections, rms, weights.pose)
        lengths = [soft_length(vector, softness**2) for vector in vectors]
        directions = list(map(divided, vectors, lengths))
        total, phasors, oriented = mixed[0] + weights.bias, self._phasors(directions), list(map(as_complex, mixed[1:]))
        for phasor, values in zip(phasors, oriented, strict=True):
            total.addcmul_(phasor.real, values.real).addcmul_(phasor.imag, values.imag)
        if not save:
            return total, []
        derivatives = _vector_derivatives(oriented, phasors, lengths)
        return total, [rms, *responses, *itertools.chain(*directions, *derivatives), *of_pose]

    def _backward_chunk(
        self, d_y: Tensor, saved: Iterator[Tensor], weights: FusedWeights, for_input: bool
    ) -> tuple[list[Tensor], list[Tensor]]:
        """The gradients of the responses, if asked for, and of the weights."""
        d_total, rms, responses = self.layout.from_images(d_y), next(saved), [next(saved) for _ in weights.matrices]
        directions = [ComplexMap(next(saved), next(saved)) for _ in range(self.pose.vectors)]
        d_vectors = [ComplexMap(next(saved), next(saved)).scaled(d_total) for _ in range(self.pose.vectors)]
        of_pose = self.pose.backward(d_vectors, [*saved], responses, rms, weights.pose)
        # Scaling the responses and their RMS together changes no pose, so the RMS's gradient is minus the gain's.
        d_rms_factor = of_pose.d_gain * (-self.relative / self.bank.channels) / rms**2

        d_matrices, d_responses, phasors = [], [], self._phasors(directions)
        for m, matrix in enumerate(weights.matrices):
            d_mixed = phasors[m - 1].scaled(d_total) if m else [d_total]
            d_product = self.layout.join([*d_mixed, *of_pose.projections[m]])
            d_matrices.append(self.layout.matrix_gradient(d_product, responses[m]))
            if for_input:
                d_responses.append(self.layout.mix(d_product, matrix.mT))
                self.bank.without_centre(d_responses)[m].addcmul_(self.bank.without_centre(responses)[m], d_rms_factor)
                parts = d_responses[m].split(self.bank.channels, -1)
                for part, addend in zip(parts, of_pose.responses[m], strict=False):
                    part += addend
        return d_responses, [d_total.sum(1, keepdim=True), *d_matrices, *of_pose.weights]

    def _phasors(self, directions: list[ComplexMap]) -> list[ComplexMap]:
        """exp(i m angle) for each harmonic m from 1, shortened by the pose's certainty."""
        phasors = list(directions)
        while len(phasors) < len(self.bank.atoms) - 1:
            phasors.append(times(phasors[0], phasors[-1]))
        return phasors

    def _unflatten(self, flat: Maps) -> FusedWeights:
        bias, *rest = flat
        return FusedWeights(bias, rest[: len(self.bank.atoms)], rest[len(self.bank.atoms) :])


def _vector_derivatives(oriented: list[ComplexMap], phasors: list[ComplexMap], lengths: Maps) -> list[ComplexMap]:
    """The derivatives of y with respect to the predicted vectors. It overwrites `oriented`."""
    for m in range(len(lengths) + 1, len(phasors) + 1):
        times(
            phasors[m - 2], ComplexMap(*(part.mul_(m) for part in oriented[m - 1])), conjugate=True, add_to=oriented[0]
        )
    return list(map(direction_gradient_, oriented, phasors, lengths))


def _chunks(x: Tensor, y: Tensor) -> list[slice]:
    step = max(1, _VALUES_PER_CHUNK // (max(x.shape[1], y.shape[1]) * y[0, 0].numel()))
    return [slice(start, start + step) for start in range(0, len(x), step)]
