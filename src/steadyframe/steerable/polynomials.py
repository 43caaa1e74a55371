"""Polynomials in x and y, listed by total degree: 1, x, y, x^2, xy, y^2, x^3 and so on."""

import math

import torch
from torch import Tensor


def exponents(order: int) -> list[tuple[int, int]]:
    """The pairs (i, j) of every x^i y^j with i + j <= order."""
    return [(degree - j, j) for degree in range(order + 1) for j in range(degree + 1)]


def hermite(x: Tensor, order: int) -> list[Tensor]:
    """The probabilists' Hermite polynomials 1, x, x^2 - 1, ... up to `order`, evaluated at x."""
    values = [torch.ones_like(x), x]
    for n in range(1, order):
        values.append(x * values[n] - n * values[n - 1])
    return values[: order + 1]


def hermite_products(x: Tensor, y: Tensor, order: int) -> list[Tensor]:
    """Equation 14 at any order: He_i(x) He_j(y) for each of `exponents(order)`."""
    in_x, in_y = hermite(x, order), hermite(y, order)
    return [in_x[i] * in_y[j] for i, j in exponents(order)]


def hermite_in_monomials(order: int, *, inverse: bool = False) -> list[list[float]]:
    """The matrix H with hermite_products = H @ monomials. Its inverse differs only in the signs."""

    def coefficient(n: int, power: int) -> float:
        pairs, odd = divmod(n - power, 2)
        if pairs < 0 or odd:
            return 0.0
        sign = 1 if inverse else (-1) ** pairs
        return sign * math.factorial(n) / (math.factorial(power) * math.factorial(pairs) * 2**pairs)

    return [[coefficient(i, p) * coefficient(j, q) for p, q in exponents(order)] for i, j in exponents(order)]


def substitute_linear_map(new_x: tuple[Tensor, Tensor], new_y: tuple[Tensor, Tensor], order: int) -> list[list[Tensor]]:
    """Substitute x -> a x + b y and y -> c x + d y, given as (a, b) and (c, d), into every monomial but 1.

    The degree is kept, so each row lists only the coefficients of the monomials of its own degree.
    """

    def times(row: list[Tensor], factor: tuple[Tensor, Tensor]) -> list[Tensor]:
        of_x, of_y = factor
        middle = [row[n] * of_x + row[n - 1] * of_y for n in range(1, len(row))]
        return [row[0] * of_x, *middle, row[-1] * of_y]

    rows: list[list[Tensor]] = []
    block = [list(new_x), list(new_y)]
    for degree in range(1, order + 1):
        if degree > 1:
            block = [*(times(row, new_x) for row in block), times(block[-1], new_y)]
        rows += block
    return rows
