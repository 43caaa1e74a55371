"""One step of training, and the search for its learning rate."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from steadyframe.losses.single_frame_loss import ImageFunction, LossTerms, SingleFrameLoss
from steadyframe.losses.steady_loss import Recipe, SteadyLoss, without_margin
from steadyframe.losses.style import StyleLoss
from steadyframe.models.hub import resnet18_weights
from steadyframe.models.model import Model
from steadyframe.models.working_copy import use_fastest_layout
from steadyframe.training.batches import Batch, BatchStream, Cropper
from steadyframe.training.devices import Devices
from steadyframe.training.optimizer import RelativeMuon
from steadyframe.training.plan import Plan
from steadyframe.training.probe import Probed
from steadyframe.training.settings import Settings
from steadyframe.training.time_limit import forward_and_backward

Weights = dict[str, Tensor]

_RATES = (1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2)
_FIRST_RATE = _RATES.index(3e-4)
_STEPS_AT_A_RATE, _JUDGED_BATCHES, _JUDGED_CROPS = 8, 4, 8


class AtPrecision(nn.Module):
    """Autocast for the model alone. Around the whole loss, it would round the warp's positions too."""

    def __init__(self, model: Model, reduced: bool, raw: bool) -> None:
        super().__init__()
        self.model, self.reduced, self.raw = model, reduced, raw

    def forward(self, image: Tensor) -> Tensor:
        with torch.autocast(image.device.type, torch.bfloat16) if self.reduced else contextlib.nullcontext():
            return self.model(image, raw=self.raw)


class Stepper:
    """The student with its loss, its optimizer and its batches. Calling it takes a step."""

    def __init__(self, probed: Probed, plan: Plan, settings: Settings, devices: Devices) -> None:
        self.devices, self.network = devices, probed.student.network
        self._kind, self._degrade, self._seed = (
            probed.original.kind,
            probed.degrade,
            (settings.seed, devices.rank),
        )
        self._student, self._original = (
            AtPrecision(one, plan.precision == "bfloat16", self._kind.raw)
            for one in (probed.student, probed.original.model)
        )
        # With `degrade` the margin is cut from the target, and what is left must divide by the scale.
        scale = probed.student.geometry.scale
        multiple = scale.numerator if probed.degrade else 1
        self._margin_px = math.ceil(plan.margin_px / multiple) * multiple
        self._loss = self._chosen_loss(plan, settings)
        if settings.steps is None and settings.devices == 1:  # a run by steps should repeat, and devices must agree
            images = torch.rand(2 * plan.batch, 3, *plan.crop_size, device=devices.device)
            use_fastest_layout(probed.student, lambda: forward_and_backward(self._student, images))
        height, width = (side + 2 * plan.margin_px for side in plan.crop_size)
        self.batches = BatchStream(
            split=probed.split,
            kind=self._kind,
            cropper=Cropper((height, width), plan.short_side_px, scale, bool(probed.degrade)),
            size=plan.batch,
            seed=self._seed,
            prepare=self.prepared,
            skip=probed.skip,
        )
        self._joined = devices.joined(self._student)
        self._recipe = plan.recipe
        self.average = [weight.detach().clone() for weight in self.network.parameters()]
        """A running average of the weights. One step's noise can flip a map's answers, and would mislead a check."""
        self.forget_momentum()

    def __call__(self, batch: Batch, step: int, alpha: float, rate: float) -> LossTerms:
        terms = self.loss(self._joined, batch, alpha, self._seeded(step))
        self.optimizer.zero_grad()
        self.devices.backward(terms.total)
        # Gradients are normalized. Otherwise the few batches in which the model's answer flips would steer the run.
        gradients = [weight.grad for weight in self._student.parameters() if weight.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients) + 1e-20
        for gradient in gradients:
            gradient.div_(norm)
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.step()
        self._move_average(1 / max(1, self._recipe.averaged_share * step))
        return terms

    @contextlib.contextmanager
    def averaged(self) -> Iterator[None]:
        """The network holds the average for the block."""
        self._swap_with_average()
        try:
            yield
        finally:
            self._swap_with_average()

    def loss(
        self, model: ImageFunction, batch: Batch, alpha: float, generator: torch.Generator, **changes: Any
    ) -> LossTerms:
        degrade, scaled = self._degrade, self._kind.trained
        x, y = (None, batch.images) if degrade else (batch.images, batch.targets)
        if isinstance(self._loss, SteadyLoss):
            recipe = replace(self._recipe, **changes)
            # A degradation may be random, and a batch holds only the original's output, not its features.
            original = self._original if degrade or (y is None and recipe.features) else lambda _: batch.original
            loss = replace(self._loss, original=original, alpha=alpha, recipe=recipe)
            return loss(model, x, y, degrade=degrade, generator=generator)
        paper, y = replace(self._loss, alpha=alpha), batch.original if y is None else y
        if self._kind.has_look or degrade:
            return paper(model, x, y, degrade=degrade, generator=generator)
        # The paper trains pictures alone, so logits and depth are brought to their scale.
        return paper(lambda images: scaled(model(images)), x, scaled(y), generator=generator)

    @torch.no_grad()
    def losses_on(self, batches: Sequence[Batch], alpha: float) -> tuple[float, float]:
        """The total, and its term for fidelity, of the outputs alone."""
        terms = [
            self.loss(self._student, batch, alpha, self._seeded(index), features=0)
            for index, batch in enumerate(batches)
        ]
        return sum(one.total.item() for one in terms), sum(one.reconstruction.item() for one in terms)

    @torch.no_grad()
    def prepared(self, images: Tensor, targets: Tensor | None) -> Batch:
        images, targets = images.to(self.devices.device), None if targets is None else targets.to(self.devices.device)
        inputs = without_margin(images, self._margin_px / images.shape[2])
        return Batch(images, targets, self._original(self._degrade(inputs) if self._degrade else inputs))

    def weights(self) -> Weights:
        return {name: tensor.detach().cpu().clone() for name, tensor in self.network.state_dict().items()}

    def go_back_to(self, weights: Weights) -> None:
        self.network.load_state_dict(weights)
        self._move_average(1)
        self.forget_momentum()

    def forget_momentum(self) -> None:
        self.optimizer = RelativeMuon(weight for weight in self._student.parameters() if weight.requires_grad)

    @torch.no_grad()
    def _move_average(self, share: float) -> None:
        for mean, weight in zip(self.average, self.network.parameters(), strict=True):
            mean.copy_(between(mean, weight, share))

    @torch.no_grad()
    def _swap_with_average(self) -> None:
        for mean, weight in zip(self.average, self.network.parameters(), strict=True):
            held = weight.clone()
            weight.copy_(mean)
            mean.copy_(held)

    def _chosen_loss(self, plan: Plan, settings: Settings) -> SteadyLoss | SingleFrameLoss:
        if settings.preset == "paper":
            noise_sigma = settings.noise_sigma or (0, 0)
            return SingleFrameLoss(regularizer=settings.regularizer, motion=settings.motion, noise_sigma=noise_sigma)
        return SteadyLoss(
            self._original,
            kind=self._kind,
            regularizer=settings.regularizer,
            motion=settings.motion,
            noise_sigma=settings.noise_sigma,
            margin_px=self._margin_px,
            recipe=plan.recipe,
            style_loss=StyleLoss(resnet18_weights(), self.devices.device) if plan.keeps_style else None,
        )

    def _seeded(self, step: int) -> torch.Generator:
        seed = int(np.random.SeedSequence([*self._seed, step]).generate_state(1)[0])
        torch.manual_seed(seed + 1)  # for any randomness in the user's model or degrade function
        return torch.Generator().manual_seed(seed)


def between(start: Tensor, end: Tensor, share: float) -> Tensor:
    """Exactly `end` at a share of 1, and for counters, which have nothing in between."""
    return start.lerp(end, share) if share < 1 and end.is_floating_point() else end


def find_rate(take_step: Stepper, recipe: Recipe, most_steps: int) -> float:
    """The rate at which a few steps cost the model a set share of the loss in fidelity. Those steps are undone.

    Networks differ a hundredfold in how large a step they can take. The whole loss is no guide: it is lowest for a
    model that has stopped flickering by giving up its work.
    """
    alpha, steps = recipe.first_alpha, min(_STEPS_AT_A_RATE, most_steps)
    with contextlib.closing(take_step.batches(0)) as stream:
        judging = min(max(_JUDGED_BATCHES, _JUDGED_CROPS // take_step.batches.size), steps)
        judged, trained = (list(itertools.islice(stream, count)) for count in (judging, steps))
    start, (total, lost) = take_step.weights(), take_step.losses_on(judged, alpha)

    def log_damage(index: int) -> float:
        """0 at the rate that is sought, and positive above it."""
        for step, batch in enumerate(trained):
            take_step(batch, step, alpha, _RATES[index])
        damage = (1 - alpha) * (take_step.losses_on(judged, alpha)[1] - lost) / (total + 1e-20)
        take_step.go_back_to(start)
        times_tolerated = np.nan_to_num(damage / recipe.tolerated_damage, nan=100).clip(0.01, 100)
        return take_step.devices.agreed(math.log(times_tolerated))

    index, damage = _FIRST_RATE, log_damage(_FIRST_RATE)
    direction = 1 if damage < 0 else -1
    while 0 <= index + direction < len(_RATES):
        next_damage = log_damage(index + direction)
        if (next_damage < 0) != (damage < 0):
            return _RATES[index] * (_RATES[index + direction] / _RATES[index]) ** (damage / (damage - next_damage))
        index, damage = index + direction, next_damage
    return _RATES[index]
