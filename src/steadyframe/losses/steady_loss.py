"""The loss that `stabilize` uses by default, for any training loop."""

from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from steadyframe.errors import SteadyframeError, option, require
from steadyframe.image.affine import affine_positions, draw_motions
from steadyframe.image.motion import Motion
from steadyframe.image.tensors import from_batch
from steadyframe.image.warp import rest_positions, warp
from steadyframe.kinds.detect import check_kind, detect_kind
from steadyframe.kinds.evidence import LINEAR, Evidence
from steadyframe.kinds.kind import Kind
from steadyframe.losses.features import DeepFeatures
from steadyframe.losses.look import Look, look_loss
from steadyframe.losses.next_frame import NextFrame
from steadyframe.losses.regularizers import REGULARIZERS, TwinViews
from steadyframe.losses.single_frame_loss import ImageFunction, LossTerms, add_noise, check_noise, masked_mean
from steadyframe.losses.style import StyleLoss

_OVERSHOOT_WEIGHT = 0.1


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The weights and perturbations that suit a sort of model."""

    look: Look | None = Look()  # noqa: RUF009 (frozen)
    """None for a map, which has no texture to settle and is held to the original's values."""
    next_frame: NextFrame | None = NextFrame()  # noqa: RUF009 (frozen)
    features: float = 0.0
    """The weight of a map's deep features."""
    shift_px: float = 2.0
    noise_sigma: float = 0.02
    first_alpha: float = 0.93
    tolerated_damage: float = 0.25
    """The share of the loss that `find_rate` lets a few steps cost. A pattern has to move to settle; a map does not."""
    rate_headroom: float = 1.0
    """How many times the rate that was found `stabilize` may rise to. A few steps tell little of a map."""
    averaged_share: float = 0.0
    """The share of its steps so far over which `stabilize` averages the weights that it checks and returns."""

    @property
    def keeps_style(self) -> bool:
        return bool(self.look and self.look.style)


MAP = Recipe(
    look=None,
    next_frame=None,
    features=10,
    shift_px=6,
    first_alpha=0.7,
    averaged_share=0.15,
    tolerated_damage=0.08,
    rate_headroom=3,
)
PLAIN = Recipe()
FAITHFUL = Recipe(look=Look(style=0.25))
BALANCED = Recipe(
    look=Look(detail=(26, 5.5, 5.5), compensation=4.5, colour=0, palette=80, hue=150, shade=20, style=0.17),
    next_frame=NextFrame(bend_px=2),
    first_alpha=0.988,
)
"""Its look terms are firmer, so alpha settles higher, and the style term counts for less than in `FAITHFUL`."""


@dataclass
class SteadyLoss:
    """L = (1 - alpha) x what the model loses of the `original`'s work + alpha x its flicker under a synthetic motion.

    `original` is a frozen copy of the model. `kind` says what its output means; left out, the first batch decides.
    `alpha` is by default the strength at which `stabilize` starts for that kind. With `margin_px`, the model sees the
    images without that margin, and the moved twin has real picture where it would otherwise expose a border.

    >>> import copy
    >>> model = torch.nn.Sequential(torch.nn.Conv2d(3, 1, 3, padding=1), torch.nn.Sigmoid())
    >>> SteadyLoss(copy.deepcopy(model), kind="matte")(model, torch.rand(2, 3, 32, 48)).total.backward()
    """

    original: ImageFunction
    _: KW_ONLY
    kind: str | Kind | None = None
    alpha: float | None = None
    regularizer: str = "transform-invariance"
    motion: Motion | None = Motion()  # noqa: RUF009 (frozen)
    noise_sigma: tuple[float, float] | None = None
    margin_px: int = 0
    recipe: Recipe | None = None
    style_loss: StyleLoss | None = None

    def __post_init__(self) -> None:
        check_kind(None if isinstance(self.kind, Kind) else self.kind)
        require(self.alpha is None or 0 <= self.alpha <= 1, "alpha", self.alpha, "from 0 to 1")
        check_noise(self.noise_sigma or (0, 0))
        require(self.margin_px >= 0, "margin_px", self.margin_px, "0 or more")
        require(self.regularizer in REGULARIZERS, "regularizer", self.regularizer, f"one of {', '.join(REGULARIZERS)}")

    def __call__(
        self,
        model: ImageFunction,
        x: Tensor | None,
        y: Tensor | None = None,
        *,
        degrade: ImageFunction | None = None,
        generator: torch.Generator | None = None,
    ) -> LossTerms:
        """The loss on inputs `x`, (B, C, H, W) in 0..1. True targets `y` take the place of the original's output.

        With `degrade`, `x` is None and the inputs are degrade(y).
        """
        scene = y if degrade else x
        if scene is None or scene.ndim != 4:
            raise SteadyframeError("Pass a (B, C, H, W) batch as x or, with degrade=, as y.")
        if model is self.original:
            raise SteadyframeError("The model is its own original, so nothing holds it. Pass a copy.deepcopy of it.")
        # Motions are drawn on the CPU, so that a seed means the same on every device.
        generator = generator or torch.default_generator
        share = self.margin_px / (scene.shape[2] if x is None else x.shape[2])
        x = degrade(without_margin(scene, share)) if degrade else without_margin(scene, share)
        old_features, new_features = DeepFeatures(x), DeepFeatures(x)
        may_hold_features = y is None and (self.recipe or MAP).features
        with torch.no_grad(), old_features if may_hold_features else nullcontext():
            original = self.original(x).float()
        kind = self._fitted_kind(x, original)
        recipe = self.recipe or (PLAIN if kind.has_look else MAP)

        positions, away_from_seams = self._motion(x, recipe, generator)
        twin = self._twin(scene, share, positions, degrade, recipe, generator)
        with new_features if y is None and recipe.features else nullcontext():
            raw = model(torch.cat([x, twin.to(x.dtype)])).float()
        scaled, original = kind.trained(raw), kind.trained(original)
        output, twin_output = scaled.chunk(2)
        target = original if y is None else kind.trained(without_margin(y, share))
        if target.shape != output.shape:
            raise SteadyframeError(
                f"The targets give crops of {tuple(target.shape[1:])} but the model's are {tuple(output.shape[1:])}. "
                f"Give targets with its channels, and a {option('crop_px')} that its scale divides."
            )

        mode: Literal["bicubic", "bilinear"] = "bicubic" if recipe.look else "bilinear"  # a map has no fine texture
        moved, valid = warp(output, positions, mode)
        valid = valid * F.interpolate(away_from_seams, valid.shape[2:])
        views = TwinViews(output, twin_output, target, lambda z: moved if z is output else warp(z, positions, mode)[0])
        unit = (kind.unit_of(output) + kind.unit_of(twin_output)) / 2
        flicker = masked_mean((REGULARIZERS[self.regularizer](views) / unit).square(), valid)
        lost = kind.loss_to(output, target).mean()
        if recipe.look:
            lost = lost + look_loss(output[:, :3], original[:, :3], recipe.look, self.style_loss)
        else:
            lost = (lost + masked_mean(kind.loss_to(twin_output, views.move(target)), valid)) / 2
            lost = lost + recipe.features * kind.usual_variance * new_features.distance_to(old_features)
        if recipe.look and not kind.linear:  # clipped values get no other gradient
            lost = lost + _OVERSHOOT_WEIGHT * F.mse_loss(raw, scaled.detach())
        alpha = recipe.first_alpha if self.alpha is None else self.alpha
        return LossTerms((1 - alpha) * lost + alpha * flicker, lost, flicker)

    def _fitted_kind(self, x: Tensor, output: Tensor) -> Kind:
        if not isinstance(self.kind, Kind):
            seen = Evidence(from_batch(output), from_batch(x.detach()), LINEAR if self.kind == "light" else "0..1")
            self.kind = detect_kind(seen, self.kind)
        return self.kind

    def _motion(self, x: Tensor, recipe: Recipe, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        size = (x.shape[2], x.shape[3])
        if self.motion is None:
            return rest_positions(size, x.device).expand(len(x), -1, -1, -1), torch.ones_like(x[:, :1])
        limits = replace(self.motion, shift_px=recipe.shift_px) if self.motion == Motion() else self.motion
        positions = affine_positions(draw_motions(limits, len(x), size, generator), size)
        if recipe.next_frame is None:
            return positions.to(x.device), torch.ones_like(x[:, :1])
        offsets, away_from_seams = recipe.next_frame.local_motion(len(x), size, generator)
        return (positions + offsets).to(x.device), away_from_seams.to(x.device)

    def _twin(
        self,
        scene: Tensor,
        share: float,
        positions: Tensor,
        degrade: ImageFunction | None,
        recipe: Recipe,
        generator: torch.Generator,
    ) -> Tensor:
        height, width = without_margin(scene, share).shape[2:]
        inward = positions.new_tensor([width / scene.shape[3], height / scene.shape[2]])
        twin = warp(scene, positions * inward, "bicubic", size=(height, width)).image.clamp(scene.min(), scene.max())
        twin = degrade(twin) if degrade else twin
        white = twin.max().clamp_min(1)
        twin = recipe.next_frame.retaken(twin, generator) if recipe.next_frame else twin
        twin = add_noise(twin, self.noise_sigma or (0, recipe.noise_sigma), generator)
        return twin.clamp_min(0).minimum(white)


def without_margin(crop: Tensor, share: float) -> Tensor:
    """The margin is a `share` of the height, so that one number fits an upscaler's input and its larger target."""
    margin = round(crop.shape[2] * share)
    return crop[..., margin : crop.shape[2] - margin, margin : crop.shape[3] - margin]
