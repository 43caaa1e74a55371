"""Circular harmonics: the basis of the Gauss-Hermite frame in which a rotation is a multiplication.

With z = x + iy, the polynomials of one degree are spanned by z^p conj(z)^q, and a turn by theta multiplies that by
exp(-i m theta), where m = p - q. Up to order 2 the real and imaginary parts are, in order:

    1,   x, y,   (x^2 + y^2) / 2,   (x^2 - y^2) / 2, xy

The same sums of the Hermite polynomials turn in the same way, and give the local mean, the gradient, the Laplacian
and the ridge response.
"""

import math
from dataclasses import dataclass

import torch

from steadyframe.steerable.polynomials import exponents, hermite_in_monomials

Matrix = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Harmonic:
    """One z^p conj(z)^q, and where its parts are in the basis. With m = 0 there is no imaginary part."""

    degree: int
    m: int
    real: int

    @property
    def imag(self) -> int:
        return self.real + 1

    @property
    def parts(self) -> slice:
        return slice(self.real, self.real + (2 if self.m else 1))


class HarmonicBasis:
    """Changes of basis, as plain numbers: they suit any dtype and device, and stay out of the `state_dict`.

    Attributes:
        from_cartesian: Takes atoms, or responses, from the order of equation 14 to harmonics.
        dual: Takes a filter's coefficients the same way.
        to_monomials: Takes harmonic Hermite responses to harmonic monomial ones, which a scaling only multiplies.
        dual_to_monomials: Takes coefficients the same way.
    """

    def __init__(self, order: int) -> None:
        self.order = order
        self.harmonics: list[Harmonic] = []
        rows: list[list[float]] = []
        for degree in range(order + 1):
            for m in range(degree % 2, degree + 1, 2):
                self.harmonics.append(Harmonic(degree, m, real=len(rows)))
                row = [_coefficient(degree, m, j) if i + j == degree else 0j for i, j in exponents(order)]
                rows.append([value.real for value in row])
                if m:
                    rows.append([value.imag for value in row])

        forward, energies, hermite = (
            torch.tensor(values, dtype=torch.float64, device="cpu")
            for values in (
                rows,
                [math.factorial(i) * math.factorial(j) for i, j in exponents(order)],
                hermite_in_monomials(order),
            )
        )
        forward /= (forward**2 @ energies).sqrt()[:, None]  # equal energy, so that both parts of a harmonic match
        backward = forward.inverse()
        from_monomials = forward @ hermite @ backward
        self.from_cartesian, self.dual = _as_numbers(forward), _as_numbers(backward.T)
        self.to_monomials, self.dual_to_monomials = _as_numbers(from_monomials.inverse()), _as_numbers(from_monomials.T)


def _coefficient(degree: int, m: int, power_of_y: int) -> complex:
    """The coefficient of x^(degree - power_of_y) y^power_of_y in z^p conj(z)^q."""
    p, q = (degree + m) // 2, (degree - m) // 2
    count = sum(math.comb(p, power_of_y - n) * math.comb(q, n) * (-1) ** n for n in range(power_of_y + 1))
    return count * 1j**power_of_y


def _as_numbers(matrix: torch.Tensor) -> Matrix:
    """Restore the exact zeros and ones that rounding blurred, so that `combine` can skip them."""
    whole = matrix.round()
    return tuple(map(tuple, torch.where((matrix - whole).abs() < 1e-12, whole, matrix).tolist()))
