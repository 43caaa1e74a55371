"""A step of `stabilize` beside the loop of the paper's listing, on the same model, crops and motions."""

import copy
import itertools
from collections.abc import Callable
from pathlib import Path

import torch
import typer
from timing import median_seconds
from torch.nn import functional as F

from steadyframe.cli import options
from steadyframe.image.affine import affine_positions, draw_motions
from steadyframe.image.motion import Motion
from steadyframe.image.warp import warp
from steadyframe.models.model import Model
from steadyframe.models.spec import ModelSpec
from steadyframe.models.working_copy import zero_negligible_weights
from steadyframe.training.data import Data
from steadyframe.training.loop import TrainingRun
from steadyframe.training.settings import PAPER_ALPHA, Settings

STEPS = 32
"""A whole round of batches, so that reading images and running the original model are paid for in full."""
BASELINE = "the listing's loop"


def main(
    model: options.ModelName,
    images: Path,
    rounds: int = 5,
    weights: options.Weights = None,
    range_: options.Range = "0..1",
    bgr: options.Bgr = False,
    output: options.OutputKey = None,
    device: options.Device = None,
) -> None:
    original = ModelSpec(model, weights, range_, None, bgr, output).load()
    zero_negligible_weights(original)  # the baseline gets this too, or subnormal weights would decide the result

    def run(**settings: str) -> TrainingRun:
        return TrainingRun(original, Data.find(images), Settings(learning_rate=1e-4, **settings), device=device)

    steps = {
        BASELINE: listing_step(original, run(preset="paper"), targets_at_hand=False),
        "the listing's loop, targets at hand": listing_step(original, run(preset="paper"), targets_at_hand=True),
        "--preset paper": our_step(run(preset="paper")),
        "--preset paper --precision float32": our_step(run(preset="paper", precision="float32")),
        "default": our_step(run()),
    }
    runs = {name: lambda step=step: [step() for _ in range(STEPS)] for name, step in steps.items()}
    seconds = median_seconds(runs, rounds)
    for name, taken in seconds.items():
        print(f"{name:38} {1000 * taken / STEPS:6.1f} ms {taken / seconds[BASELINE]:6.2f}")


def listing_step(original: Model, run: TrainingRun, *, targets_at_hand: bool) -> Callable[[], float]:
    """Two passes in float32, with Adam. Its batch waits in memory. With inputs alone, the original makes the target."""
    x = next(run.stepper.batches(0)).images.contiguous()
    teacher, student = (copy.deepcopy(original).to(x.device, memory_format=torch.contiguous_format) for _ in range(2))
    optimizer, size = torch.optim.Adam(student.requires_grad_().parameters(), 1e-5), (x.shape[2], x.shape[3])
    target = torch.no_grad()(teacher)
    at_hand = target(x)

    def step() -> float:
        y = at_hand if targets_at_hand else target(x)
        positions = affine_positions(draw_motions(Motion(), len(x), size, None).to(x.device), size)
        output, twin_output = student(x), student(warp(x, positions).image)
        regularization = F.mse_loss(twin_output, warp(output, positions).image)
        loss = (1 - PAPER_ALPHA) * F.mse_loss(output, y) + PAPER_ALPHA * regularization
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def our_step(run: TrainingRun) -> Callable[[], float]:
    take_step, batches, count = run.stepper, run.stepper.batches(0), itertools.count()
    return lambda: take_step(next(batches), next(count), PAPER_ALPHA, run.position.rate).total.item()


if __name__ == "__main__":
    typer.run(main)
