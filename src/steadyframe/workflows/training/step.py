"""One step of training: the loss, its gradient and the update."""

import numpy as np
import torch
from lightning.fabric import Fabric
from torch import Tensor, nn

from steadyframe.regularize.single_frame_loss import LossTerms
from steadyframe.workflows.training.batches import Batch
from steadyframe.workflows.training.optimizer import RelativeMuon, schedule
from steadyframe.workflows.training.replay import REHEARSALS, Replay
from steadyframe.workflows.training.setup import Setup


class Stepper:
    """A step's randomness depends on the seed and its number alone, so a run can resume."""

    def __init__(self, setup: Setup, fabric: Fabric) -> None:
        self._setup, self._fabric = setup, fabric
        self.optimizer = RelativeMuon(weight for weight in setup.student.parameters() if weight.requires_grad)
        self._model: nn.Module = fabric.setup_module(setup.student, move_to_device=False)
        device = fabric.device
        on_cuda = device.type == "cuda"
        # A graph draws new numbers only from the device's default generator.
        self._generator = torch.cuda.default_generators[device.index] if on_cuda else torch.Generator()
        # A degrade function may draw Python's own random numbers, which a graph would repeat for ever.
        replays = on_cuda and fabric.world_size == 1 and setup.objective.degrade is None
        self.replay = Replay(self._step_on_tensors, device) if replays else None

    @property
    def slow_steps(self) -> int:
        """How many steps it takes to reach full speed."""
        return REHEARSALS + 1 if self.replay else 1

    def __call__(self, batch: Batch, step: int, alpha: float, done: float) -> LossTerms:
        key = [self._setup.settings.seed, self._fabric.global_rank, step]
        seed = int(np.random.SeedSequence(key).generate_state(1)[0])
        if self.replay is None:
            torch.manual_seed(seed + 1)  # for any randomness in the user's model or degrade function
        self._generator.manual_seed(seed)
        rate = self._setup.learning_rate * schedule(done)
        if self.replay is None:
            return self._step(batch, alpha, rate)
        crops = [batch.images] if batch.targets is None else [batch.images, batch.targets]
        return self.replay(torch.tensor([alpha, rate]), *crops)

    def _step_on_tensors(self, alpha_and_rate: Tensor, images: Tensor, targets: Tensor | None = None) -> LossTerms:
        return self._step(Batch(images, targets), *alpha_and_rate)

    def _step(self, batch: Batch, alpha: float | Tensor, rate: float | Tensor) -> LossTerms:
        terms = self._setup.objective(self._model, batch, alpha, self._generator)
        self.optimizer.zero_grad()
        self._fabric.backward(terms.total)
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.step()
        return LossTerms(*(term.detach() for term in terms))
