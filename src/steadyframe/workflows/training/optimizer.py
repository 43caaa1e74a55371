"""Steps that are a fixed share of each layer's size, so that one rate suits networks of any scale."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_VECTOR_RATE = 0.15
_SMALLEST_SCALE = 1e-3
_WARM_UP = 0.05


class RelativeMuon(torch.optim.Optimizer):
    """Filters take orthogonalized momentum steps (Muon; Jordan et al. 2024) whose RMS is `lr` times their own
    starting RMS. torch's Muon takes only matrices, and absolute rates. Biases and gains take Adam's steps."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        super().__init__(parameters, {"lr": 0.0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    is_filter = weight.ndim > 1 and weight.numel() > len(weight)
                    direction = (_muon if is_filter else _adam)(weight, weight.grad, self.state[weight])
                    weight.sub_(direction * group["lr"])


def schedule(done: float) -> float:
    """The share of the peak rate: a short warm-up, then a straight line to zero."""
    return min(0.1 + 0.9 * done / _WARM_UP, (1 - done) / (1 - _WARM_UP))


def _muon(weight: Tensor, gradient: Tensor, state: dict[str, Any]) -> Tensor:
    if not state:
        state.update(momentum=torch.zeros_like(weight), scale=_rms(weight).clamp_min(_SMALLEST_SCALE))
    state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
    direction = _orthogonalized(gradient.lerp(state["momentum"], _MOMENTUM).flatten(1)).reshape(weight.shape)
    return direction * (state["scale"] / _rms(direction).clamp_min(1e-6))


def _adam(weight: Tensor, gradient: Tensor, state: dict[str, Any]) -> Tensor:
    if not state:
        state.update(count=0, mean=torch.zeros_like(weight), square=torch.zeros_like(weight))
    state["count"] += 1
    mean = state["mean"].lerp_(gradient, 0.1) / (1 - 0.9 ** state["count"])
    square = state["square"].lerp_(gradient.square(), 0.001) / (1 - 0.999 ** state["count"])
    return _VECTOR_RATE * mean / (square.sqrt() + 1e-8)


def _orthogonalized(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalized(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


def _rms(values: Tensor) -> Tensor:
    return values.square().mean().sqrt()
