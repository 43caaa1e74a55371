"""Frames: sets of small images, the atoms, whose weighted sums make filters."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from steadyframe.errors import SteadyframeError
from steadyframe.steerable.arguments import as_kernel_size, check_choice, check_order
from steadyframe.steerable.polynomials import hermite, hermite_products

_OPTIONS = {
    "pixel": (),
    "gaussian": ("order", "sigma"),
    "framelet": (),
    "monomial": ("order",),
    "orthogonal": ("order",),
    "gauss-hermite": ("order", "sigma"),
}


@dataclass(frozen=True, eq=False)
class Frame:
    """Atoms v_n of shape (n, height, width). They need be neither orthogonal nor independent.

    Take one by name with `Frame.named`, or bring your own as `Frame(atoms)`.

    >>> frame = Frame.named("framelet", 3)
    >>> frame
    Frame(16 atoms of 3x3, rank 9)
    >>> [round(bound, 4) for bound in frame.bounds()]
    [0.0625, 0.25]
    """

    atoms: Tensor

    def __post_init__(self) -> None:
        atoms = torch.as_tensor(self.atoms, device="cpu").detach().clone()
        if atoms.ndim != 3 or atoms.is_complex():
            raise SteadyframeError(
                f"Atoms must be real, of shape (n, height, width), got {atoms.dtype} of shape {tuple(atoms.shape)}."
            )
        if not (atoms.isfinite().all() and atoms.any()):
            raise SteadyframeError(f"Atoms must be finite and not all zero, got {atoms}.")
        object.__setattr__(self, "atoms", atoms if atoms.dtype == torch.float32 else atoms.double())

    @classmethod
    def named(
        cls, name: str, kernel_size: int | tuple[int, int], *, order: int | None = None, sigma: float | None = None
    ) -> Self:
        """One of the built-in frames, in float64. With k for the kernel's size:

        ==============  ==========================================================  =============  =============
        name            atoms                                                       default order  default sigma
        ==============  ==========================================================  =============  =============
        pixel           one tap each, as in `nn.Conv2d`
        gaussian        Gaussian derivatives of unit norm                           k              0.75 at 3x3
        framelet        B-spline framelets
        monomial        x^p y^q over -1..1                                          k
        orthogonal      polynomials, orthonormal over the taps                      k - 1
        gauss-hermite   1, x, y, x^2 - 1, xy, y^2 - 1, ... under a Gaussian window  2              0.8 at 5x5
        ==============  ==========================================================  =============  =============

        The first five are tensor products, with `order` the highest along each axis, and by default they span
        every kernel. In "gauss-hermite" `order` is the total degree: it spans fewer kernels, but it can be steered.
        `sigma` is in pixels.
        """
        check_choice("frame", name, _OPTIONS)
        for option, value in {"order": order, "sigma": sigma}.items():
            if value is not None and option not in _OPTIONS[name]:
                takers = ", ".join(repr(other) for other, options in _OPTIONS.items() if option in options)
                raise SteadyframeError(f"The {name!r} frame takes no {option}, got {value!r}. These do: {takers}.")
        if sigma is not None and not 0 < sigma < math.inf:
            raise SteadyframeError(f"sigma must be a positive number of pixels, got {sigma!r}.")

        height, width = as_kernel_size(kernel_size)
        shortest = min(height, width)
        if order is not None:
            check_order(order, (height, width), least=0, most=_highest_order(name, shortest))
        if name == "gauss-hermite":
            order = min(2, shortest - 1) if order is None else order
            return cls(gauss_hermite((height, width), order, sigma or steerable_sigma(shortest)))
        return cls.tensor_product(_along_axis(name, height, order, sigma), _along_axis(name, width, order, sigma))

    @classmethod
    def tensor_product(cls, vertical: Tensor, horizontal: Tensor | None = None) -> Self:
        """Equation 12: all outer products of two sets of 1-D atoms, each (n, taps). One set serves both axes.

        >>> Frame.tensor_product(torch.tensor([[1.0, 1.0], [1.0, -1.0]]))  # Haar
        Frame(4 atoms of 2x2, rank 4)
        """
        horizontal = vertical if horizontal is None else horizontal
        if vertical.ndim != 2 or horizontal.ndim != 2:
            raise SteadyframeError(
                f"1-D atoms must have the shape (n, taps), got {tuple(vertical.shape)} and {tuple(horizontal.shape)}."
            )
        return cls((vertical[:, None, :, None] * horizontal[None, :, None, :]).flatten(0, 1))

    @property
    def kernel_size(self) -> tuple[int, int]:
        return self.atoms.shape[1], self.atoms.shape[2]

    @property
    def rank(self) -> int:
        """The dimension of the atoms' span. At height * width they span every kernel."""
        return int(torch.linalg.matrix_rank(self.atoms.flatten(1)))

    def bounds(self) -> tuple[float, float]:
        """The tightest A and B with A |f|^2 <= sum_n <f, v_n>^2 <= B |f|^2 for every kernel f.

        They are equal for a tight frame, and A is 0 where the atoms do not span every kernel.
        """
        energies = torch.linalg.svdvals(self.atoms.flatten(1).double()) ** 2
        return float(energies[-1]) if self.rank == math.prod(self.kernel_size) else 0.0, float(energies[0])

    def dual(self) -> Self:
        """The canonical dual: atoms d_n with f = sum_n <f, d_n> v_n for every f in the span."""
        matrix = self.atoms.flatten(1)
        rounding = torch.finfo(matrix.dtype).eps * max(matrix.shape)
        return type(self)(torch.linalg.pinv(matrix.double(), rtol=rounding).T.reshape(self.atoms.shape))

    def __repr__(self) -> str:
        count, height, width = self.atoms.shape
        return f"Frame({count} atoms of {height}x{width}, rank {self.rank})"


def gauss_hermite(kernel_size: tuple[int, int], order: int, sigma: float) -> Tensor:
    """Hermite polynomials of total degree <= order under a Gaussian window of unit norm: (atoms, height, width)."""
    height, width = kernel_size
    y, x = torch.meshgrid(-_offsets(height) / sigma, _offsets(width) / sigma, indexing="ij")
    window = torch.exp(-(x**2 + y**2) / 2)
    return torch.stack(hermite_products(x, y, order)) * window / window.norm()


def steerable_sigma(size: int) -> float:
    """The window's width that steers best: a narrower one aliases, and the kernel's edge cuts a wider one off."""
    return {3: 0.6, 5: 0.8, 7: 0.9}.get(size, max(size / 8, 0.7))


def _highest_order(name: str, size: int) -> int:
    # k taps hold k independent atoms. Equation 12 takes one more, which makes the frame overcomplete.
    return size if name in ("gaussian", "monomial") else size - 1


def _along_axis(name: str, size: int, order: int | None, sigma: float | None) -> Tensor:
    """The 1-D atoms (n, taps) of a named frame, in float64 on the CPU."""
    order = _highest_order(name, size) if order is None else order
    if name == "pixel" or size == 1:
        return torch.eye(size, dtype=torch.float64, device="cpu")
    if name == "gaussian":
        # Growing with the root of the size keeps the frame close to its best conditioning.
        return _gaussian_derivatives(size, order, sigma or 0.75 * math.sqrt(size / 3))
    if name == "framelet":
        return _framelets(size)
    if name == "monomial":
        return _monomials(size, order)
    return _orthogonal_polynomials(size, order)


def _gaussian_derivatives(size: int, order: int, sigma: float) -> Tensor:
    x = _offsets(size) / sigma
    taps = torch.stack([(-1) ** n * values for n, values in enumerate(hermite(x, order))]) * torch.exp(-(x**2) / 2)
    taps = taps[taps.any(dim=1)]  # on one or two taps, a derivative can be sampled at its zeros alone
    return taps / taps.norm(dim=1, keepdim=True)


def _framelets(size: int) -> Tensor:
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


def _monomials(size: int, order: int) -> Tensor:
    """Powers of x, with the taps spread over -1..1."""
    x = torch.linspace(-1, 1, size, dtype=torch.float64, device="cpu")
    return torch.stack([x**power for power in range(order + 1)])


def _orthogonal_polynomials(size: int, order: int) -> Tensor:
    """The discrete Chebyshev polynomials: the monomials, made orthonormal over the taps."""
    q, r = torch.linalg.qr(_monomials(size, order).T)
    return (q * r.diagonal().sign()).T


def _offsets(size: int) -> Tensor:
    return torch.arange(size, dtype=torch.float64, device="cpu") - (size - 1) / 2
