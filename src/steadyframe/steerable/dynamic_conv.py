"""The dynamic steerable layer of section 2.5."""

import math
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError
from steadyframe.steerable.aperture import ApertureBank
from steadyframe.steerable.arguments import as_kernel_size, check_choice, check_count, check_order
from steadyframe.steerable.atoms import steerable_sigma
from steadyframe.steerable.conv_geometry import ConvGeometry, Size
from steadyframe.steerable.frames import Frame
from steadyframe.steerable.fused import can_fuse, fused_layer
from steadyframe.steerable.groups import GROUP_PARAMETERS
from steadyframe.steerable.harmonics import HarmonicBasis
from steadyframe.steerable.maps import Field, at_least_float32, combine
from steadyframe.steerable.polynomials import exponents
from steadyframe.steerable.pose import Pose, PoseCoordinates, soft_direction
from steadyframe.steerable.pose_networks import CustomPoseNetwork, EquivariantPoseNetwork, PixelwiseNetwork
from steadyframe.steerable.steering import mix_then_steer, steer_then_mix, steering_terms

# Stored weights were trained against these, so they can never change.
_MAX_LOG_SCALE = math.log(2)
_MAX_STRETCH = math.sinh(math.log(2)) / math.sqrt(2)


class DynamicSteerableConv2d(ConvGeometry):
    """A convolution whose filters keep one appearance, and take a pose of their own at every pixel.

        y_o(p) = bias_o + sum_c weight[o, c] @ A(pose(p)) @ r_c(p)

    r_c(p) holds channel c's responses to the Gauss-Hermite atoms, a small network predicts the pose from them, and
    A is the group's `steering_matrix`. The taps are steered exactly. The responses to a turned image are not, since
    the pixel grid does not turn: up to half the Nyquist frequency they err by about 10% at 3x3, 2% at 5x5 and 0.3%
    at 7x7 (RMS, for the second-order atoms).

    The positional arguments are those of `nn.Conv2d`. The kernel is square and odd, and `padding=None` keeps the
    size, divided by the stride.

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
        pose_sharing: One pose for each output map ("per-output"), each input channel ("per-input"), or all ("shared").
        hidden_channels: The width of the built-in pose networks.

    Attributes:
        weight: The canonical filters, (out_channels, in_channels / groups, n), as coefficients of `atoms`.
        atoms: The frame (n, k, k). It is in the `state_dict`, so a checkpoint brings its own taps.

    >>> layer = DynamicSteerableConv2d(1, 4, 5, pose="equivariant")
    >>> x = torch.rand(2, 1, 20, 30)
    >>> torch.allclose(layer(x.rot90(1, (2, 3))), layer(x).rot90(1, (2, 3)), atol=1e-4)
    True
    >>> layer.estimate_pose(x).angle_rad.shape
    torch.Size([2, 4, 20, 30])
    """

    atoms: Tensor
    aperture_atoms: Tensor | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str | None = None,
        dilation: Size = 1,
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
    ) -> None:
        size, spacing = _square_kernel(kernel_size, dilation)
        padding = spacing * (size // 2) if padding is None else padding
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, groups, padding_mode)
        check_order(order, self.kernel_size, least=1, most=size - 1)
        check_choice("group", group, GROUP_PARAMETERS)
        poses = {"per-output": out_channels, "per-input": in_channels, "shared": 1}
        check_choice("pose_sharing", pose_sharing, poses)
        check_count("hidden_channels", hidden_channels, least=1)
        if aperture is not None and not (isinstance(aperture, Sequence) and len(aperture) == 2):
            raise SteadyframeError(f"aperture must be None or a range such as (0.7, 1.4), got {aperture!r}.")

        self.order, self.group, self.aperture, self.pose_sharing = order, group, aperture, pose_sharing
        self.sigma = steerable_sigma(size) if sigma is None else sigma
        self._poses = poses[pose_sharing]
        self._fusable = (group, aperture, pose_sharing) == ("rotation", None, "per-output")
        self._basis = HarmonicBasis(order)
        self._bank = None if aperture is None else ApertureBank(*aperture, aperture_samples)

        shape = (len(exponents(order)), size, size)
        self.register_buffer("atoms", torch.empty(shape, device=device, dtype=dtype))
        self.register_buffer("aperture_atoms", self.atoms.new_empty(aperture_samples, *shape) if aperture else None)
        self.weight = nn.Parameter(self.atoms.new_empty(out_channels, in_channels // groups, len(self.atoms)))
        self.bias = nn.Parameter(self.atoms.new_empty(out_channels)) if bias else None
        self.pose_network = self._build_pose_network(pose, hidden_channels)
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
        if isinstance(self.pose_network, (PixelwiseNetwork, EquivariantPoseNetwork)):
            self.pose_network.reset_parameters()

    def forward(self, x: Tensor, pose: Pose | None = None) -> Tensor:
        """Filter x in the poses that the network predicts, or in those supplied."""
        self._check_input(x)
        if x.ndim == 3:
            return self.forward(x[None], pose)[0]
        network = self.pose_network
        if pose is None and self._fusable and type(network) is PixelwiseNetwork and can_fuse(x):
            return self._forward_fused(x, network)

        pixels = _channels_last(x)
        banks = [self.atoms] if self.aperture_atoms is None else self.aperture_atoms.unbind()
        responses = [self._respond(pixels, atoms) for atoms in banks]
        if pose is not None:
            self._check_pose(pose)
            coordinates = PoseCoordinates.from_pose(pose, responses[0][0], self._poses)
        else:
            coordinates = self._predict(responses[0] if self._bank is None else self._respond(pixels, self.atoms))

        y = self._steer_and_mix(responses, coordinates)
        # The round trip through rows is free, and makes the backward pass put its gradient channels-last at once.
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
        return ", ".join([super().extra_repr(), *options])

    def _build_pose_network(self, pose: str | Callable[..., nn.Module], hidden: int) -> nn.Module | None:
        scalars = len(GROUP_PARAMETERS[self.group]) - 1 + (self._bank is not None)
        if callable(pose):
            channels = (len(self.atoms) * self.in_channels, (2 + scalars) * self._poses)
            return CustomPoseNetwork(pose if isinstance(pose, nn.Module) else pose(*channels), 2 + scalars, self._poses)
        check_choice("pose", pose, ("free", "equivariant", "supplied"))
        where = {"device": self.atoms.device, "dtype": self.atoms.dtype}
        if pose == "free":
            upright = [1.0, 0.0] + [0.0] * scalars
            return PixelwiseNetwork(len(self.atoms), self.in_channels, hidden, upright, self._poses, **where)
        if pose == "equivariant":
            return EquivariantPoseNetwork(self._basis, self.in_channels, hidden, scalars, self._poses, **where)
        return None

    def _check_pose(self, pose: Pose) -> None:
        if not isinstance(pose, Pose):
            raise SteadyframeError(f"pose must be a Pose, such as Pose(angle_rad=angles), got {type(pose).__name__}.")
        stretches = (self.group == "general-linear", "group='general-linear'")
        for name, (supported, needs) in {
            "scale": (self.group != "rotation", "group='rotation-scale' or 'general-linear'"),
            "stretch": stretches,
            "stretch_angle_rad": stretches,
            "aperture": (self._bank is not None, "an aperture range"),
        }.items():
            value = getattr(pose, name)
            if value is not None and not supported:
                raise SteadyframeError(
                    f"pose.{name} needs a layer with {needs}. "
                    f"This one has group={self.group!r} and aperture={self.aperture}."
                )
            if name != "stretch_angle_rad" and isinstance(value, (int, float)) and value <= 0:
                raise SteadyframeError(f"pose.{name} is a factor and must be above 0, got {value}.")

    def _forward_fused(self, x: Tensor, network: PixelwiseNetwork) -> Tensor:
        padded, _ = self._pad(x)
        columns, _, rows, _ = self._margins if self.padding_mode == "zeros" else (0, 0, 0, 0)
        geometry = (*self.stride, rows, columns, self.dilation[0])
        y = fused_layer(padded, self._kernels(self.atoms), self._weights(), self.bias, network, self._basis, geometry)
        return y if x.is_contiguous() else _channels_last(y)

    def _kernels(self, atoms: Tensor) -> list[Tensor]:
        """One depthwise kernel for each harmonic. Separate convolutions are faster than one with six outputs."""
        return [atom.repeat(self.in_channels, 1, 1, 1) for atom in combine(self._basis.from_cartesian, atoms.unbind())]

    def _weights(self) -> list[Tensor]:
        """One (out_channels, in_channels) matrix for each harmonic."""
        weights = list(self.weight.unbind(-1))
        if self.groups > 1:
            weights = [torch.block_diag(*weight.chunk(self.groups)) for weight in weights]
        return combine(self._basis.dual, weights)

    def _respond(self, x: Tensor, atoms: Tensor) -> list[Tensor]:
        x, padding = self._pad(x)
        return [
            F.conv2d(x, kernel, None, self.stride, padding, self.dilation, self.in_channels).permute(0, 2, 3, 1)
            for kernel in self._kernels(atoms)
        ]

    def _predict(self, responses: list[Tensor]) -> PoseCoordinates:
        if self.pose_network is None:
            raise SteadyframeError("A layer with pose='supplied' predicts no pose. Call it as layer(x, Pose(...)).")
        raw = [at_least_float32(values) for values in self.pose_network(responses)]
        direction = soft_direction(Field(raw.pop(0), raw.pop(0)))
        ridge = log_scale = stretch = log_aperture = None
        if isinstance(self.pose_network, EquivariantPoseNetwork) and self.order > 1:
            ridge = soft_direction(Field(raw.pop(0), raw.pop(0)))
        if self.group != "rotation":
            log_scale = _MAX_LOG_SCALE * raw.pop(0).tanh()
        if self.group == "general-linear":
            stretch = Field(_MAX_STRETCH * raw.pop(0).tanh(), _MAX_STRETCH * raw.pop(0).tanh())
        if self._bank is not None:
            log_aperture = self._bank.log_aperture(raw.pop(0).tanh())
        return PoseCoordinates(direction, ridge, log_scale, stretch, log_aperture)

    def _steer_and_mix(self, responses: list[list[Tensor]], pose: PoseCoordinates) -> Tensor:
        """`responses` has one list for each aperture of the bank, or one alone."""
        weights = self._weights()
        if self.group != "rotation":
            weights = combine(self._basis.dual_to_monomials, weights)
            responses = [combine(self._basis.to_monomials, maps) for maps in responses]

        terms = steering_terms(pose, self._basis)
        apply = mix_then_steer if self.pose_sharing == "per-output" else steer_then_mix
        if self._bank is None or pose.log_aperture is None:
            return apply(terms, responses[0], weights, self.bias)
        shares = self._bank.shares(pose.log_aperture)
        if self.pose_sharing == "per-output":  # the shares sum to 1, so the bias comes through once
            return _blend(shares, [apply(terms, maps, weights, self.bias) for maps in responses])
        return apply(terms, [_blend(shares, maps) for maps in zip(*responses, strict=True)], weights, self.bias)


def _square_kernel(kernel_size: Size, dilation: Size) -> tuple[int, int]:
    """The size and the dilation, which must be alike on both axes for a filter to turn."""
    height, width = as_kernel_size(kernel_size)
    if height != width or height % 2 == 0 or height < 3:
        raise SteadyframeError(f"kernel_size must be square, odd and at least 3 (3, 5, 7, ...), got {kernel_size!r}.")
    spacings = set(dilation) if isinstance(dilation, Sequence) else {dilation}
    if len(spacings) != 1:
        raise SteadyframeError(f"dilation must be the same on both axes, got {dilation!r}.")
    return height, spacings.pop()


def _channels_last(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)  # vmap does not take a memory_format


def _blend(shares: Sequence[Tensor], maps: Sequence[Tensor]) -> Tensor:
    products = [share.to(values.dtype) * values for share, values in zip(shares, maps, strict=True)]
    return sum(products[1:], products[0])
