"""What a training step minimizes: the paper's loss exactly, or the default, which also keeps the model's look."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from steadyframe.errors import SteadyframeError
from steadyframe.image.affine import affine_positions
from steadyframe.image.warp import rest_positions, warp
from steadyframe.losses.look import border_loss, colour_loss, detail_loss, hue_loss, palette_loss, shade_loss
from steadyframe.losses.regularizers import REGULARIZERS, Views
from steadyframe.losses.single_frame_loss import ImageFunction, LossTerms, SingleFrameLoss, add_noise, masked_mean
from steadyframe.losses.style import StyleLoss
from steadyframe.metrics.perception import Signal
from steadyframe.training.batches import Batch
from steadyframe.training.recipe import PLAIN, Recipe
from steadyframe.training.settings import Settings

MARGIN_PX = 8
"""Crops are cut this much larger each side, so that the twin shows real picture where the motion exposes a border."""

_OVERSHOOT_WEIGHT = 0.1


@dataclass(frozen=True)
class Objective:
    settings: Settings
    original: ImageFunction
    degrade: ImageFunction | None
    signal: Signal
    recipe: Recipe = PLAIN
    style_loss: StyleLoss | None = None

    def __call__(self, model: ImageFunction, batch: Batch, alpha: float, generator: torch.Generator) -> LossTerms:
        targets = batch.images if self.degrade else batch.targets
        y = None if targets is None else self.without_margin(targets)
        x = self.degrade(self.without_margin(batch.images)) if self.degrade else self.without_margin(batch.images)
        loss = self._paper if self.settings.preset == "paper" else self._default
        return loss(model, batch, x, y, alpha, generator)

    def without_margin(self, crop: Tensor) -> Tensor:
        margin = round(crop.shape[2] * MARGIN_PX / (self.settings.crop_px + 2 * MARGIN_PX))
        return crop[..., margin : crop.shape[2] - margin, margin : crop.shape[3] - margin]

    def _paper(
        self, model: ImageFunction, batch: Batch, x: Tensor, y: Tensor | None, alpha: float, generator: torch.Generator
    ) -> LossTerms:
        settings = self.settings
        loss = SingleFrameLoss(
            alpha=alpha,
            regularizer=settings.regularizer,
            motion=settings.motion,
            noise_sigma=settings.noise_sigma or (0, 0),
        )
        y = self._original_output(batch, x) if y is None else y
        return loss(model, x, y, degrade=self.degrade, generator=generator)

    def _default(
        self, model: ImageFunction, batch: Batch, x: Tensor, y: Tensor | None, alpha: float, generator: torch.Generator
    ) -> LossTerms:
        positions, away_from_seams = self._motion(x, generator)
        raw = model(torch.cat([x, self._twin(batch.images, positions, generator)]))
        perceived = self.signal.perceived(raw)
        output, twin_output = perceived.chunk(2)
        original = self.signal.perceived(self._original_output(batch, x))
        target = original if y is None else self.signal.perceived(y)
        if target.shape != output.shape:
            raise SteadyframeError(
                f"The targets give crops of {tuple(target.shape[1:])} but the model's are {tuple(output.shape[1:])}. "
                "Give targets with its channels, and a --crop-px that its scale divides."
            )

        moved, valid = warp(output, positions, "bicubic")
        valid = valid * F.interpolate(away_from_seams, valid.shape[2:])
        views = Views(output, twin_output, target, lambda z: moved if z is output else warp(z, positions, "bicubic")[0])
        regularization = masked_mean(REGULARIZERS[self.settings.regularizer](views).square(), valid)
        reconstruction = F.mse_loss(output, target) + self._look(output, original)
        if self.signal is Signal.PICTURE:  # clipped values get no other gradient
            reconstruction = reconstruction + _OVERSHOOT_WEIGHT * F.mse_loss(raw, perceived.detach())
        return LossTerms((1 - alpha) * reconstruction + alpha * regularization, reconstruction, regularization)

    def _look(self, output: Tensor, original: Tensor) -> Tensor:
        recipe = self.recipe
        terms = [
            (recipe.border, border_loss),
            (recipe.colour, colour_loss),
            (recipe.palette, palette_loss),
            (recipe.hue, hue_loss),
            (recipe.shade, shade_loss),
            (recipe.style, self.style_loss),
        ]
        weighted = (weight * term(output, original) for weight, term in terms if weight and term)
        return sum(weighted, detail_loss(output, original, recipe.make_up, recipe.detail))

    def _motion(self, x: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        size, motion = (x.shape[2], x.shape[3]), self.settings.motion
        if motion is None:
            return rest_positions(size, x.device).expand(len(x), -1, -1, -1), torch.ones_like(x[:, :1])
        offsets, away_from_seams = self.recipe.footage.local_motion(len(x), size, generator)
        positions = affine_positions(motion.draw(len(x), size, generator), size) + offsets
        return positions.to(x.device), away_from_seams.to(x.device)

    def _twin(self, crop: Tensor, positions: Tensor, generator: torch.Generator) -> Tensor:
        inner = self.without_margin(crop).shape[2]
        twin = warp(crop, positions * inner / crop.shape[2], "bicubic", size=(inner, inner)).image
        twin = twin.clamp(crop.min(), crop.max())
        twin = self.degrade(twin) if self.degrade else twin
        white = twin.max().clamp_min(1)
        twin = self.recipe.footage.retaken(twin, generator)
        twin = add_noise(twin, self.settings.noise_sigma or (0, self.recipe.noise_sigma), generator)
        return twin.clamp_min(0).minimum(white)

    def _original_output(self, batch: Batch, x: Tensor) -> Tensor:
        if batch.original is None or self.degrade:  # a degradation may be random
            with torch.no_grad():
                batch.original = self.original(x)
        return batch.original
