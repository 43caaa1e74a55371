"""A filter's pose at each pixel: as people read it, and in the coordinates that the layer computes with."""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from steadyframe.errors import SteadyframeError
from steadyframe.steerable.maps import ComplexMap


class Pose(NamedTuple):
    """How the canonical filter is moved at each pixel: first stretched, then scaled, then turned.

    From `estimate_pose`, each field that the layer uses is a map (B, P, H, W) of the output's size and the others
    are None. P is `groups`, `in_channels` or `out_channels`, as `pose_sharing` says. When you supply a pose, a field
    is a number or a 4-D tensor that broadcasts to that shape, and None changes nothing.

    Attributes:
        angle_rad: The turn, counter-clockwise on screen.
        scale: The inner scale. It enlarges the filter's polynomial under a fixed window.
        stretch: Lengthens the polynomial by this factor along one axis, and narrows it as much across.
        stretch_angle_rad: That axis, in the canonical filter.
        aperture: The outer scale. It enlarges the whole filter, window included. Clamped to the layer's range.
        certainty: From 0 to 1. Harmonic m is multiplied by certainty^m, so at 0 the filter is its own average over
            all angles. A predicted certainty is low where the pose network finds no clear direction.
        ridge_angle_rad: A separate turn, modulo pi, for the second harmonic. `pose="equivariant"` needs one, since
            the crest of a ridge has an axis but no direction. None follows `angle_rad`.
        ridge_certainty: The factor on the second harmonic. None is certainty^2. Each higher harmonic takes the turn
            and factor of the second on top of those of the harmonic two below it.
    """

    angle_rad: Tensor | float | None = None
    scale: Tensor | float | None = None
    stretch: Tensor | float | None = None
    stretch_angle_rad: Tensor | float | None = None
    aperture: Tensor | float | None = None
    certainty: Tensor | float | None = None
    ridge_angle_rad: Tensor | float | None = None
    ridge_certainty: Tensor | float | None = None


class PoseScale(NamedTuple):
    """How strong a response must be to give a direction. A layer keeps these numbers in its `state_dict`.

    A direction is a vector over its length, and the shorter the vector, the more that magnifies any error in it.
    Layer after layer, the factors multiply. So directions fade where their vectors are short.
    """

    relative: float
    """1 divides responses by their RMS at each pixel, so that the input's scale does not matter. 0 leaves them be."""
    softness: float
    """The length of vector below which a predicted direction fades."""
    flat: float
    """The length below which the equivariant network's own edge and ridge directions fade."""


class PoseCoordinates(NamedTuple):
    """A `Pose` with vectors in place of angles, which wrap around and so train badly. The maps are (B, H, W, P)."""

    direction: ComplexMap  # certainty exp(i angle)
    ridge: ComplexMap | None = None  # ridge_certainty exp(2i ridge_angle)
    log_scale: Tensor | None = None
    stretch: ComplexMap | None = None  # sinh(log stretch) exp(2i stretch_angle)
    log_aperture: Tensor | None = None

    @classmethod
    def from_pose(cls, pose: Pose, like: Tensor, poses: int) -> Self:
        """`like` is a map of the output's size, on the device and in the dtype to compute in."""
        shape = (like.shape[0], poses, like.shape[1], like.shape[2])
        dtype = torch.promote_types(like.dtype, torch.float32)

        def read(name: str, default: Tensor | float) -> Tensor:
            given = getattr(pose, name)
            values = torch.as_tensor(default if given is None else given, dtype=dtype, device=like.device)
            return values if given is None else _as_map(name, values, shape)

        angle, certainty = read("angle_rad", 0.0), read("certainty", 1.0)
        ridge = stretch = None
        if pose.ridge_angle_rad is not None or pose.ridge_certainty is not None:
            ridge = ComplexMap.polar(read("ridge_certainty", certainty**2), 2 * read("ridge_angle_rad", angle))
        if pose.stretch is not None:
            factor = read("stretch", 1.0)
            stretch = ComplexMap.polar((factor - 1 / factor) / 2, 2 * read("stretch_angle_rad", 0.0))
        log_scale = None if pose.scale is None else read("scale", 1.0).log()
        return cls(ComplexMap.polar(certainty, angle), ridge, log_scale, stretch, read("aperture", 1.0).log())

    def repeated(self, count: int) -> "PoseCoordinates":
        """Each group's pose, repeated for the `count` channels of that group."""

        def repeat(values: Any) -> Any:
            if isinstance(values, ComplexMap):
                return ComplexMap(*map(repeat, values))
            several = values is not None and values.ndim and values.shape[-1] > 1
            return values[..., None].expand(*values.shape, count).flatten(-2) if several else values

        return PoseCoordinates(*map(repeat, self))

    def to_pose(self) -> Pose:
        maps = {"angle_rad": self.direction.angle(), "certainty": self.direction.length()}
        if self.ridge is not None:
            maps |= {"ridge_angle_rad": self.ridge.angle() / 2, "ridge_certainty": self.ridge.length()}
        if self.log_scale is not None:
            maps["scale"] = self.log_scale.exp()
        if self.stretch is not None:
            maps["stretch"] = self.stretch.length() + (1 + self.stretch.squared_length()).sqrt()
            maps["stretch_angle_rad"] = self.stretch.angle() / 2
        if self.log_aperture is not None:
            maps["aperture"] = self.log_aperture.exp()
        return Pose(**{name: values.permute(0, 3, 1, 2).contiguous() for name, values in maps.items()})


def check_pose(pose: object, group: str, aperture: tuple[float, float] | None) -> None:
    """Refuse a supplied pose that a layer with this group and aperture cannot take."""
    if not isinstance(pose, Pose):
        raise SteadyframeError(f"pose must be a Pose, such as Pose(angle_rad=angles), got {type(pose).__name__}.")
    stretches = (group == "general-linear", "group='general-linear'")
    for name, (supported, needs) in {
        "scale": (group != "rotation", "group='rotation-scale' or 'general-linear'"),
        "stretch": stretches,
        "stretch_angle_rad": stretches,
        "aperture": (aperture is not None, "an aperture range"),
    }.items():
        value = getattr(pose, name)
        if value is not None and not supported:
            raise SteadyframeError(
                f"pose.{name} needs a layer with {needs}. This one has group={group!r} and aperture={aperture}."
            )
        if name != "stretch_angle_rad" and isinstance(value, (int, float)) and value <= 0:
            raise SteadyframeError(f"pose.{name} is a factor and must be above 0, got {value}.")


def soft_direction(vector: ComplexMap, softness: Tensor) -> ComplexMap:
    """vector / |vector|, but fading smoothly to zero below `softness`, so that it and its gradient stay finite."""
    return vector.scaled(torch.rsqrt(vector.squared_length() + softness**2))


def _as_map(name: str, values: Tensor, shape: tuple[int, ...]) -> Tensor:
    if values.ndim == 0:
        return values
    if values.ndim != 4 or any(given != 1 and given != full for given, full in zip(values.shape, shape, strict=True)):
        raise SteadyframeError(
            f"pose.{name} must be a number, or a 4-D tensor that broadcasts to {shape}, got {tuple(values.shape)}."
        )
    return values.permute(0, 2, 3, 1).contiguous()
