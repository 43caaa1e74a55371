"""Steer and mix frame responses without ever making a filter, or a matrix, for each pixel.

In harmonics the steering matrix is sparse and repeats itself, so it is held as a sum of a few terms: a steering
function (the beta of equation 2), which is one map, times a constant pattern of signs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from steadyframe.steerable.harmonics import HarmonicBasis
from steadyframe.steerable.maps import ComplexMap, combine, mix
from steadyframe.steerable.polynomials import substitute_linear_map
from steadyframe.steerable.pose import PoseCoordinates


class SteeringTerm(NamedTuple):
    function: Tensor | None  # None is the constant 1
    entries: list[tuple[int, int, int]]  # (row, column, sign)


def steering_terms(pose: PoseCoordinates, basis: HarmonicBasis) -> list[SteeringTerm]:
    """The steering matrix in harmonic monomials. For a rotation alone it is the same in harmonic Hermite atoms."""
    phasors = _phasors(pose, basis.order)
    if pose.stretch is not None:
        return _general_linear_terms(pose.stretch, pose.log_scale, phasors, basis)

    # Harmonics with the same m share their terms, unless a scale sets their degrees apart.
    terms: dict[tuple[int, int, str], SteeringTerm] = {}
    for harmonic in basis.harmonics:
        degree = 0 if pose.log_scale is None else harmonic.degree
        gain = torch.exp(-degree * pose.log_scale) if degree and pose.log_scale is not None else None
        m, real, imag = harmonic.m, harmonic.real, harmonic.imag
        if m == 0:
            terms.setdefault((degree, m, "cos"), SteeringTerm(gain, [])).entries.append((real, real, 1))
            continue
        cos, sin = phasors[m] if gain is None else phasors[m].scaled(gain)
        terms.setdefault((degree, m, "cos"), SteeringTerm(cos, [])).entries.extend([(real, real, 1), (imag, imag, 1)])
        terms.setdefault((degree, m, "sin"), SteeringTerm(sin, [])).entries.extend([(real, imag, 1), (imag, real, -1)])
    return list(terms.values())


def steer_then_mix(
    terms: Sequence[SteeringTerm], responses: Sequence[Tensor], weights: Sequence[Tensor], bias: Tensor | None
) -> Tensor:
    """For a pose that is shared or belongs to an input channel."""
    steered: dict[int, Tensor] = {}
    for function, entries in terms:
        for row, column, sign in entries:
            steered[row] = _add_product(steered.get(row), function, responses[column], sign)
    return mix(list(steered.values()), [weights[row] for row in steered], bias)


def mix_then_steer(
    terms: Sequence[SteeringTerm], responses: Sequence[Tensor], weights: Sequence[Tensor], bias: Tensor | None
) -> Tensor:
    """For a pose that belongs to an output map: it is the same for all inputs, so it moves outside their sum."""

    def mixed(term: SteeringTerm, bias: Tensor | None = None) -> Tensor:
        maps = [responses[column] for _, column, _ in term.entries]
        return mix(maps, [weights[row] if sign > 0 else -weights[row] for row, _, sign in term.entries], bias)

    total = mixed(terms[0], bias)  # no pose changes the constant polynomial
    for term in terms[1:]:
        total = _add_product(total, term.function, mixed(term), 1)
    return total


def _add_product(total: Tensor | None, function: Tensor | None, values: Tensor, sign: int) -> Tensor:
    if function is None:
        return values if total is None else total + values
    product = function.to(values.dtype) * values  # addcmul would save one pass here, and add two to the backward
    if total is None:
        return product if sign > 0 else -product
    return total + product if sign > 0 else total - product


def _phasors(pose: PoseCoordinates, order: int) -> dict[int, ComplexMap]:
    """exp(i m angle) for each harmonic m, shortened by the pose's certainty."""
    phasors = {1: pose.direction}
    if order > 1:
        phasors[2] = pose.direction.times(pose.direction) if pose.ridge is None else pose.ridge
    for m in range(3, order + 1):
        phasors[m] = phasors[m - 2].times(phasors[2])
    return phasors


def _general_linear_terms(
    stretch: ComplexMap, log_scale: Tensor | None, phasors: dict[int, ComplexMap], basis: HarmonicBasis
) -> list[SteeringTerm]:
    """A stretch couples all harmonics of one degree, so each entry of that block is a term of its own."""
    diagonal = (1 + stretch.squared_length()).sqrt()
    inverse = [diagonal - stretch.real, -stretch.imag, diagonal + stretch.real]
    if log_scale is not None:
        shrink = torch.exp(-log_scale)
        inverse = [entry * shrink for entry in inverse]
    cartesian = substitute_linear_map((inverse[0], inverse[1]), (inverse[1], inverse[2]), basis.order)

    terms = [SteeringTerm(None, [(0, 0, 1)])]
    for degree in range(1, basis.order + 1):
        start = degree * (degree + 1) // 2
        block = slice(start, start + degree + 1)
        forward, dual = ([row[block] for row in matrix[block]] for matrix in (basis.from_cartesian, basis.dual))
        half_changed = [combine(dual, row) for row in cartesian[start - 1 : start + degree]]
        columns = [combine(forward, column) for column in zip(*half_changed, strict=True)]
        for row in range(degree + 1):
            for harmonic in basis.harmonics:
                if harmonic.degree != degree:
                    continue
                functions = [columns[harmonic.real - start][row]]
                if harmonic.m:
                    functions = list(
                        ComplexMap(functions[0], columns[harmonic.imag - start][row]).times(phasors[harmonic.m])
                    )
                terms += [
                    SteeringTerm(value, [(start + row, harmonic.real + n, 1)]) for n, value in enumerate(functions)
                ]
    return terms
