"""A layer's atoms and weights, arranged for the fused operator. Autograd carries the gradients back."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from steadyframe.steerable.fused.autograd import run
from steadyframe.steerable.fused.layouts import fastest_layout
from steadyframe.steerable.fused.operator import Operator, Weights
from steadyframe.steerable.fused.poses import EquivariantPose, FreePose
from steadyframe.steerable.fused.responses import Banks
from steadyframe.steerable.harmonics import HarmonicBasis
from steadyframe.steerable.maps import combine
from steadyframe.steerable.pose_networks import BuiltInNetwork, PixelwiseNetwork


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
    """`geometry` is the stride, padding and dilation."""
    groups, (outputs, channels, _), (relative, softness, flat) = network.groups, weight.shape, pose_scale
    layout = fastest_layout(groups)
    parts = [
        [part for each in basis.harmonics if each.m == m for part in range(each.parts.start, each.parts.stop)]
        for m in range(basis.order + 1)
    ]

    harmonic_atoms = torch.stack(combine(basis.from_cartesian, atoms.unbind()))
    banks = [harmonic_atoms[chosen] for chosen in parts]
    banks[0] = torch.cat([banks[0], F.pad(atoms.new_ones(1, 1, 1), [atoms.shape[-1] // 2] * 4)])

    weights = [values.unflatten(0, (groups, -1)) for values in combine(basis.dual, weight.unbind(-1))]
    centre = torch.zeros_like(weights[0]) if centre is None else centre.unflatten(0, (groups, -1))
    filters = [torch.cat([*(weights[part] for part in parts[0]), centre], dim=-1)]
    filters += [_conjugated([weights[part] for part in chosen]) for chosen in parts[1:]]

    pose: FreePose | EquivariantPose
    if isinstance(network, PixelwiseNetwork):
        pose, (first, *layers) = FreePose(layout, softness), _layers(network)
        readers = [first.unflatten(-1, (-1, channels))[:, :, chosen].flatten(-2) for chosen in parts]
        readers[0] = F.pad(readers[0], [0, channels])
    else:
        pose, layers = EquivariantPose(layout, softness, flat), _layers(network.gates)
        mixings = network.mixing.unflatten(1, (groups, -1))
        readers = [filters[0][:, :0], *(_conjugated([mixing, torch.zeros_like(mixing)]) for mixing in mixings)]

    operator = Operator(Banks(atoms=banks, channels=channels, layout=layout, **geometry), layout, pose, relative)
    matrices = [torch.cat(rows, dim=1) for rows in zip(filters, readers, strict=True)]
    bias = x.new_zeros(outputs) if bias is None else bias
    return run(operator, x, Weights(bias.view(groups, 1, -1), matrices, layers))


def _conjugated(parts: Sequence[Tensor]) -> Tensor:
    """The real matrix that multiplies by the conjugates of complex ones, given as real, imaginary, real and so on."""
    imaginary = [values for real, imag in zip(parts[::2], parts[1::2], strict=True) for values in (-imag, real)]
    return torch.cat([torch.cat(list(parts), dim=-1), torch.cat(imaginary, dim=-1)], dim=1)


def _layers(network: PixelwiseNetwork) -> list[Tensor]:
    """Each layer's matrix and bias, with a group's rows together."""
    found = []
    for layer, heads in ((network.first, 1), (network.second, 1), (network.last, len(network.start))):
        matrix, bias = (
            values.unflatten(0, (heads, network.groups, -1)).transpose(0, 1).flatten(1, 2)
            for values in (layer.weight, layer.bias)
        )
        found += [matrix, bias[:, None]]
    return found
