"""y = bias + sum_m Re(conj(turn_m) mixed_m), a few images at a time.

Left to autograd, the layer spends most of its time moving full-size maps through memory. Here they are small enough
to stay in the cache, and far fewer are made.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from steadyframe.steerable.fused.arithmetic import direction_gradient_, halves, over, soft_length, times
from steadyframe.steerable.fused.layouts import Layout
from steadyframe.steerable.fused.poses import EquivariantPose, FreePose, Maps
from steadyframe.steerable.fused.responses import Banks
from steadyframe.steerable.maps import Field
from steadyframe.steerable.pose import unit_of

_VALUES_AT_ONCE = 2**17


class Weights(NamedTuple):
    """Each has the groups as its first dimension."""

    bias: Tensor
    matrices: Maps
    """For each m: conj(filter) as a real matrix, above the rows that give the pose network's readings."""
    pose: Maps


@dataclass(frozen=True)
class Operator:
    """What a call needs besides the tensors that have gradients, which come flat: x, and then the `Weights`."""

    banks: Banks
    layout: Layout
    pose: FreePose | EquivariantPose
    relative: Tensor

    def forward(self, x: Tensor, *flat: Tensor, keep: bool) -> tuple[Tensor, ...]:
        """The output, and then what `backward` needs of each chunk of images."""
        weights, size, kept = self._named(flat), self.banks.output_size(x.shape[2:]), []
        order = torch.contiguous_format if x.is_contiguous() else torch.channels_last
        y = torch.empty(len(x), weights.bias.numel(), *size, dtype=x.dtype, device=x.device, memory_format=order)
        for images in _chunks(x, y):
            total, of_chunk = self._forward_chunk(x[images], weights, keep)
            y[images] = self.layout.to_images(total, size)
            kept += of_chunk
        return y, *kept

    def backward(self, d_y: Tensor, kept: Maps, x: Tensor, *flat: Tensor, for_input: bool) -> list[Tensor | None]:
        weights, totals = self._named(flat), [torch.zeros_like(tensor) for tensor in flat]
        d_x, chunks = torch.empty_like(x) if for_input else None, _chunks(x, d_y)
        each = len(kept) // len(chunks)
        for index, images in enumerate(chunks):
            of_chunk = iter(kept[index * each : (index + 1) * each])
            d_responses, d_weights = self._backward_chunk(d_y[images], of_chunk, weights, for_input)
            for total, gradient in zip(totals, d_weights, strict=True):
                total += gradient
            if d_x is not None:
                d_x[images] = self.banks.pixel_gradient(d_responses, x.shape[2:])
        return [d_x, *totals]

    def _forward_chunk(self, x: Tensor, weights: Weights, keep: bool) -> tuple[Tensor, list[Tensor]]:
        responses = self.banks.respond(x)
        squares = [torch.linalg.vecdot(values, values) for values in self.banks.without_centre(responses)]
        unit = unit_of(sum(squares[1:], squares[0])[..., None] / self.banks.channels, self.relative)
        mixed, readings = [], []
        for m, product in enumerate(map(self.layout.mix, responses, weights.matrices)):
            rows = weights.bias.shape[-1] * (2 if m else 1)
            mixed.append(product[..., :rows])
            readings.append(product[..., rows:])

        vectors, softness, of_pose = self.pose.forward(responses, readings, unit, weights.pose)
        lengths = [soft_length(vector, softness**2) for vector in vectors]
        directions = list(map(over, vectors, lengths))
        total, turns, turned = mixed[0] + weights.bias, self._turns(directions), list(map(halves, mixed[1:]))
        for turn, values in zip(turns, turned, strict=True):
            total.addcmul_(turn.real, values.real).addcmul_(turn.imag, values.imag)
        if not keep:
            return total, []
        return total, [unit, *responses, *itertools.chain(*directions, *_slopes(turned, turns, lengths)), *of_pose]

    def _backward_chunk(
        self, d_y: Tensor, kept: Iterator[Tensor], weights: Weights, for_input: bool
    ) -> tuple[list[Tensor], list[Tensor]]:
        """The gradients of the responses, if asked for, and of the weights."""
        d_total, unit, responses = self.layout.from_images(d_y), next(kept), [next(kept) for _ in weights.matrices]
        directions, slopes = ([Field(next(kept), next(kept)) for _ in range(self.pose.vectors)] for _ in range(2))
        of_pose = self.pose.backward([each.scaled(d_total) for each in slopes], [*kept], responses, unit, weights.pose)
        # No pose changes when the responses and their unit grow together, which gives the unit's gradient.
        shrinking = of_pose.growth * (-self.relative / self.banks.channels) / unit**2

        d_matrices, d_responses, turns = [], [], self._turns(directions)
        for m, matrix in enumerate(weights.matrices):
            d_product = self.layout.join([*(turns[m - 1].scaled(d_total) if m else [d_total]), *of_pose.readings[m]])
            d_matrices.append(self.layout.matrix_gradient(d_product, responses[m]))
            if for_input:
                d_responses.append(self.layout.mix(d_product, matrix.mT))
                self.banks.without_centre(d_responses)[m].addcmul_(self.banks.without_centre(responses)[m], shrinking)
                for part, addend in zip(
                    d_responses[m].split(self.banks.channels, -1), of_pose.responses[m], strict=False
                ):
                    part += addend
        return d_responses, [d_total.sum(1, keepdim=True), *d_matrices, *of_pose.weights]

    def _turns(self, directions: list[Field]) -> list[Field]:
        """exp(i m angle), faded by the certainty, for each m from 1."""
        turns = list(directions)
        while len(turns) < len(self.banks.atoms) - 1:
            turns.append(times(turns[0], turns[-1]))
        return turns

    def _named(self, flat: Maps) -> Weights:
        bias, *rest = flat
        return Weights(bias, rest[: len(self.banks.atoms)], rest[len(self.banks.atoms) :])


def _slopes(turned: list[Field], turns: list[Field], lengths: Maps) -> list[Field]:
    """The derivatives of y by the predicted vectors. It spoils `turned`."""
    for m in range(len(lengths) + 1, len(turns) + 1):
        times(turns[m - 2], Field(*(part.mul_(m) for part in turned[m - 1])), conjugate=True, add_to=turned[0])
    return list(map(direction_gradient_, turned, turns, lengths))


def _chunks(x: Tensor, y: Tensor) -> list[slice]:
    step = max(1, _VALUES_AT_ONCE // (max(x.shape[1], y.shape[1]) * y[0, 0].numel()))
    return [slice(start, start + step) for start in range(0, len(x), step)]
