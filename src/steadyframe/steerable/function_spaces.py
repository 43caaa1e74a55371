"""Steering from first principles: any function space, any generator (section 2.4 and Appendix B)."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from steadyframe.errors import SteadyframeError
from steadyframe.steerable.arguments import check_choice, check_count
from steadyframe.steerable.polynomials import broadcast_parameters, exponents, hermite_products

VectorField = Callable[[Tensor, Tensor], tuple[Tensor | float, Tensor | float]]

# A field (u, v) stands for L = u d/dx + v d/dy. With these signs exp(t L) moves a function forward by t.
_GENERATORS: dict[str, VectorField] = {
    "rotation": lambda x, y: (y, -x),
    "scale": lambda x, y: (-x, -y),
    "scale-x": lambda x, y: (-x, 0.0),
    "scale-y": lambda x, y: (0.0, -y),
    "shear": lambda x, y: (-y, 0.0),
    "shift-x": lambda x, y: (-1.0, 0.0),
    "shift-y": lambda x, y: (0.0, -1.0),
}
_SAMPLE_POINTS = 2048
_CLOSURE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class FunctionSpace:
    """The span of real functions Phi of the plane, given as `functions(x, y)`, which returns one tensor for each.

    They must act elementwise, be differentiable by autograd, and be finite on a fair part of the square -2..2.

    A generator is "rotation", "scale", "scale-x", "scale-y", "shear", "shift-x" or "shift-y", or a function from
    (x, y) to the pair (u, v) of L = u d/dx + v d/dy. Scales are logarithms: t enlarges a function by exp(t).

    >>> waves = FunctionSpace(lambda x, y: [torch.cos(2 * x), torch.sin(2 * x)])
    >>> waves.generator_matrix("shift-x").round().int().tolist()
    [[0, 2], [-2, 0]]
    >>> waves.is_closed_under("rotation")
    False
    """

    functions: Callable[[Tensor, Tensor], Sequence[Tensor]]

    @classmethod
    def hermite(cls, order: int) -> Self:
        """Equation 14: 1, x, y, x^2 - 1, xy, y^2 - 1, ... Closed under every affine map."""
        check_count("order", order, least=0)
        return cls(lambda x, y: hermite_products(x, y, order))

    @classmethod
    def monomials(cls, order: int) -> Self:
        """Table 1, row 4: x^p y^q for p + q <= order. Closed under every affine map."""
        return cls.exponentials(order, alpha=0.0, beta=0.0)

    @classmethod
    def exponentials(cls, order: int, *, alpha: float, beta: float) -> Self:
        """Table 1, row 1: x^p y^q exp(alpha x + beta y) for p + q <= order. Closed under shifts."""
        check_count("order", order, least=0)
        return cls(lambda x, y: [x**p * y**q * torch.exp(alpha * x + beta * y) for p, q in exponents(order)])

    @classmethod
    def log_powers(cls, order: int, *, alpha: float, beta: float) -> Self:
        """Table 1, row 2: x^alpha y^beta ln(x)^p ln(y)^q for p + q <= order, x, y > 0. Closed under each scaling."""
        in_logarithms = cls.exponentials(order, alpha=alpha, beta=beta)
        return cls(lambda x, y: in_logarithms.functions(x.log(), y.log()))

    @classmethod
    def log_polar(cls, order: int, *, alpha: float, harmonic: int) -> Self:
        """Table 1, row 3: r^alpha ln(r)^p exp(i harmonic theta) for p <= order, as real and imaginary parts.

        Closed under rotation and uniform scaling.
        """
        check_count("order", order, least=0)
        check_count("harmonic", harmonic, least=0)

        def functions(x: Tensor, y: Tensor) -> list[Tensor]:
            radius, phase = torch.hypot(x, y), harmonic * torch.atan2(y, x)
            parts = [phase.cos(), phase.sin()] if harmonic else [phase.cos()]
            return [radius**alpha * radius.log() ** p * part for p in range(order + 1) for part in parts]

        return cls(functions)

    def __call__(self, x: Tensor, y: Tensor) -> Tensor:
        """Phi at the given points, with the functions along a new last axis."""
        x, y = torch.broadcast_tensors(x, y)
        return torch.stack([values + torch.zeros_like(x) for values in self.functions(x, y)], dim=-1)

    def is_closed_under(self, generator: str | VectorField) -> bool:
        """Whether equation 8 has a solution, so that the generator's group steers this space exactly."""
        return bool(self._fit(generator)[1].max() <= _CLOSURE_TOLERANCE)

    def generator_matrix(self, generator: str | VectorField) -> Tensor:
        """The B of equation 8, L Phi = B Phi, in float64. Raises if the space is not closed under L."""
        matrix, outside = self._fit(generator)
        if outside.max() > _CLOSURE_TOLERANCE:
            closed = [repr(name) for name in _GENERATORS if self.is_closed_under(name)]
            raise SteadyframeError(
                f"The space is not closed under {generator!r}: {outside.max():.2g} of the derivative of function "
                f"{int(outside.argmax())} lies outside it. Of the named generators, it is closed under "
                f"{', '.join(closed) or 'none'}."
            )
        return matrix

    def steering_matrix(self, *steps: tuple[str | VectorField, Tensor | float]) -> Tensor:
        """Equation 9: the product of exp(t B) over the steps (generator, t), written left to right.

        A Phi is Phi moved by each step in turn, the leftmost first. The amounts t broadcast to (...,), and A is
        (..., n, n) and differentiable in them.

        >>> a = FunctionSpace.hermite(2).steering_matrix(("scale-x", 0.3), ("rotation", torch.rand(7)))
        >>> a.shape
        torch.Size([7, 6, 6])
        """
        if not steps or not all(isinstance(step, tuple) and len(step) == 2 for step in steps):
            raise SteadyframeError(f"Give one or more steps such as ('rotation', 0.5), got {steps!r}.")
        amounts = broadcast_parameters([amount for _, amount in steps])
        factors = [
            torch.linalg.matrix_exp(amount[..., None, None] * self.generator_matrix(generator).to(amount))
            for (generator, _), amount in zip(steps, amounts, strict=True)
        ]
        return functools.reduce(torch.matmul, factors)

    def _fit(self, generator: str | VectorField) -> tuple[Tensor, Tensor]:
        """The least-squares B, and for each function the share of its derivative that B fails to explain."""
        if not callable(generator):
            check_choice("generator", generator, _GENERATORS)
            generator = _GENERATORS[generator]
        values, derivatives = self._sample(generator)
        # Equal norms keep a small function from being lost in the rounding of a large one.
        norms = values.norm(dim=0).clamp_min(torch.finfo(values.dtype).tiny)
        values, derivatives = values / norms, derivatives / norms
        solution = torch.linalg.lstsq(values, derivatives, driver="gelsd").solution
        outside = (values @ solution - derivatives).norm(dim=0) / derivatives.norm(dim=0).clamp_min(1.0)
        return solution.T * norms[:, None] / norms, outside

    @torch.inference_mode(False)
    @torch.enable_grad()
    def _sample(self, field: VectorField) -> tuple[Tensor, Tensor]:
        """Phi and L Phi, each (points, functions), at the points where both are finite."""
        rng = torch.Generator().manual_seed(0)
        x, y = torch.rand(2, _SAMPLE_POINTS, generator=rng, dtype=torch.float64, device="cpu") * 4 - 2
        u, v = field(x, y)
        step = torch.zeros_like(x, requires_grad=True)
        # Adding 0 * step keeps constant functions on the graph.
        functions = [function + 0 * step for function in self.functions(x + step * u, y + step * v)]
        slopes = [torch.autograd.grad(function.sum(), step, retain_graph=True)[0] for function in functions]
        values, derivatives = torch.stack(functions, dim=1).detach(), torch.stack(slopes, dim=1)
        finite = (values + derivatives).isfinite().all(dim=1)
        if finite.sum() < 2 * len(functions):
            raise SteadyframeError(
                f"The functions are finite at {int(finite.sum())} of {_SAMPLE_POINTS} points in the square -2..2, and "
                f"at least {2 * len(functions)} are needed. Shift or rescale them to be defined there."
            )
        return values[finite], derivatives[finite]
