"""What the contests share: the networks that compete, two budgets, rates tuned alike, and the comparisons drawn."""

import abc
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from steadyframe.experiments.claims import Claim, Conclusions, exceeds, is_below, lookup
from steadyframe.experiments.evaluation import picture_grid
from steadyframe.experiments.experiment import Experiment, Scale, TrainingTask, best_rates, how_tuned
from steadyframe.steerable import DynamicSteerableConv2d, Frame, FrameConv2d, Pose
from steadyframe.studies.plot import dots
from steadyframe.studies.summary import Row
from steadyframe.studies.trial import Arm, Findings

LayerFactory = Callable[[int, int, int], nn.Module]
"""Makes a convolution from its input channels, output channels and kernel size."""

STEPS, TIME = "equal steps", "equal time"
VALIDATION = "validation_loss"


@dataclass(frozen=True)
class Entrant:
    """A kind of network that competes: its convolutions, and whether its data is augmented."""

    layer: LayerFactory
    augmented: bool


def plain(inputs: int, outputs: int, kernel_px: int) -> nn.Module:
    return nn.Conv2d(inputs, outputs, kernel_px, padding=kernel_px // 2, bias=False)


def static_frame(inputs: int, outputs: int, kernel_px: int) -> nn.Module:
    """The dynamic layer's atoms and its centre pixel, never steered."""
    atoms = DynamicSteerableConv2d(1, 1, kernel_px, pose="supplied").atoms
    centre = torch.zeros_like(atoms[:1])
    centre[0, kernel_px // 2, kernel_px // 2] = 1
    frame = Frame(torch.cat([atoms / atoms.norm(dim=(1, 2), keepdim=True), centre]))
    return FrameConv2d(inputs, outputs, kernel_px, padding=kernel_px // 2, bias=False, frame=frame)


dynamic = functools.partial(DynamicSteerableConv2d, bias=False)

PLAIN, AUGMENTED, STATIC = "plain", "plain, augmented", "static frame, augmented"
CONTROLS = {
    PLAIN: Entrant(plain, augmented=False),
    AUGMENTED: Entrant(plain, augmented=True),
    STATIC: Entrant(static_frame, augmented=True),
}
TURNING = {
    "dynamic, augmented": Entrant(dynamic, augmented=True),
    "equivariant": Entrant(functools.partial(dynamic, pose="equivariant"), augmented=False),
}


class ConvBlock(nn.Module):
    """A convolution, batch norm and ReLU."""

    def __init__(self, layer: LayerFactory, inputs: int, outputs: int, kernel_px: int = 5) -> None:
        super().__init__()
        self.convolution, self.norm = layer(inputs, outputs, kernel_px), nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor, pose: Pose | None = None) -> Tensor:
        """Only a layer with pose="supplied" is given the pose."""
        takes_pose = isinstance(self.convolution, DynamicSteerableConv2d) and self.convolution.pose_network is None
        return self.norm(self.convolution(x, pose) if takes_pose else self.convolution(x)).relu()


class FullyConvolutional(nn.Module):
    """Blocks at full resolution, and then one number for each pixel."""

    def __init__(self, layer: LayerFactory, width: int, depth: int, kernel_px: int = 5) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(ConvBlock(layer, width if level else 1, width, kernel_px) for level in range(depth))
        self.last = nn.Conv2d(width, 1, 1)

    def forward(self, x: Tensor, pose: Pose | None = None) -> Tensor:
        for block in self.blocks:
            x = block(x, pose)
        return self.last(x)


def turned_by_quarters(batch: Tensor) -> Tensor:
    return torch.stack([image.rot90(int(torch.randint(4, ())), (1, 2)) for image in batch])


@dataclass(frozen=True, kw_only=True)
class ContestScale(Scale):
    seconds: float
    rates: tuple[float, ...]
    width: int
    judged_images: int


@dataclass(frozen=True)
class ContestScores:
    figures: dict[str, float]
    """They include the contest's own `figure`, `VALIDATION` and flicker."""
    panels: Mapping[str, Sequence[Tensor]]


class Contest(Experiment):
    """A subclass gives the network, loss and scores. Every entrant trains for equal steps, and for equal time."""

    title: ClassVar[str]
    method: ClassVar[str]
    figure: ClassVar[str]
    tuned_by = VALIDATION
    more_is_better: ClassVar[bool] = True
    challengers: ClassVar[Mapping[str, Entrant]] = TURNING

    scale: ContestScale
    material: str

    @abc.abstractmethod
    def network(self, layer: LayerFactory) -> nn.Module: ...

    @abc.abstractmethod
    def loss(self, model: nn.Module, device: torch.device, *, augmented: bool) -> Tensor:
        """The loss on a new random batch."""

    @abc.abstractmethod
    def evaluate(self, model: nn.Module, device: torch.device) -> ContestScores: ...

    def arms(self) -> list[Arm]:
        choices = itertools.product((STEPS, TIME), [*CONTROLS, *self.challengers], self.scale.rates)
        return [{"budget": budget, "model": model, "rate": rate} for budget, model, rate in choices]

    def task(self, arm: Arm, seed: int, device: torch.device) -> TrainingTask:
        entrant = {**CONTROLS, **self.challengers}[str(arm["model"])]
        # Plain convolutions are fastest with their channels last, and equal time would be unfair to them otherwise.
        model = self.network(entrant.layer).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

        def evaluate() -> Findings:
            found = self.evaluate(model, device)
            shown = seed == 1 and arm["budget"] == STEPS  # the first seed that runs at the chosen rate alone
            return Findings(found.figures, {str(arm["model"]): picture_grid(found.panels)} if shown else {})

        return TrainingTask(
            model=model,
            optimizer=torch.optim.Adam(model.parameters(), float(arm["rate"])),
            loss=lambda: self.loss(model, device, augmented=entrant.augmented),
            evaluate=evaluate,
            seconds=self.scale.seconds if arm["budget"] == TIME else None,
        )

    def conclude(self, rows: list[Row]) -> Conclusions:
        best = best_rates(rows, VALIDATION)
        return Conclusions(
            title=self.title,
            material=self.material,
            method=f"{self.method} {how_tuned(best, self.scale.rates)} Flicker is the change in the output that a "
            "small motion does not explain, in percent of the output.",
            claims=[claim for model in self.challengers for claim in self._claims(best, model)],
            plot=dots(best, [self.figure, "flicker"]),
        )

    def _claims(self, rows: list[Row], model: str) -> list[Claim]:
        beats = exceeds if self.more_is_better else is_below
        comparisons = [
            (beats, self.figure, STEPS, "beats", STATIC),
            (beats, self.figure, STEPS, "beats", AUGMENTED),
            (beats, self.figure, TIME, "beats", AUGMENTED),
            (is_below, "flicker", STEPS, "flickers less than", AUGMENTED),
        ]
        return [
            compare(
                f'At {budget}, "{model}" {words} "{rival}"',
                "not tested",
                *(lookup(rows, figure)(budget=budget, model=name) for name in (model, rival)),
            )
            for compare, figure, budget, words, rival in comparisons
        ]
