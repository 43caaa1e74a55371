"""The two built-in pose networks, as the fused operator runs them.

Both get `responses` and `projections`, with one map for each harmonic m. The projections are the linear functions of
the responses that the network starts with, which the operator computes in one matrix product with the filters.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from steadyframe.steerable.fused.maps import (
    MemoryLayout,
    add_scaled_,
    as_complex,
    direction_gradient_,
    divided,
    dot,
    soft_length,
    times,
)
from steadyframe.steerable.maps import ComplexMap

Maps = Sequence[Tensor]


class PosePrediction(NamedTuple):
    vectors: list[ComplexMap]
    """One for m = 1, and perhaps one for m = 2."""
    softness: Tensor
    saved: list[Tensor]


class PoseGradients(NamedTuple):
    """A pose network's gradients, with the responses' RMS taken as constant."""

    projections: Sequence[Maps]
    responses: Sequence[Maps]
    """For each m, the gradients of its responses that do not pass through the projections."""
    weights: list[Tensor]
    d_gain: Tensor
    """The gradient with respect to a factor on all of a pixel's responses."""


@dataclass(frozen=True)
class FusedFreeNetwork:
    """`PixelwiseNetwork`. The sum of its projections is the output of its first layer."""

    layout: MemoryLayout
    softness: Tensor
    vectors = 1

    def forward(self, responses: Maps, projections: Maps, rms: Tensor, weights: Maps) -> PosePrediction:
        first = sum(projections[1:], projections[0]) / rms
        vector, second = _later_layers(self.layout, first, weights)
        return PosePrediction([as_complex(vector)], self.softness, [first, second])

    def backward(
        self, d_vectors: list[ComplexMap], saved: Maps, responses: Maps, rms: Tensor, weights: Maps
    ) -> PoseGradients:
        first, second = saved
        d_first, d_weights = _later_layers_gradients(self.layout, d_vectors[0], first, second, weights)
        d_gain = torch.linalg.vecdot(first, d_first)[..., None]
        return PoseGradients([[d_first.div_(rms)]] * len(responses), [[]] * len(responses), d_weights, d_gain)


@dataclass(frozen=True)
class FusedEquivariantNetwork:
    """`EquivariantPoseNetwork` at order 2. Its projections are an edge and a ridge for each output.

    It multiplies the floors on lengths by `rms`, which saves dividing the responses by it.
    """

    layout: MemoryLayout
    softness: Tensor
    flat: Tensor
    vectors = 2

    def forward(self, responses: Maps, projections: Maps, rms: Tensor, weights: Maps) -> PosePrediction:
        flat = (self.flat * rms) ** 2
        invariants = self.layout.join(_invariants(responses, flat))
        first = self.layout.mix(invariants, weights[0]) / rms
        gates, second = _later_layers(self.layout, first, weights[1:])

        fields = self.layout.join(projections[1:])
        edge, ridge = map(as_complex, fields.chunk(2, dim=-1))
        edge_length = soft_length(edge, flat)
        along, (g1, g2, g3, g4) = divided(edge, edge_length), gates.chunk(4, dim=-1)
        vectors = [
            times(along.scaled(g2), ridge, conjugate=True, add_to=edge.scaled(g1)),
            times(along.scaled(g4), edge, add_to=ridge.scaled(g3)),
        ]
        return PosePrediction(vectors, self.softness * rms, [invariants, first, second, gates, fields, edge_length])

    def backward(
        self, d_vectors: list[ComplexMap], saved: Maps, responses: Maps, rms: Tensor, weights: Maps
    ) -> PoseGradients:
        invariants, first, second, gates, fields, edge_length = saved
        d_gates, d_edge, d_ridge, d_gain = _vector_gradients(d_vectors, gates, fields, edge_length)
        d_first, d_weights = _later_layers_gradients(self.layout, d_gates, first, second, weights[1:])
        d_weights.insert(0, self.layout.matrix_gradient(d_first.div_(rms), invariants))
        d_responses = _invariant_gradients(self.layout.mix(d_first, weights[0].mT), invariants, responses)
        parts = [*responses[0].chunk(3, dim=-1)[:2], *as_complex(responses[1]), *as_complex(responses[2])]
        d_gain += _sum_of_products(parts, [*itertools.chain(*d_responses)])
        return PoseGradients([[], d_edge, d_ridge], d_responses, d_weights, d_gain)


def _invariants(responses: Maps, flat_squared: Tensor) -> Maps:
    (mean, laplacian, _), z1, z2 = responses[0].chunk(3, dim=-1), as_complex(responses[1]), as_complex(responses[2])
    length1 = soft_length(z1, flat_squared)
    along = divided(z1, length1)
    return [mean, length1, laplacian, soft_length(z2, flat_squared), dot(z2, times(along, along))]


def _invariant_gradients(d_invariants: Tensor, invariants: Tensor, responses: Maps) -> list[Maps]:
    d_mean, d_length1, d_laplacian, d_length2, d_cross = d_invariants.chunk(5, dim=-1)
    _, length1, _, length2, _ = invariants.chunk(5, dim=-1)
    along, z2 = divided(as_complex(responses[1]), length1), as_complex(responses[2])
    weighted = along.scaled(d_cross)
    d_z2 = add_scaled_(times(along, weighted), z2, d_length2.div_(length2))
    d_along = times(ComplexMap(*(part.mul_(2) for part in weighted)), z2, conjugate=True)
    return [[d_mean, d_laplacian], add_scaled_(direction_gradient_(d_along, along, length1), along, d_length1), d_z2]


def _vector_gradients(
    d_vectors: list[ComplexMap], gates: Tensor, fields: Tensor, edge_length: Tensor
) -> tuple[Maps, ComplexMap, ComplexMap, Tensor]:
    """The gradients of the gates, the edge and the ridge, and what the last two add to the gain's.

    The vectors are g1 edge + g2 conj(along) ridge, and g3 ridge + g4 along edge.
    """
    (d_1, d_2), (g1, g2, g3, g4) = d_vectors, gates.chunk(4, dim=-1)
    edge, ridge = map(as_complex, fields.chunk(2, dim=-1))
    along = divided(edge, edge_length)
    by_ridge, by_edge = times(d_1, ridge, conjugate=True), times(edge, d_2, conjugate=True)
    d_gates = [dot(d_1, edge), dot(along, by_ridge), dot(d_2, ridge), dot(along, by_edge)]
    d_edge = direction_gradient_(add_scaled_(by_ridge.scaled(g2), by_edge, g4), along, edge_length)
    times(along.scaled(g4), d_2, conjugate=True, add_to=add_scaled_(d_edge, d_1, g1))
    d_ridge = times(along.scaled(g2), d_1, add_to=d_2.scaled(g3))
    return d_gates, d_edge, d_ridge, _sum_of_products([*edge, *ridge], [*d_edge, *d_ridge])


def _sum_of_products(first: Maps, second: Maps) -> Tensor:
    total = first[0] * second[0]
    for a, b in zip(first[1:], second[1:], strict=True):
        total.addcmul_(a, b)
    return total.sum(-1, keepdim=True)


def _later_layers(layout: MemoryLayout, first: Tensor, weights: Maps) -> tuple[Tensor, Tensor]:
    """Finish `PixelwiseNetwork` from its first bias on. Returns the output, and the second layer before activation."""
    b1, w2, b2, w3, b3 = weights
    second = layout.mix(F.silu(first + b1), w2, b2)
    return layout.mix(F.silu(second), w3, b3), second


def _later_layers_gradients(
    layout: MemoryLayout, d_outputs: Maps, first: Tensor, second: Tensor, weights: Maps
) -> tuple[Tensor, list[Tensor]]:
    b1, w2, _, w3, _ = weights
    gradient = layout.join(d_outputs)
    d_weights: list[Tensor] = []
    for matrix, before in ((w3, second), (w2, first + b1)):
        d_weights[:0] = layout.matrix_gradient(gradient, F.silu(before)), gradient.sum(1, keepdim=True)
        gradient = torch.ops.aten.silu_backward(layout.mix(gradient, matrix.mT), before)
    return gradient, [gradient.sum(1, keepdim=True), *d_weights]
