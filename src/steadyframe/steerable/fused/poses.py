"""The two built-in pose networks, as the fused operator runs them.

Both get `responses` and `readings`, with one map for each m. The readings are the network's own sums of the responses,
which come out of the same products as the filters' do.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from steadyframe.steerable.fused.arithmetic import (
    add_scaled_,
    direction_gradient_,
    dot,
    halves,
    over,
    soft_length,
    times,
)
from steadyframe.steerable.fused.layouts import Layout
from steadyframe.steerable.maps import Field

Maps = Sequence[Tensor]


class Prediction(NamedTuple):
    vectors: list[Field]
    """One for m = 1, and perhaps one for m = 2."""
    softness: Tensor
    kept: list[Tensor]


class Gradients(NamedTuple):
    """With the responses' unit held fixed."""

    readings: Sequence[Maps]
    responses: Sequence[Maps]
    """What does not come through the readings, part by part."""
    weights: list[Tensor]
    growth: Tensor
    """The derivative by a factor on all of a pixel's responses."""


@dataclass(frozen=True)
class FreePose:
    """Its readings add up to its first layer."""

    layout: Layout
    softness: Tensor
    vectors = 1

    def forward(self, responses: Maps, readings: Maps, unit: Tensor, weights: Maps) -> Prediction:
        first = sum(readings[1:], readings[0]) / unit
        vector, second = _later_layers(self.layout, first, weights)
        return Prediction([halves(vector)], self.softness, [first, second])

    def backward(self, d_vectors: list[Field], kept: Maps, responses: Maps, unit: Tensor, weights: Maps) -> Gradients:
        first, second = kept
        d_first, d_weights = _later_layers_gradients(self.layout, d_vectors[0], first, second, weights)
        growth = torch.linalg.vecdot(first, d_first)[..., None]
        return Gradients([[d_first.div_(unit)]] * len(responses), [[]] * len(responses), d_weights, growth)


@dataclass(frozen=True)
class EquivariantPose:
    """At order 2. Its readings are an edge and a ridge for each output.

    Lengths are rounded off at multiples of `unit`, which saves dividing the responses by it.
    """

    layout: Layout
    softness: Tensor
    flat: Tensor
    vectors = 2

    def forward(self, responses: Maps, readings: Maps, unit: Tensor, weights: Maps) -> Prediction:
        flat = (self.flat * unit) ** 2
        invariants = self.layout.join(_invariants(responses, flat))
        first = self.layout.mix(invariants, weights[0]) / unit
        gates, second = _later_layers(self.layout, first, weights[1:])

        fields = self.layout.join(readings[1:])
        edge, ridge = map(halves, fields.chunk(2, dim=-1))
        edge_length = soft_length(edge, flat)
        along, (g1, g2, g3, g4) = over(edge, edge_length), gates.chunk(4, dim=-1)
        vectors = [
            times(along.scaled(g2), ridge, conjugate=True, add_to=edge.scaled(g1)),
            times(along.scaled(g4), edge, add_to=ridge.scaled(g3)),
        ]
        return Prediction(vectors, self.softness * unit, [invariants, first, second, gates, fields, edge_length])

    def backward(self, d_vectors: list[Field], kept: Maps, responses: Maps, unit: Tensor, weights: Maps) -> Gradients:
        invariants, first, second, gates, fields, edge_length = kept
        d_gates, d_edge, d_ridge, growth = _vector_gradients(d_vectors, gates, fields, edge_length)
        d_first, d_weights = _later_layers_gradients(self.layout, d_gates, first, second, weights[1:])
        d_weights.insert(0, self.layout.matrix_gradient(d_first.div_(unit), invariants))
        d_responses = _invariant_gradients(self.layout.mix(d_first, weights[0].mT), invariants, responses)
        parts = [*responses[0].chunk(3, dim=-1)[:2], *halves(responses[1]), *halves(responses[2])]
        growth += _sum_of_products(parts, [*itertools.chain(*d_responses)])
        return Gradients([[], d_edge, d_ridge], d_responses, d_weights, growth)


def _invariants(responses: Maps, flat_squared: Tensor) -> Maps:
    (mean, laplacian, _), z1, z2 = responses[0].chunk(3, dim=-1), halves(responses[1]), halves(responses[2])
    length1 = soft_length(z1, flat_squared)
    way = over(z1, length1)
    return [mean, length1, laplacian, soft_length(z2, flat_squared), dot(z2, times(way, way))]


def _invariant_gradients(d_invariants: Tensor, invariants: Tensor, responses: Maps) -> list[Maps]:
    d_mean, d_length1, d_laplacian, d_length2, d_cross = d_invariants.chunk(5, dim=-1)
    _, length1, _, length2, _ = invariants.chunk(5, dim=-1)
    way, z2 = over(halves(responses[1]), length1), halves(responses[2])
    weighted = way.scaled(d_cross)
    d_z2 = add_scaled_(times(way, weighted), z2, d_length2.div_(length2))
    d_way = times(Field(*(part.mul_(2) for part in weighted)), z2, conjugate=True)
    return [[d_mean, d_laplacian], add_scaled_(direction_gradient_(d_way, way, length1), way, d_length1), d_z2]


def _vector_gradients(
    d_vectors: list[Field], gates: Tensor, fields: Tensor, edge_length: Tensor
) -> tuple[Maps, Field, Field, Tensor]:
    """Those of the gates, the edge and the ridge, and the last two's share of the growth.

    The vectors are g1 edge + g2 conj(along) ridge, and g3 ridge + g4 along edge.
    """
    (d_1, d_2), (edge, ridge), (g1, g2, g3, g4) = (
        d_vectors,
        map(halves, fields.chunk(2, dim=-1)),
        gates.chunk(4, dim=-1),
    )
    along = over(edge, edge_length)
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


def _later_layers(layout: Layout, first: Tensor, weights: Maps) -> tuple[Tensor, Tensor]:
    """`PixelwiseNetwork` from its first bias on, and its second layer before activation."""
    b1, w2, b2, w3, b3 = weights
    second = layout.mix(F.silu(first + b1), w2, b2)
    return layout.mix(F.silu(second), w3, b3), second


def _later_layers_gradients(
    layout: Layout, d_outputs: Maps, first: Tensor, second: Tensor, weights: Maps
) -> tuple[Tensor, list[Tensor]]:
    b1, w2, _, w3, _ = weights
    gradient = layout.join(d_outputs)
    d_weights: list[Tensor] = []
    for matrix, before in ((w3, second), (w2, first + b1)):
        d_weights[:0] = layout.matrix_gradient(gradient, F.silu(before)), gradient.sum(1, keepdim=True)
        gradient = torch.ops.aten.silu_backward(layout.mix(gradient, matrix.mT), before)
    return gradient, [gradient.sum(1, keepdim=True), *d_weights]
