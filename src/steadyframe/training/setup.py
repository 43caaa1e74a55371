"""Everything that is found out or refused before training starts."""

import contextlib
import math
from collections.abc import Generator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError, require
from steadyframe.losses.single_frame_loss import ImageFunction
from steadyframe.metrics.fidelity import Comparison
from steadyframe.metrics.perception import Signal
from steadyframe.models.loading import copy_of, refuse_onnx
from steadyframe.models.model import Model
from steadyframe.models.placement import use_fastest_layout, working_copy
from steadyframe.training import held_out
from steadyframe.training.batches import Batch, stack, stream_batches
from steadyframe.training.cropping import Cropper
from steadyframe.training.examples import Examples
from steadyframe.training.objective import MARGIN_PX, Objective
from steadyframe.training.recipe import choose_recipe
from steadyframe.training.settings import Settings
from steadyframe.training.trainability import bfloat16_is_safe, enter_training_mode

_PEAK_RATE = 0.01
_FULL_RATE_FLICKER = 0.1
_MOST_RATE_TO_STAY_NEAR = 0.002


class AtPrecision(nn.Module):
    """Autocast for the model alone. Fabric's own would round the warped inputs too, and with them the motion."""

    def __init__(self, model: Model, reduced: bool) -> None:
        super().__init__()
        self.model, self.reduced = model, reduced

    def forward(self, image: Tensor) -> Tensor:
        with torch.autocast(image.device.type, torch.bfloat16) if self.reduced else contextlib.nullcontext():
            return self.model(image)


@dataclass(frozen=True)
class Setup:
    settings: Settings
    examples: Examples
    cropper: Cropper
    student: AtPrecision
    objective: Objective
    held_out: held_out.HeldOut
    coverage: tuple[int, int]
    learning_rate: float
    stays_near: bool
    """The original hardly flickers, and the user gave no targets or strength that would call for other pictures."""

    def drift(self, now: Comparison) -> float:
        """The RMS distance from the original's pictures, as a share of their contrast. 0 if they are free to change."""
        variance = self.held_out.error_before.variance + 1e-5
        return math.sqrt(10 ** (-now.psnr_db / 10) / variance) if self.stays_near else 0

    def batches(self, rank: int, first_step: int) -> Generator[Batch, None, None]:
        settings, device = self.settings, self.held_out.images.device
        stream = stream_batches(self.examples.training, self.cropper, settings.batch, (settings.seed, rank), first_step)
        with contextlib.closing(stream):
            for batch in stream:
                batch.images = batch.images.to(device)
                batch.targets = None if batch.targets is None else batch.targets.to(device)
                yield batch


def set_up(
    model: nn.Module, examples: Examples, degrade: ImageFunction | None, settings: Settings, device: torch.device
) -> Setup:
    original = working_copy(model, device)
    refuse_onnx(original.network, "trained")
    geometry = original.geometry
    has_targets = bool(degrade or examples.training[0].target)
    if has_targets or settings.keep_style:
        allowed = "1 or 3 for --keep-style" if settings.keep_style else "1 or 3 to match images"
        require(geometry.out_channels in (1, 3), "The model's channel count", geometry.out_channels, allowed)
    degrade = degrade and _checked(degrade, original)

    def cropper(side_px: int) -> Cropper:
        return Cropper(side_px, geometry.scale, geometry.out_channels, degraded=degrade is not None)

    central = stack([cropper(held_out.SIDE_PX).central(one, one.read()) for one in examples.held_out]).images.to(device)
    images = degrade(central) if degrade else central
    judge = held_out.HeldOut(original, images, settings.batch, linear=examples.linear)
    may_be_redrawn = judge.signal is Signal.PICTURE and judge.flickers and not (judge.colorizes or has_targets)
    recipe, style_loss = choose_recipe(settings, device, may_be_redrawn=may_be_redrawn)

    student = copy_of(original)
    assert isinstance(student, Model)
    sample = images[:2, :, : settings.crop_px, : settings.crop_px]
    coverage = enter_training_mode(student, sample)
    flicker = judge.error_before
    bfloat16 = settings.precision == "bfloat16" or (
        settings.precision == "auto" and bfloat16_is_safe(original, sample, judge.signal, flicker.mean)
    )
    trained = AtPrecision(student, bfloat16)
    if settings.steps is None and settings.devices == 1:  # --steps repeats bit for bit, and devices must agree
        views = sample[torch.arange(2 * settings.batch) % len(sample)].contiguous()
        use_fastest_layout(student, lambda: _forward_and_backward(trained, views))
    # The output has to move by about as much as it flickers, so a steadier model takes smaller steps.
    relative_flicker = math.sqrt(flicker.mean / (flicker.variance + 1e-12))
    rate = _PEAK_RATE * min(1, relative_flicker / _FULL_RATE_FLICKER)
    stays_near = not (judge.flickers or has_targets) and settings.fixed_alpha is None
    if stays_near and judge.is_steady:
        rate = min(rate, _MOST_RATE_TO_STAY_NEAR)
    return Setup(
        settings=settings,
        examples=examples,
        cropper=cropper(settings.crop_px + 2 * MARGIN_PX),
        student=trained,
        objective=Objective(settings, AtPrecision(original, bfloat16), degrade, judge.signal, recipe, style_loss),
        held_out=judge,
        coverage=coverage,
        learning_rate=settings.learning_rate or rate,
        stays_near=stays_near,
    )


def _forward_and_backward(model: nn.Module, images: Tensor) -> None:
    output = model(images)
    output.sum().backward()
    model.zero_grad()
    output.flatten()[0].item()  # waits for a GPU


def _checked(degrade: ImageFunction, model: Model) -> ImageFunction:
    def degraded(target: Tensor) -> Tensor:
        image = degrade(target.clone())
        sides = tuple(round(side / model.geometry.scale) for side in target.shape[2:])
        if not isinstance(image, Tensor) or image.shape not in [(len(target), c, *sides) for c in (1, 3)]:
            found = tuple(image.shape) if isinstance(image, Tensor) else f"a {type(image).__name__}"
            raise SteadyframeError(
                f"The degrade function turned targets of shape {tuple(target.shape)} into {found}. It must return "
                f"the model's input: a tensor of shape ({len(target)}, 1 or 3, {sides[0]}, {sides[1]}), in 0..1."
            )
        return image.float()

    return degraded
