"""How to train: one pure function of what the probe found and what the user asked for."""

from dataclasses import dataclass

from steadyframe.errors import require
from steadyframe.kinds.kind import Kind
from steadyframe.losses.steady_loss import BALANCED, FAITHFUL, MAP, PLAIN, Recipe
from steadyframe.models.geometry import Geometry
from steadyframe.training.policy import Policy
from steadyframe.training.settings import Settings

_TEXTURE_CROP_PX, _TEXTURE_BATCH = 96, 4
_SIZES_OF_VIDEO = (112, 720)
_SCENE_SHAPE, _SCENE_BATCH = 1.5, 1
_MARGIN_PX = 8


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What probing found of a model and its data."""

    kind: Kind
    geometry: Geometry
    verdict: str
    """What `measure` says of the original."""
    flickers: bool
    colorizes: bool
    has_targets: bool
    scene_px: int | None
    """The short side of the frames in which the model sees things best. None if it works on texture."""
    tensors_trained: int
    tensors: int
    training_images: int
    held_out_images: int
    device: str
    bfloat16_is_safe: bool


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The fields from `learning_rate` on are filled in by trying the plan on the model."""

    kind: str
    in_channels: int
    out_channels: int
    scale: float
    size_multiple: int
    tensors_trained: int
    tensors: int
    verdict: str
    flickers: bool
    training_images: int
    held_out_images: int
    crop_size: tuple[int, int]
    margin_px: int
    short_side_px: tuple[int, int]
    batch: int
    recipe: Recipe
    keeps_style: bool
    fixed_alpha: float | None
    keep: float
    least_gain: float
    most_drift: float | None
    """These three are the `Policy`'s."""
    device: str
    precision: str
    learning_rate: float | None
    resumed_at_step: int = 0
    seconds_per_step: float | None = None
    steps: int | None = None
    minutes: float | None = None

    def __str__(self) -> str:
        (height, width), (smallest, largest) = self.crop_size, self.short_side_px
        how = [
            f"as strongly as keeps {self.keep:.0%}" if self.fixed_alpha is None else f"at alpha {self.fixed_alpha:g}",
            "keeping its style" if self.keeps_style else "",
            f"at a rate of {self.learning_rate:.2g}" if self.learning_rate else "",
            f"on {self.device} in {self.precision}",
        ]
        lines = [
            f"Model: {self.kind}, {self.in_channels} channels in, {self.out_channels} out, scale {self.scale:g}, sides "
            f"in multiples of {self.size_multiple}. {self.tensors_trained} of {self.tensors} tensors get gradients.",
            self.verdict,
            f"Images: {self.training_images} to train on, and {self.held_out_images} held out. A step takes "
            f"{self.batch} x {width}x{height} pixels, from frames with a short side of {smallest} to {largest}.",
            f"Training: {', '.join(filter(None, how))}.",
        ]
        if self.minutes is not None:
            lines.append(f"Time: about {self.steps} steps in {self.minutes:.1f} minutes in all.")
        if self.resumed_at_step:
            lines.append(f"Resuming from step {self.resumed_at_step}.")
        return "\n".join(lines)


def step_shape(scene_px: int | None, settings: Settings) -> tuple[tuple[int, int], int]:
    """The height and width of a step's crops, and how many it takes."""
    crop, batch = (_TEXTURE_CROP_PX, _TEXTURE_CROP_PX), _TEXTURE_BATCH
    if scene_px is not None:
        crop, batch = (scene_px, 16 * round(scene_px * _SCENE_SHAPE / 16)), _SCENE_BATCH
    return (settings.crop_px, settings.crop_px) if settings.crop_px else crop, settings.batch or batch


def make_plan(found: Traits, settings: Settings) -> tuple[Plan, Policy]:
    kind, geometry, is_paper = found.kind, found.geometry, settings.preset == "paper"
    require(kind.has_look or not settings.keep_style, "keep_style", True, f"left out for {kind.description}")

    side, (crop, batch) = found.scene_px, step_shape(found.scene_px, settings)
    may_be_restyled = found.flickers and not (kind.linear or found.colorizes or found.has_targets)
    holds_style = may_be_restyled and settings.keep_style is None and not is_paper and settings.alpha is None
    recipe = MAP if not kind.has_look else FAITHFUL if settings.keep_style else BALANCED if holds_style else PLAIN

    policy = Policy.of(
        settings,
        flickers=found.flickers,
        has_look=kind.has_look,
        colorizes=found.colorizes,
        has_targets=found.has_targets,
    )
    in_bfloat16 = settings.precision == "bfloat16" or (settings.precision == "auto" and found.bfloat16_is_safe)
    plan = Plan(
        kind=kind.name,
        in_channels=geometry.in_channels,
        out_channels=geometry.out_channels,
        scale=float(geometry.scale),
        size_multiple=geometry.multiple,
        tensors_trained=found.tensors_trained,
        tensors=found.tensors,
        verdict=found.verdict,
        flickers=found.flickers,
        training_images=found.training_images,
        held_out_images=found.held_out_images,
        crop_size=crop,
        margin_px=0 if is_paper else _MARGIN_PX,
        short_side_px=_SIZES_OF_VIDEO if side is None else (side, side + side // 4),
        batch=batch,
        recipe=recipe,
        keeps_style=recipe.keeps_style,
        fixed_alpha=settings.fixed_alpha,
        keep=policy.keep,
        least_gain=policy.least_gain,
        most_drift=policy.most_drift,
        device=found.device,
        precision="bfloat16" if in_bfloat16 else "float32",
        learning_rate=settings.learning_rate,
    )
    return plan, policy
