"""The pose-generating networks of equation 11.

Each takes the harmonic responses and returns raw maps (B, H, W, P): the x and y of a direction, those of a ridge
axis if it predicts one, and then the `scalars` that no rotation changes (scale, stretch and aperture).
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError
from steadyframe.steerable.harmonics import HarmonicBasis
from steadyframe.steerable.maps import ComplexMap, at_least_float32, mix

_EPSILON = 1e-16  # keeps a black patch from being divided by zero


class NetworkWidths(NamedTuple):
    """The input channels, hidden units and poses of each group of a pose network, and the number of groups."""

    channels: int
    hidden: int
    poses: int
    groups: int


class PixelwiseNetwork(nn.Module):
    """Three 1x1 layers for each group. It takes `maps` maps, and returns one for each initial output in `start`.

    Weights are laid out as a grouped convolution's, so their shapes alone say how many groups and poses there are.
    """

    def __init__(self, maps: int, start: Sequence[float], widths: NetworkWidths, **factory: Any) -> None:
        super().__init__()
        self.start, (channels, hidden, poses, groups) = tuple(start), widths
        self.first = nn.Linear(maps * channels, groups * hidden, **factory)
        self.second = nn.Linear(hidden, groups * hidden, **factory)
        self.last = nn.Linear(hidden, len(start) * groups * poses, **factory)
        self.reset_parameters()

    @property
    def groups(self) -> int:
        return self.second.weight.shape[0] // self.second.weight.shape[1]

    @property
    def poses(self) -> int:
        return self.last.weight.shape[0] // len(self.start)

    @torch.no_grad()
    def reset_parameters(self) -> None:
        for layer in (self.first, self.second, self.last):
            layer.reset_parameters()
        for bias, value in zip(self.last.bias.split(self.poses), self.start, strict=True):
            bias.fill_(value)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        hidden = F.silu(mix(maps, self.first.weight.chunk(len(maps), dim=1), self.first.bias))
        hidden = F.silu(mix([hidden], [self.second.weight], self.second.bias))
        heads = zip(self.last.weight.split(self.poses), self.last.bias.split(self.poses), strict=True)
        return [mix([hidden], [weight], bias) for weight, bias in heads]


class EquivariantPoseNetwork(nn.Module):
    """A pose that turns with the image, whatever the weights.

    A turn of the image by t multiplies the gradient z1 by exp(it) and the ridge response z2 by exp(2it). So z1 and
    z2 conj(z1) turn as a direction must, and z2 and z1^2 as a ridge's axis must. Each is a sum of its two fields,
    gated by a network that sees only what a turn leaves unchanged.
    """

    def __init__(self, basis: HarmonicBasis, scalars: int, widths: NetworkWidths, **factory: Any) -> None:
        super().__init__()
        self.harmonics = basis.harmonics
        self.oriented = [harmonic for harmonic in basis.harmonics if harmonic.m == harmonic.degree in (1, 2)]
        gates = [1.0, 0.0, 1.0, 1.0] if len(self.oriented) == 2 else [1.0]
        invariants = len(self.harmonics) + len(self.oriented) - 1
        self.gates = PixelwiseNetwork(invariants, gates + [0.0] * scalars, widths, **factory)
        self.mixing = nn.Parameter(torch.empty(len(self.oriented), self.poses, widths.channels, **factory))
        self.reset_parameters()

    @property
    def groups(self) -> int:
        return self.gates.groups

    @property
    def poses(self) -> int:
        return self.gates.poses

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self.gates.reset_parameters()
        self.mixing.copy_(F.normalize(torch.randn_like(self.mixing), dim=-1))

    def forward(self, responses: Sequence[Tensor], flat: Tensor) -> list[Tensor]:
        gates = self.gates([values.to(responses[0].dtype) for values in self._invariants(responses, flat)])
        fields = [
            _complex_map(mix([responses[harmonic.real]], [weight]), mix([responses[harmonic.imag]], [weight]))
            for harmonic, weight in zip(self.oriented, self.mixing.unbind(), strict=True)
        ]
        if len(fields) == 1:
            return [*fields[0].scaled(gates[0]), *gates[1:]]
        z1, z2 = fields
        # Products take z1's direction alone, so that all four fields grow alike with the contrast.
        along = z1.scaled(1 / _soft_length(z1, flat))
        direction = _gated_sum(z1, gates[0], z2.times(along.conjugate()), gates[1])
        ridge = _gated_sum(z2, gates[2], z1.times(along), gates[3])
        return [*direction, *ridge, *gates[4:]]

    def _invariants(self, responses: Sequence[Tensor], flat: Tensor) -> list[Tensor]:
        """What no turn changes: each harmonic's magnitude, and how well the ridge lines up with the gradient."""
        invariants = [
            _soft_length(_complex_map(responses[harmonic.real], responses[harmonic.imag]), flat)
            if harmonic.m
            else responses[harmonic.real]
            for harmonic in self.harmonics
        ]
        if len(self.oriented) == 2:
            z1, z2 = (_complex_map(responses[harmonic.real], responses[harmonic.imag]) for harmonic in self.oriented)
            square = z1.times(z1)
            invariants.append((z2.real * square.real + z2.imag * square.imag) / (z1.squared_length() + flat**2))
        return invariants


BuiltInNetwork = PixelwiseNetwork | EquivariantPoseNetwork


class CustomPoseNetwork(nn.Module):
    """Lets a user's module, which takes and returns one (B, channels, H, W) tensor, serve as a pose network."""

    def __init__(self, module: nn.Module, maps: int, poses: int) -> None:
        super().__init__()
        self.module, self.maps, self.poses = module, maps, poses

    def forward(self, responses: Sequence[Tensor]) -> list[Tensor]:
        stacked = torch.cat([values.permute(0, 3, 1, 2) for values in responses], dim=1)
        raw = self.module(stacked)
        wanted = (stacked.shape[0], self.maps * self.poses, *stacked.shape[2:])
        if raw.shape != wanted:
            raise SteadyframeError(f"The pose network must return the shape {wanted}, got {tuple(raw.shape)}.")
        return [values.permute(0, 2, 3, 1).contiguous() for values in raw.split(self.poses, dim=1)]


def rms_normalized(responses: Sequence[Tensor], groups: int, relative: Tensor) -> list[Tensor]:
    """The responses over their RMS at each pixel, in each group. No turn of the image changes that.

    The divisor is blended towards 1 as `relative` falls to 0.
    """
    grouped = [at_least_float32(values).unflatten(-1, (groups, -1)) for values in responses]
    squares = [values * values for values in grouped]
    energy = sum(squares[1:], squares[0]).mean(-1, keepdim=True)
    gain = 1 / (relative * energy + (1 - relative + _EPSILON)).sqrt()
    return [(values * gain).flatten(-2).to(responses[0].dtype) for values in grouped]


def _complex_map(real: Tensor, imag: Tensor) -> ComplexMap:
    return ComplexMap(at_least_float32(real), at_least_float32(imag))


def _soft_length(z: ComplexMap, flat: Tensor) -> Tensor:
    return (z.squared_length() + flat**2).sqrt()


def _gated_sum(first: ComplexMap, first_gate: Tensor, second: ComplexMap, second_gate: Tensor) -> ComplexMap:
    return ComplexMap(
        first.real * first_gate + second.real * second_gate, first.imag * first_gate + second.imag * second_gate
    )
