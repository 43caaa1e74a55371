"""When the fused operator may run, and its place in autograd."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from steadyframe.steerable.fused.operator import Operator, Weights


def can_fuse(tensors: Sequence[Tensor]) -> bool:
    """Compilers, exporters, autocast, `torch.func` and forward-mode derivatives all need to see ordinary operators."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or torch.is_autocast_enabled("cpu"):  # type: ignore[attr-defined]
        return False
    return all(
        type(tensor) in (Tensor, torch.nn.Parameter)
        and tensor.is_cpu
        and tensor.dtype in (torch.float32, torch.float64)
        and _has_memory(tensor)
        and forward_ad.unpack_dual(tensor).tangent is None
        for tensor in tensors
    )


def run(operator: Operator, x: Tensor, weights: Weights) -> Tensor:
    tensors = (x, weights.bias, *weights.matrices, *weights.pose)
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        return _Differentiable.apply(operator, *tensors)[0]
    return operator.forward(*tensors, keep=False)[0]


def _has_memory(tensor: Tensor) -> bool:
    """The tensors that transforms such as vmap pass around have none of their own."""
    try:
        return tensor.data_ptr() != 0
    except RuntimeError:
        return False


class _Differentiable(torch.autograd.Function):
    generate_vmap_rule = True  # for a call under vmap in which nothing is batched

    @staticmethod
    def forward(operator: Operator, *tensors: Tensor) -> tuple[Tensor, ...]:
        return operator.forward(*tensors, keep=True)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.operator, ctx.inputs = inputs[0], len(inputs) - 1
        ctx.save_for_backward(*inputs[1:], *output[1:])
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, d_y: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
        saved, needed = ctx.saved_tensors, ctx.needs_input_grad[1:]
        tensors, kept = saved[: ctx.inputs], saved[ctx.inputs :]
        if d_y is None:
            return (None,) * (1 + len(tensors))
        if not torch.is_grad_enabled() and can_fuse([d_y]):
            return None, *ctx.operator.backward(d_y, kept, *tensors, for_input=needed[0])
        # For a second derivative, autograd follows the forward pass. It gets fresh views, so that a weight which
        # also made x has only this layer's share of its gradient.
        create_graph = torch.is_grad_enabled()
        with torch.enable_grad():
            views = [tensor.view_as(tensor) for tensor in tensors]
            (y,) = ctx.operator.forward(*views, keep=False)
        wanted = [view for view, need in zip(views, needed, strict=True) if need]
        found = iter(torch.autograd.grad(y, wanted, d_y, create_graph=create_graph))
        return None, *(next(found) if need else None for need in needed)
