"""What a training step minimizes: `SteadyLoss`, or the paper's loss exactly."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from steadyframe.kinds.kind import Kind
from steadyframe.losses.single_frame_loss import ImageFunction, LossTerms, SingleFrameLoss
from steadyframe.losses.steady_loss import SteadyLoss
from steadyframe.training.batches import Batch


@dataclass(frozen=True)
class Objective:
    loss: SteadyLoss | SingleFrameLoss
    kind: Kind
    original: ImageFunction
    degrade: ImageFunction | None

    def __call__(self, model: ImageFunction, batch: Batch, alpha: float, generator: torch.Generator) -> LossTerms:
        x, y = (None, batch.images) if self.degrade else (batch.images, batch.targets)

        def original(images: Tensor) -> Tensor:
            if batch.original is None or self.degrade:  # a degradation may be random
                with torch.no_grad():
                    batch.original = self.original(images)
            return batch.original

        if isinstance(self.loss, SteadyLoss):
            loss = replace(self.loss, original=original, alpha=alpha)
            return loss(model, x, y, degrade=self.degrade, generator=generator)
        y = original(batch.images) if y is None else y
        paper = replace(self.loss, alpha=alpha)
        if self.kind.has_look or self.degrade:
            return paper(model, x, y, degrade=self.degrade, generator=generator)
        scaled = self.kind.trained  # the paper has no word on logits or units
        return paper(lambda images: scaled(model(images)), x, scaled(y), generator=generator)
