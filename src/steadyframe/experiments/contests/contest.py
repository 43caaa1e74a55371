"""The rules that every contest shares: two budgets, rates tuned alike, and the comparisons drawn."""

import abc
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor, nn

from steadyframe.experiments.claims import exceeds, is_below, lookup
from steadyframe.experiments.contests.entrants import AUGMENTED, CONTROLS, STATIC, TURNING, Entrant, Layer
from steadyframe.experiments.experiment import Task, picture_grid
from steadyframe.experiments.page import Claim, Conclusions
from steadyframe.experiments.rates import best_rates, how_tuned
from steadyframe.studies.plot import dots
from steadyframe.studies.summary import Row
from steadyframe.studies.trial import Arm, Findings

STEPS, TIME = "equal steps", "equal time"
VALIDATION = "validation_loss"


@dataclass(frozen=True, kw_only=True)
class Size:
    steps: int
    seconds: float
    seeds: int
    rates: tuple[float, ...]
    width: int
    batch: int
    judged_images: int


@dataclass(frozen=True)
class Judgement:
    figures: dict[str, float]
    """The contest's own figure, `VALIDATION` and flicker, at least."""
    panels: Mapping[str, Sequence[Tensor]]


class Contest(abc.ABC):
    title: ClassVar[str]
    method: ClassVar[str]
    figure: ClassVar[str]
    tuned_by = VALIDATION
    more_is_better: ClassVar[bool] = True
    challengers: ClassVar[Mapping[str, Entrant]] = TURNING

    size: Size
    files: Sequence[Path]
    material: str

    @abc.abstractmethod
    def network(self, layer: Layer) -> nn.Module: ...

    @abc.abstractmethod
    def loss(self, model: nn.Module, device: torch.device, *, augmented: bool) -> Tensor:
        """On a new random batch."""

    @abc.abstractmethod
    def judge(self, model: nn.Module, device: torch.device) -> Judgement: ...

    def arms(self) -> list[Arm]:
        choices = itertools.product((STEPS, TIME), [*CONTROLS, *self.challengers], self.size.rates)
        return [{"budget": budget, "model": model, "rate": rate} for budget, model, rate in choices]

    def task(self, arm: Arm, seed: int, device: torch.device) -> Task:
        entrant = {**CONTROLS, **self.challengers}[str(arm["model"])]
        # Plain convolutions are fastest with their channels last, and equal time would be unfair to them otherwise.
        model = self.network(entrant.layer).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

        def judge() -> Findings:
            found = self.judge(model, device)
            shown = seed == 1 and arm["budget"] == STEPS  # the first seed that runs at the chosen rate alone
            return Findings(found.figures, {str(arm["model"]): picture_grid(found.panels)} if shown else {})

        return Task(
            model=model,
            optimizer=torch.optim.Adam(model.parameters(), float(arm["rate"])),
            loss=lambda: self.loss(model, device, augmented=entrant.augmented),
            judge=judge,
            seconds=self.size.seconds if arm["budget"] == TIME else None,
        )

    def conclude(self, rows: list[Row]) -> Conclusions:
        best = best_rates(rows, VALIDATION)
        return Conclusions(
            title=self.title,
            material=self.material,
            method=f"{self.method} {how_tuned(best, self.size.rates)} Flicker is the change in the output that a small "
            "motion does not explain, in percent of the output.",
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
