"""The entry to the fused operator: when it may run, the weights that it takes, and its place in autograd."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd import forward_ad

from steadyframe.steerable.fused.maps import fastest_layout
from steadyframe.steerable.fused.operator import FilterBank, FusedOperator
from steadyframe.steerable.fused.pose_networks import FusedEquivariantNetwork, FusedFreeNetwork
from steadyframe.steerable.harmonics import HarmonicBasis
from steadyframe.steerable.maps import combine
from steadyframe.steerable.pose_networks import BuiltInNetwork, PixelwiseNetwork


def can_fuse(tensors: Sequence[Tensor]) -> bool:
    """Only plain CPU tensors in eager mode fuse: compilers, autocast and `torch.func` need ordinary operators."""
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


def _has_memory(tensor: Tensor) -> bool:
    """False for the wrapped tensors that transforms such as vmap pass around."""
    try:
        return tensor.data_ptr() != 0
    except RuntimeError:
        return False


def fused_layer(
    x: Tensor,
    *,
    basis: HarmonicBasis,
    atoms: Tensor,
    weight: Tensor,
    centre: Tensor | None,
    bias: Tensor | None,
    network: BuiltInNetwork,
    pose_scale: Tensor,
    **geometry: Sequence[int],
) -> Tensor:
    """Arrange a layer's weights for the operator, and run it. Autograd carries gradients back through the arranging.

    `geometry` is the stride, padding and dilation.
    """
    groups, (outputs, channels, _), (relative, softness, flat) = network.groups, weight.shape, pose_scale
    layout = fastest_layout(groups)
    parts = [  # for each m, where its harmonics are in the basis
        [part for each in basis.harmonics if each.m == m for part in range(each.parts.start, each.parts.stop)]
        for m in range(basis.order + 1)
    ]

    harmonic_atoms = torch.stack(combine(basis.from_cartesian, atoms.unbind()))
    kernels = [harmonic_atoms[chosen] for chosen in parts]
    kernels[0] = torch.cat([kernels[0], F.pad(atoms.new_ones(1, 1, 1), [atoms.shape[-1] // 2] * 4)])

    weights = [values.unflatten(0, (groups, -1)) for values in combine(basis.dual, weight.unbind(-1))]
    centre = torch.zeros_like(weights[0]) if centre is None else centre.unflatten(0, (groups, -1))
    filters = [torch.cat([*(weights[part] for part in parts[0]), centre], dim=-1)]
    filters += [_conjugate_matrix([weights[part] for part in chosen]) for chosen in parts[1:]]

    pose: FusedFreeNetwork | FusedEquivariantNetwork
    if isinstance(network, PixelwiseNetwork):
        pose, (first, *layers) = FusedFreeNetwork(layout, softness), _grouped_weights(network)
        projectors = [first.unflatten(-1, (-1, channels))[:, :, chosen].flatten(-2) for chosen in parts]
        projectors[0] = F.pad(projectors[0], [0, channels])
    else:
        pose, layers = FusedEquivariantNetwork(layout, softness, flat), _grouped_weights(network.gates)
        mixings = network.mixing.unflatten(1, (groups, -1))
        projectors = [filters[0][:, :0], *(_conjugate_matrix([mixing, torch.zeros_like(mixing)]) for mixing in mixings)]

    bank = FilterBank(atoms=kernels, channels=channels, layout=layout, **geometry)
    operator = FusedOperator(bank, layout, pose, relative)
    matrices = [torch.cat(rows, dim=1) for rows in zip(filters, projectors, strict=True)]
    bias = x.new_zeros(outputs) if bias is None else bias
    tensors = (x, bias.view(groups, 1, -1), *matrices, *layers)
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        return _Differentiable.apply(operator, *tensors)[0]
    return operator.forward(*tensors, save=False)[0]


def _conjugate_matrix(parts: Sequence[Tensor]) -> Tensor:
    """The real matrix that multiplies by the conjugates of complex matrices, given as real, imaginary, real, ..."""
    imaginary = [values for real, imag in zip(parts[::2], parts[1::2], strict=True) for values in (-imag, real)]
    return torch.cat([torch.cat(list(parts), dim=-1), torch.cat(imaginary, dim=-1)], dim=1)


def _grouped_weights(network: PixelwiseNetwork) -> list[Tensor]:
    """Each layer's matrix and bias, with a group's rows together."""
    found = []
    for layer, heads in ((network.first, 1), (network.second, 1), (network.last, len(network.start))):
        matrix, bias = (
            values.unflatten(0, (heads, network.groups, -1)).transpose(0, 1).flatten(1, 2)
            for values in (layer.weight, layer.bias)
        )
        found += [matrix, bias[:, None]]
    return found


class _Differentiable(torch.autograd.Function):
    generate_vmap_rule = True  # for a call under vmap in which nothing is batched

    @staticmethod
    def forward(operator: FusedOperator, *tensors: Tensor) -> tuple[Tensor, ...]:
        return operator.forward(*tensors, save=True)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.operator, ctx.inputs = inputs[0], len(inputs) - 1
        ctx.save_for_backward(*inputs[1:], *output[1:])
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, d_y: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
        unpacked, needed = ctx.saved_tensors, ctx.needs_input_grad[1:]  # activation checkpointing allows one read
        tensors, saved = unpacked[: ctx.inputs], unpacked[ctx.inputs :]
        if d_y is None:
            return (None,) * (1 + len(tensors))
        if not torch.is_grad_enabled() and can_fuse([d_y]):
            return None, *ctx.operator.backward(d_y, saved, *tensors, for_input=needed[0])
        # For a second derivative, autograd follows the forward pass. It gets fresh views, so that a weight which
        # also made x has only this layer's share of its gradient.
        create_graph = torch.is_grad_enabled()
        with torch.enable_grad():
            views = [tensor.view_as(tensor) for tensor in tensors]
            (y,) = ctx.operator.forward(*views, save=False)
        wanted = [view for view, need in zip(views, needed, strict=True) if need]
        found = iter(torch.autograd.grad(y, wanted, d_y, create_graph=create_graph))
        return None, *(next(found) if need else None for need in needed)
