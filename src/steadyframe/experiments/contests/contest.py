"""What the contests share: the networks that compete, how they train to the end, and the comparisons drawn."""

import abc
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from steadyframe.experiments.claims import Claim, Conclusions, exceeds, is_below, lookup
from steadyframe.experiments.contests.early_stopping import EarlyStopping, Validation
from steadyframe.experiments.evaluation import picture_grid
from steadyframe.experiments.experiment import Experiment, Scale, TrainingTask, best_tuned
from steadyframe.steerable import DynamicSteerableConv2d, Frame, FrameConv2d, Pose
from steadyframe.studies.plot import curves
from steadyframe.studies.summary import Row
from steadyframe.studies.trial import Arm, Findings

LayerFactory = Callable[[int, int, int], nn.Module]
"""Makes a convolution from its input channels, output channels and kernel size."""

VALIDATION = "validation_loss"
_FIRST_CHECK = 100
_CURVE = {2**power: f"after_{2**power}_s" for power in range(2, 10)}
_SHORT_RUN_S = 32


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

PLAIN, STATIC = "plain", "static frame"
CONTROLS: Mapping[str, LayerFactory] = {PLAIN: plain, STATIC: static_frame}
TURNING: Mapping[str, LayerFactory] = {
    "dynamic": dynamic,
    "equivariant": functools.partial(dynamic, pose="equivariant"),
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
    """`steps` is the most that a trial takes."""

    rates: tuple[float, ...] = (0.01,)
    """At the first width. Adam's best rate falls in proportion as a network widens."""
    widths: tuple[int, ...]
    """The plain network tries each. The others have the first."""
    judged_images: int
    examples: tuple[int | None, ...] = (None,)
    """How many to learn from, where a contest varies that."""


@dataclass(frozen=True)
class ContestScores:
    figures: dict[str, float]
    """They include the contest's own `figure`, and flicker."""
    panels: Mapping[str, Sequence[Tensor]]


class Contest(Experiment):
    """A subclass gives the network, loss and scores. All entrants get the same augmented data, and train to the end."""

    title: ClassVar[str]
    method: ClassVar[str]
    figure: ClassVar[str]
    tuned_by = VALIDATION
    set_up = 3
    more_is_better: ClassVar[bool] = True
    least_gain: ClassVar[float] = 0.005
    """The share of the validation loss that a check must gain. A loss on pixels is mostly noise, so it falls slowly."""
    challengers: ClassVar[Mapping[str, LayerFactory]] = TURNING

    scale: ContestScale
    material: str

    @abc.abstractmethod
    def network(self, layer: LayerFactory, width: int) -> nn.Module: ...

    @abc.abstractmethod
    def loss(self, model: nn.Module, device: torch.device, examples: int | None) -> Tensor:
        """The loss on a new random batch."""

    @abc.abstractmethod
    def validate(self, model: nn.Module, device: torch.device) -> Validation: ...

    @abc.abstractmethod
    def evaluate(self, model: nn.Module, device: torch.device) -> ContestScores: ...

    def arms(self) -> list[Arm]:
        widths = self.scale.widths
        return [
            ({"examples": examples} if examples else {})
            | {"model": model, "width": width, "rate": round(rate * widths[0] / width, 5)}
            for examples, model in itertools.product(self.scale.examples, [*CONTROLS, *self.challengers])
            for width, rate in itertools.product(widths if model == PLAIN else widths[:1], self.scale.rates)
        ]

    def task(self, arm: Arm, seed: int, device: torch.device) -> TrainingTask:
        name, examples = str(arm["model"]), int(arm.get("examples", 0)) or None
        model = self.network({**CONTROLS, **self.challengers}[name], int(arm["width"]))
        # Plain convolutions are fastest with their channels last, and the clock would be unfair to them otherwise.
        model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        validate = functools.partial(self.validate, device=device)
        stopping = EarlyStopping(model, validate, _FIRST_CHECK, self.scale.steps, self.least_gain)

        def evaluate() -> Findings:
            found = self.evaluate(stopping.best, device)
            curve = {_CURVE[int(time)]: figure for time, figure in stopping.figures_after(list(_CURVE)).items()}
            length = {"settled": float(stopping.has_settled), "steps": stopping.steps, "training_s": stopping.seconds}
            figures = found.figures | {VALIDATION: stopping.validation.loss} | length | curve
            return Findings(figures, {} if seed else {name: picture_grid(found.panels)})

        return TrainingTask(
            model=model,
            optimizer=torch.optim.Adam(model.parameters(), float(arm["rate"])),
            loss=lambda: self.loss(model, device, examples),
            evaluate=evaluate,
            schedule=lambda done: 1,
            stops=stopping,
        )

    def conclude(self, rows: list[Row]) -> Conclusions:
        best = best_tuned(rows, VALIDATION)
        groups = {
            f"{count} examples" if count else self.title: [row for row in best if row.arm.get("examples") == count]
            for count in self.scale.examples
        }
        return Conclusions(
            title=self.title,
            material=self.material,
            method=f'{self.method} Each network trains until its validation loss stops improving, and "settled" is the '
            "share of trials that got there within the steps allowed. The first seed tries each width and rate, and "
            "the others use the best on validation data. The figures after a time are on validation data too. Flicker "
            "is the change in the output that a small motion does not explain, in percent of the output.",
            claims=[claim for name, group in groups.items() for claim in self._claims(name, group)],
            plot=curves(groups, _CURVE, f"{self.figure} on validation data"),
        )

    def _claims(self, group: str, rows: list[Row]) -> list[Claim]:
        beats = exceeds if self.more_is_better else is_below
        comparisons = [
            (beats, self.figure, "beats", STATIC),
            (beats, self.figure, "beats", PLAIN),
            (beats, _CURVE[_SHORT_RUN_S], f"after {_SHORT_RUN_S} seconds beats", PLAIN),
            (is_below, "flicker", "flickers less than", PLAIN),
        ]
        return [
            compare(
                f'{group}: "{model}" {words} "{rival}"',
                "not tested",
                *(lookup(rows, figure)(model=name) for name in (model, rival)),
            )
            for model, (compare, figure, words, rival) in itertools.product(self.challengers, comparisons)
        ]
