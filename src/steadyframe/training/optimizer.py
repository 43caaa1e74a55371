"""Steps that are a fixed share of each layer's size, so that one rate suits networks of any scale."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_VECTOR_RATE = 0.15
_SMALLEST_SCALE = 1e-3
_WARM_UP = 0.05

State = dict[str, Any]


class RelativeMuon(torch.optim.Optimizer):
    """Filters take orthogonalized momentum steps (Muon; Jordan et al. 2024) whose RMS is `lr` times their own
    starting RMS, channel by channel: with batch norm folded in, a layer's channels differ in size a hundredfold.
    torch's Muon takes only matrices, and absolute rates. Biases and gains take Adam's steps."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        super().__init__(parameters, {"lr": 0.0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weights in _by_shape(weight for weight in group["params"] if weight.grad is not None):
                is_filter = weights[0].ndim > 1 and weights[0].numel() > len(weights[0])
                directions = (_muon if is_filter else _adam)(weights, [self.state[weight] for weight in weights])
                for weight, change in zip(weights, directions * group["lr"], strict=True):
                    weight.sub_(change)


def schedule(done: float) -> float:
    """The share of the peak rate: a short warm-up, then a straight line to zero."""
    return min(0.1 + 0.9 * done / _WARM_UP, (1 - done) / (1 - _WARM_UP))


def _by_shape(weights: Iterable[Tensor]) -> Iterable[list[Tensor]]:
    """Weights of one shape step together, which takes fewer and larger calls."""
    alike = defaultdict(list)
    for weight in weights:
        alike[weight.shape].append(weight)
    return alike.values()


def _muon(weights: list[Tensor], states: list[State]) -> Tensor:
    for weight, state in zip(weights, states, strict=True):
        if not state:
            state.update(
                momentum=torch.zeros_like(weight), scale=_rms(weight.flatten(1), (1,)).clamp_min(_SMALLEST_SCALE)
            )
    gradients = _gradients(weights)
    momenta = _averaged(states, "momentum", gradients, _MOMENTUM)
    scales = torch.stack([state["scale"] for state in states])[..., None]
    directions = _orthogonalized(gradients.lerp(momenta, _MOMENTUM).flatten(2) * scales)
    return (directions * scales / _rms(directions, (1, 2)).clamp_min(1e-6)[:, None, None]).reshape(gradients.shape)


def _adam(weights: list[Tensor], states: list[State]) -> Tensor:
    for weight, state in zip(weights, states, strict=True):
        if not state:
            state.update(count=0, mean=torch.zeros_like(weight), square=torch.zeros_like(weight))
        state["count"] += 1
    gradients = _gradients(weights)
    count = gradients.new_tensor([state["count"] for state in states]).view(-1, *[1] * weights[0].ndim)
    mean = _averaged(states, "mean", gradients, 0.9) / (1 - 0.9**count)
    square = _averaged(states, "square", gradients.square(), 0.999) / (1 - 0.999**count)
    return _VECTOR_RATE * mean / (square.sqrt() + 1e-8)


def _gradients(weights: list[Tensor]) -> Tensor:
    return torch.stack([weight.grad for weight in weights if weight.grad is not None])


def _averaged(states: list[State], name: str, values: Tensor, decay: float) -> Tensor:
    """Move each state's running average toward its value, and stack the averages."""
    averages = torch.stack([state[name] for state in states]).lerp_(values, 1 - decay)
    for state, average in zip(states, averages, strict=True):
        state[name] = average
    return averages


def _orthogonalized(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalized(matrices.mT).mT
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices


def _rms(values: Tensor, axes: tuple[int, ...]) -> Tensor:
    return values.square().mean(axes).sqrt()
