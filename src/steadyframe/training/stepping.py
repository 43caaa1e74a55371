"""One step of training."""

import contextlib
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from steadyframe.losses.single_frame_loss import LossTerms
from steadyframe.models.model import Model, device_of
from steadyframe.training.batches import Batch, stream_batches
from steadyframe.training.cropping import Cropper
from steadyframe.training.examples import Examples
from steadyframe.training.objective import Objective
from steadyframe.training.optimizer import RelativeMuon

if TYPE_CHECKING:
    from lightning.fabric import Fabric


class AtPrecision(nn.Module):
    """Autocast for the model alone. Fabric's own would round the warped inputs too, and with them the motion."""

    def __init__(self, model: Model, reduced: bool, raw: bool) -> None:
        super().__init__()
        self.model, self.reduced, self.raw = model, reduced, raw

    def forward(self, image: Tensor) -> Tensor:
        with torch.autocast(image.device.type, torch.bfloat16) if self.reduced else contextlib.nullcontext():
            return self.model(image, raw=self.raw)


@dataclass
class Stepper:
    student: AtPrecision
    objective: Objective
    examples: Examples
    cropper: Cropper
    batch: int
    seed: int
    fabric: "Fabric"

    def __post_init__(self) -> None:
        self._shared: nn.Module = self.fabric.setup_module(self.student, move_to_device=False)
        self.forget_momentum()

    def __call__(self, batch: Batch, step: int, alpha: float, rate: float) -> LossTerms:
        terms = self._loss(self._shared, batch, step, alpha)
        self.optimizer.zero_grad()
        self.fabric.backward(terms.total)
        # Every batch counts alike. Otherwise the few in which the model changes its mind would steer the run.
        gradients = [weight.grad for weight in self.student.parameters() if weight.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients) + 1e-20
        for gradient in gradients:
            gradient.div_(norm)
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.step()
        return terms

    @torch.no_grad()
    def losses_on(self, batches: Sequence[Batch], alpha: float) -> tuple[float, float]:
        """The total, and its term for fidelity."""
        terms = [self._loss(self.student, batch, index, alpha) for index, batch in enumerate(batches)]
        return sum(one.total.item() for one in terms), sum(one.reconstruction.item() for one in terms)

    def batches(self, first_step: int) -> Generator[Batch, None, None]:
        seed, device = (self.seed, self.fabric.global_rank), device_of(self.student)
        stream = stream_batches(self.examples, self.objective.kind, self.cropper, self.batch, seed, first_step)
        with contextlib.closing(stream):
            for batch in stream:
                batch.images = batch.images.to(device)
                batch.targets = None if batch.targets is None else batch.targets.to(device)
                yield batch

    def weights(self) -> dict[str, Tensor]:
        return {name: tensor.detach().cpu().clone() for name, tensor in self.student.model.network.state_dict().items()}

    def go_back_to(self, weights: dict[str, Tensor]) -> None:
        self.student.model.network.load_state_dict(weights)
        self.forget_momentum()

    def forget_momentum(self) -> None:
        self.optimizer = RelativeMuon(weight for weight in self.student.parameters() if weight.requires_grad)

    def _loss(self, model: nn.Module, batch: Batch, step: int, alpha: float) -> LossTerms:
        seed = int(np.random.SeedSequence([self.seed, self.fabric.global_rank, step]).generate_state(1)[0])
        torch.manual_seed(seed + 1)  # for any randomness in the user's model or degrade function
        return self.objective(model, batch, alpha, torch.Generator().manual_seed(seed))
