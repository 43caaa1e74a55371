"""Polynomials in x and y, and the matrices that steer them under rotation, scaling and stretching.

They are listed by total degree: 1, x, y, x^2, xy, y^2, x^3 and so on.
"""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from steadyframe.errors import SteadyframeError
from steadyframe.steerable.arguments import check_choice, check_count

GROUP_PARAMETERS = {
    "rotation": ("theta",),
    "rotation-scale": ("theta", "s"),
    "general-linear": ("theta_1", "s_x", "s_y", "theta_2"),
}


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


def steering_matrix(group: str, *parameters: Tensor | float, order: int = 2) -> Tensor:
    """The A with A Phi(p) = Phi(G^-1 p), for Phi = (1, x, y, x^2 - 1, xy, y^2 - 1, ...) up to total degree `order`.

    ==============  ===========================  ===========================================================
    group           parameters                   G
    ==============  ===========================  ===========================================================
    rotation        theta                        R(theta)
    rotation-scale  theta, s                     R(theta) exp(s)
    general-linear  theta_1, s_x, s_y, theta_2   R(theta_1) diag(exp(s_x), exp(s_y)) R(theta_2): equation 16
    ==============  ===========================  ===========================================================

    Angles are in radians. The parameters broadcast to (...,), and A is (..., n, n) and differentiable in them.
    Responses to the atoms are steered by `A @ responses`, and a filter's coefficients by `coefficients @ A`.

    >>> a = steering_matrix("rotation", torch.pi / 2, order=1)
    >>> (torch.tensor([0.0, 1.0, 0.0]) @ a).round().int().tolist()  # a quarter turn takes x to y
    [0, 0, 1]
    """
    check_choice("group", group, GROUP_PARAMETERS)
    check_count("order", order, least=0)
    names = GROUP_PARAMETERS[group]
    if len(parameters) != len(names):
        raise SteadyframeError(f"The {group!r} group takes the parameters ({', '.join(names)}), got {len(parameters)}.")

    theta, *others = broadcast_parameters(parameters)
    zero = torch.zeros_like(theta)
    new_x, new_y = (theta.cos(), theta.sin()), (-theta.sin(), theta.cos())
    if group == "rotation-scale":
        new_x, new_y = _undo_scaling(new_x, others[0]), _undo_scaling(new_y, others[0])
    elif group == "general-linear":
        (a, b), (c, d) = _undo_scaling(new_x, others[0]), _undo_scaling(new_y, others[1])
        cos, sin = others[2].cos(), others[2].sin()
        new_x, new_y = (cos * a + sin * c, cos * b + sin * d), (cos * c - sin * a, cos * d - sin * b)

    size = len(exponents(order))
    rows = []
    for block_row in [[zero + 1], *substitute_linear_map(new_x, new_y, order)]:
        start = len(block_row) * (len(block_row) - 1) // 2
        rows.append(torch.stack([zero] * start + block_row + [zero] * (size - start - len(block_row)), dim=-1))
    to_hermite = theta.new_tensor(hermite_in_monomials(order))
    to_monomials = theta.new_tensor(hermite_in_monomials(order, inverse=True))
    return to_hermite @ torch.stack(rows, dim=-2) @ to_monomials


def broadcast_parameters(parameters: Sequence[Tensor | float]) -> list[Tensor]:
    """Numbers and tensors as floating-point tensors of one shape, dtype and device."""
    tensors = [parameter for parameter in parameters if isinstance(parameter, Tensor)]
    dtypes = [tensor.dtype for tensor in tensors if tensor.is_floating_point()] or [torch.get_default_dtype()]
    dtype, device = functools.reduce(torch.promote_types, dtypes), tensors[0].device if tensors else None
    return list(torch.broadcast_tensors(*(torch.as_tensor(value, dtype=dtype, device=device) for value in parameters)))


def _undo_scaling(row: tuple[Tensor, Tensor], log_scale: Tensor) -> tuple[Tensor, Tensor]:
    factor = torch.exp(-log_scale)
    return row[0] * factor, row[1] * factor
