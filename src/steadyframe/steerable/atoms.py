"""The taps of the named frames, in float64 on the CPU. One-dimensional families are (atoms, taps)."""

import math

import torch
from torch import Tensor

from steadyframe.steerable.polynomials import hermite, hermite_products


def pixels(size: int) -> Tensor:
    return torch.eye(size, dtype=torch.float64, device="cpu")


def gaussian_derivatives(size: int, order: int, sigma: float) -> Tensor:
    x = _offsets(size) / sigma
    taps = torch.stack([(-1) ** n * values for n, values in enumerate(hermite(x, order))]) * torch.exp(-(x**2) / 2)
    taps = taps[taps.any(dim=1)]  # on one or two taps, a derivative can be sampled at its zeros alone
    return taps / taps.norm(dim=1, keepdim=True)


def framelets(size: int) -> Tensor:
    """The B-spline framelets of Ron and Shen. Each odd one comes with both signs, at half the energy each."""
    degree = size - 1
    atoms = []
    for differences in range(size):
        taps = [1.0]
        for sign in [-1] * differences + [1] * (degree - differences):
            taps = [(left + sign * right) / 2 for left, right in zip([*taps, 0.0], [0.0, *taps], strict=True)]
        atom = torch.tensor(taps, dtype=torch.float64, device="cpu") * math.sqrt(math.comb(degree, differences))
        atom *= (-1) ** (differences // 2)
        atoms += [atom / math.sqrt(2), -atom / math.sqrt(2)] if differences % 2 else [atom]
    return torch.stack(atoms)


def monomials(size: int, order: int) -> Tensor:
    """Powers of x, with the taps spread over -1..1."""
    x = torch.linspace(-1, 1, size, dtype=torch.float64, device="cpu")
    return torch.stack([x**power for power in range(order + 1)])


def orthogonal_polynomials(size: int, order: int) -> Tensor:
    """The discrete Chebyshev polynomials: the monomials, made orthonormal over the taps."""
    q, r = torch.linalg.qr(monomials(size, order).T)
    return (q * r.diagonal().sign()).T


def gauss_hermite(kernel_size: tuple[int, int], order: int, sigma: float) -> Tensor:
    """Hermite polynomials of total degree <= order under a Gaussian window of unit norm: (atoms, height, width)."""
    height, width = kernel_size
    y, x = torch.meshgrid(-_offsets(height) / sigma, _offsets(width) / sigma, indexing="ij")
    window = torch.exp(-(x**2 + y**2) / 2)
    return torch.stack(hermite_products(x, y, order)) * window / window.norm()


def steerable_sigma(size: int) -> float:
    """A window between two errors: a narrower one aliases, and the kernel's edge cuts a wider one off."""
    return {3: 0.6, 5: 0.8, 7: 0.9}.get(size, max(size / 8, 0.7))


def _offsets(size: int) -> Tensor:
    return torch.arange(size, dtype=torch.float64, device="cpu") - (size - 1) / 2
