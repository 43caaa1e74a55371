"""The dynamic steerable layer of section 2.5."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError
from steadyframe.steerable import migrations
from steadyframe.steerable.aperture import ApertureBank
from steadyframe.steerable.arguments import (
    ConvGeometry,
    IntOrPair,
    as_square_kernel,
    check_choice,
    check_count,
    check_order,
)
from steadyframe.steerable.frames import Frame, steerable_sigma
from steadyframe.steerable.harmonics import HarmonicBasis
from steadyframe.steerable.maps import ComplexMap, at_least_float32, combine, mix
from steadyframe.steerable.polynomials import GROUP_PARAMETERS, exponents
from steadyframe.steerable.pose import Pose, PoseCoordinates, PoseScale, check_pose, soft_direction
from steadyframe.steerable.pose_networks import (
    BuiltInNetwork,
    CustomPoseNetwork,
    EquivariantPoseNetwork,
    NetworkWidths,
    PixelwiseNetwork,
    rms_normalized,
)
from steadyframe.steerable.steering import mix_then_steer, steer_then_mix, steering_terms

# Stored weights were trained against these, so they can never change.
_MAX_LOG_SCALE = math.log(2)
_MAX_STRETCH = math.sinh(math.log(2)) / math.sqrt(2)

_POSE_SCALES = {
    # A free network's vectors start at length 1. An equivariant one's shrink in flat regions, so they fade sooner.
    PixelwiseNetwork: PoseScale(relative=1.0, softness=0.02, flat=0.0),
    EquivariantPoseNetwork: PoseScale(relative=1.0, softness=1.0, flat=1.0),
}
_CUSTOM_NETWORK_SCALE = PoseScale(relative=0.0, softness=0.02, flat=0.0)
_LEAST_HIDDEN = 2  # for each group: a direction has two coordinates


class DynamicSteerableConv2d(ConvGeometry):
    """A convolution whose filters keep one appearance, and take a pose of their own at every pixel.

        y_o(p) = bias_o + sum_c (centre[o, c] x_c(p) + weight[o, c] @ A(pose(p)) @ r_c(p))

    r_c(p) holds channel c's responses to the Gauss-Hermite atoms, a small network predicts the pose from them, and
    A is the group's `steering_matrix`. The taps are steered exactly. The responses to a turned image are not, since
    the pixel grid does not turn: up to half the Nyquist frequency they err by about 10% at 3x3, 2% at 5x5 and 0.3%
    at 7x7 (RMS, for the second-order atoms).

    The positional arguments are those of `nn.Conv2d`. The kernel is square and odd, and `padding=None` keeps the
    size, divided by the stride. With `groups`, each group has a pose network that sees its own channels alone.

    Args:
        order: The highest total degree of the atoms, below `kernel_size`. Order 1 sees edges, and 2 ridges as well.
        sigma: The width of the Gaussian window in pixels. By default, the one that steers best at this size.
        group: "rotation"; "rotation-scale", which adds the inner scale; or "general-linear", which adds a stretch
            along any axis too. Predicted scales and stretches stay within a factor of 2.
        aperture: A range such as (0.7, 1.4) within which the pose also zooms the window: the outer scale.
        aperture_samples: How many windows that range is interpolated from. Each costs one more set of responses.
        pose: Where the pose comes from.
            "free": three 1x1 layers, which may learn any use of it.
            "equivariant": a network with which layer(turn(x)) = turn(layer(x)) for any weights. That is exact
            for quarter turns (with a stride, if the samples are symmetric), and within the grid's error for others.
            "supplied": no network; every call passes a `Pose`.
            A module, or a function from (in_channels, out_channels) to one: your own network. It takes one block
            of `in_channels` responses for each circular harmonic, and returns one block of P maps for each of the
            direction's x and y, the scale, two of stretch, and the aperture, as far as the layer has them.
            The direction may have any length, and the others pass through tanh.
        pose_sharing: One pose for each output map ("per-output"), each input channel ("per-input"), or each group
            ("shared"; your own network then gives one for all groups).
        hidden_channels: The width of the built-in pose networks. Groups divide it among them, down to 2 each.
        centre: Whether to add a 1x1 convolution, which starts at zero. The atoms are all smooth, so without it the
            layer cannot pass a pixel through. It is the same in every pose.

    Attributes:
        weight: The canonical filters, (out_channels, in_channels / groups, n), as coefficients of `atoms`.
        atoms: The frame (n, k, k). It is in the `state_dict`, so a checkpoint brings its own taps.
        centre: The weights on the centre pixel, (out_channels, in_channels / groups).
        pose_scale: The three numbers of a `PoseScale`, also in the `state_dict`.

    >>> layer = DynamicSteerableConv2d(1, 4, 5, pose="equivariant")
    >>> x = torch.rand(2, 1, 20, 30)
    >>> torch.allclose(layer(x.rot90(1, (2, 3))), layer(x).rot90(1, (2, 3)), atol=1e-4)
    True
    >>> layer.estimate_pose(x).angle_rad.shape
    torch.Size([2, 4, 20, 30])
    """

    atoms: Tensor
    aperture_atoms: Tensor | None
    pose_scale: Tensor
    _version = migrations.VERSION

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: IntOrPair,
        stride: IntOrPair = 1,
        padding: IntOrPair | str | None = None,
        dilation: IntOrPair = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        order: int = 2,
        sigma: float | None = None,
        group: str = "rotation",
        aperture: tuple[float, float] | None = None,
        aperture_samples: int = 4,
        pose: str | nn.Module | Callable[[int, int], nn.Module] = "free",
        pose_sharing: str = "per-output",
        hidden_channels: int = 16,
        centre: bool = True,
    ) -> None:
        size, spacing = as_square_kernel(kernel_size, dilation)
        padding = spacing * (size // 2) if padding is None else padding
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, padding_mode)
        check_order(order, self.kernel_size, least=1, most=size - 1)
        check_choice("group", group, GROUP_PARAMETERS)
        check_choice("pose_sharing", pose_sharing, ("per-output", "per-input", "shared"))
        check_count("hidden_channels", hidden_channels, least=1)
        if aperture is not None and not (isinstance(aperture, Sequence) and len(aperture) == 2):
            raise SteadyframeError(f"aperture must be None or a range such as (0.7, 1.4), got {aperture!r}.")

        self.order, self.group, self.aperture, self.pose_sharing = order, group, aperture, pose_sharing
        self.sigma = steerable_sigma(size) if sigma is None else sigma
        self.hidden_channels = hidden_channels
        self._basis = HarmonicBasis(order)
        self._bank = None if aperture is None else ApertureBank(*aperture, aperture_samples)

        shape = (len(exponents(order)), size, size)
        self.register_buffer("atoms", torch.empty(shape, device=device, dtype=dtype))
        self.register_buffer("aperture_atoms", self.atoms.new_empty(aperture_samples, *shape) if aperture else None)
        self.register_buffer("pose_scale", self.atoms.new_empty(len(PoseScale._fields)))
        self.weight = nn.Parameter(self.atoms.new_empty(out_channels, in_channels // groups, len(self.atoms)))
        self.bias = nn.Parameter(self.atoms.new_empty(out_channels)) if bias else None
        self.centre = nn.Parameter(self.atoms.new_empty(self.weight.shape[:2])) if centre else None
        self.pose_network = self._build_pose_network(pose, groups, self.atoms.device)
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Draw filters with the energy of `nn.Conv2d`'s, spread evenly over the atoms. A custom network is kept."""
        atoms = Frame.named("gauss-hermite", self.kernel_size, order=self.order, sigma=self.sigma).atoms
        self.atoms.copy_(atoms)
        if self._bank is not None and self.aperture_atoms is not None:
            self.aperture_atoms.copy_(self._bank.atoms(self.kernel_size, self.order, self.sigma))
        bound = 1 / math.sqrt(self.weight[0].numel())
        self.weight.uniform_(-bound, bound).div_(atoms.norm(dim=(1, 2)).to(self.weight))
        if self.bias is not None:
            self.bias.uniform_(-bound, bound)
        if self.centre is not None:
            self.centre.zero_()
        scale = _POSE_SCALES.get(type(self.pose_network), _CUSTOM_NETWORK_SCALE)
        self.pose_scale.copy_(self.pose_scale.new_tensor(scale))
        if isinstance(self.pose_network, BuiltInNetwork):
            self.pose_network.reset_parameters()

    def forward(self, x: Tensor, pose: Pose | None = None) -> Tensor:
        """Filter x in the poses that the network predicts, or in those supplied."""
        self._check_input(x)
        if x.ndim == 3:
            return self.forward(x[None], pose)[0]

        pixels = _channels_last(x)
        banks = [self.atoms] if self.aperture_atoms is None else self.aperture_atoms.unbind()
        responses = [self._respond(pixels, atoms) for atoms in banks]
        if pose is not None:
            check_pose(pose, self.group, self.aperture)
            coordinates = PoseCoordinates.from_pose(pose, responses[0][0], self._poses_for(self.groups))
        else:
            coordinates = self._predict(responses[0] if self._bank is None else self._respond(pixels, self.atoms))
        if self.pose_sharing == "shared" and self.groups > 1:
            coordinates = coordinates.repeated(self.in_channels // self.groups)

        unsteered: Tensor | None = self.bias
        if self.centre is not None:
            unsteered = mix([self._centres(pixels).permute(0, 2, 3, 1)], [self.centre], self.bias)
        y = self._steer_and_mix(responses, coordinates, unsteered)
        # Flattening and viewing back copies nothing here, and makes the backward pass keep its gradient channels-last.
        y = y.flatten(0, 2).view(y.shape).permute(0, 3, 1, 2)
        return y.contiguous() if x.is_contiguous() else y

    def estimate_pose(self, x: Tensor) -> Pose:
        """The pose in which `layer(x)` applies its filters, so that `layer(x, pose)` gives the same.

        The maps are 4-D even for one image. An angle counts from the canonical filter's own orientation, which
        training leaves arbitrary.
        """
        self._check_input(x)
        return self._predict(self._respond(_channels_last(x if x.ndim == 4 else x[None]), self.atoms)).to_pose()

    def extra_repr(self) -> str:
        names = ("order", "sigma", "group", "aperture", "pose_sharing")
        options = [f"{name}={getattr(self, name)!r}" for name in names if getattr(self, name) is not None]
        return ", ".join([super().extra_repr(), *options, *["centre=False"] * (self.centre is None)])

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        migrations.migrate_pickled(self)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, metadata: dict[str, Any], *rest: Any) -> None:
        migrations.migrate(state, prefix, metadata.get("version"), has_centre=self.centre is not None)
        network, across = self.pose_network, migrations.reads_across_groups(state, prefix)
        if isinstance(network, BuiltInNetwork) and across is not None and across != (network.groups == 1):
            kind = "free" if isinstance(network, PixelwiseNetwork) else "equivariant"
            migrations.reshape_like(network, self._build_pose_network(kind, 1 if across else self.groups, "meta"))
        super()._load_from_state_dict(state, prefix, metadata, *rest)

    def _poses_for(self, groups: int) -> int:
        """How many poses each pixel has, if the pose network has this many groups."""
        return {"per-output": self.out_channels, "per-input": self.in_channels, "shared": groups}[self.pose_sharing]

    def _build_pose_network(self, pose: str | Callable[..., nn.Module], groups: int, device: Any) -> Any:
        scalars = len(GROUP_PARAMETERS[self.group]) - 1 + (self._bank is not None)
        if callable(pose):
            poses = self._poses_for(1)
            channels = (len(self.atoms) * self.in_channels, (2 + scalars) * poses)
            return CustomPoseNetwork(pose if isinstance(pose, nn.Module) else pose(*channels), 2 + scalars, poses)
        check_choice("pose", pose, ("free", "equivariant", "supplied"))
        hidden = min(self.hidden_channels, max(self.hidden_channels // groups, _LEAST_HIDDEN))
        widths = NetworkWidths(self.in_channels // groups, hidden, self._poses_for(groups) // groups, groups)
        factory = {"device": device, "dtype": self.atoms.dtype}
        if pose == "free":
            return PixelwiseNetwork(len(self.atoms), [1.0, 0.0] + [0.0] * scalars, widths, **factory)
        return EquivariantPoseNetwork(self._basis, scalars, widths, **factory) if pose == "equivariant" else None

    def _centres(self, x: Tensor) -> Tensor:
        """The pixel in the middle of each window."""
        reach = self.dilation[0] * (self.kernel_size[0] // 2)
        if any(margin != reach for margin in self._margins):
            x = F.pad(x, self._margins, "constant" if self.padding_mode == "zeros" else self.padding_mode)
            x = x[..., reach:-reach, reach:-reach]
        return x if self.stride == (1, 1) else x[..., :: self.stride[0], :: self.stride[1]]

    def _respond(self, x: Tensor, atoms: Tensor) -> list[Tensor]:
        """One map for each harmonic. Separate depthwise convolutions are faster than one with six outputs."""
        harmonic_atoms = combine(self._basis.from_cartesian, atoms.unbind())
        kernels = [atom.repeat(self.in_channels, 1, 1, 1) for atom in harmonic_atoms]
        x, padding = self._pad(x)
        return [
            F.conv2d(x, kernel, None, self.stride, padding, self.dilation, self.in_channels).permute(0, 2, 3, 1)
            for kernel in kernels
        ]

    def _predict(self, responses: list[Tensor]) -> PoseCoordinates:
        if self.pose_network is None:
            raise SteadyframeError("A layer with pose='supplied' predicts no pose. Call it as layer(x, Pose(...)).")
        network, (relative, softness, flat) = self.pose_network, at_least_float32(self.pose_scale).unbind()
        if not isinstance(network, CustomPoseNetwork):
            responses = rms_normalized(responses, network.groups, relative)
        found = network(responses, flat) if isinstance(network, EquivariantPoseNetwork) else network(responses)
        raw = [at_least_float32(values) for values in found]
        direction = soft_direction(ComplexMap(raw.pop(0), raw.pop(0)), softness)
        ridge = log_scale = stretch = log_aperture = None
        if isinstance(self.pose_network, EquivariantPoseNetwork) and self.order > 1:
            ridge = soft_direction(ComplexMap(raw.pop(0), raw.pop(0)), softness)
        if self.group != "rotation":
            log_scale = _MAX_LOG_SCALE * raw.pop(0).tanh()
        if self.group == "general-linear":
            stretch = ComplexMap(_MAX_STRETCH * raw.pop(0).tanh(), _MAX_STRETCH * raw.pop(0).tanh())
        if self._bank is not None:
            log_aperture = self._bank.log_aperture(raw.pop(0).tanh())
        return PoseCoordinates(direction, ridge, log_scale, stretch, log_aperture)

    def _steer_and_mix(self, responses: list[list[Tensor]], pose: PoseCoordinates, bias: Tensor | None) -> Tensor:
        """`responses` has one list of maps for each window of the aperture bank, or a single list without a bank."""
        weights = combine(self._basis.dual, self.weight.unbind(-1))  # one matrix for each harmonic
        if self.group != "rotation":
            weights = combine(self._basis.dual_to_monomials, weights)
            responses = [combine(self._basis.to_monomials, maps) for maps in responses]

        terms = steering_terms(pose, self._basis)
        apply = mix_then_steer if self.pose_sharing == "per-output" else steer_then_mix
        if self._bank is None or pose.log_aperture is None:
            return apply(terms, responses[0], weights, bias)
        shares = self._bank.interpolation_weights(pose.log_aperture)
        if self.pose_sharing == "per-output":  # the shares sum to 1, so the bias is added once
            return _blend(shares, [apply(terms, maps, weights, bias) for maps in responses])
        return apply(terms, [_blend(shares, maps) for maps in zip(*responses, strict=True)], weights, bias)


def _channels_last(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)  # vmap does not take a memory_format


def _blend(shares: Sequence[Tensor], maps: Sequence[Tensor]) -> Tensor:
    products = [share.to(values.dtype) * values for share, values in zip(shares, maps, strict=True)]
    return sum(products[1:], products[0])
