"""Handwritten digits, at every angle, learned from few examples."""

import math
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from steadyframe.errors import SteadyframeError
from steadyframe.experiments.contests.contest import (
    Contest,
    ContestScale,
    ContestScores,
    ConvBlock,
    LayerFactory,
)
from steadyframe.experiments.contests.early_stopping import Validation
from steadyframe.experiments.datasets import find_archive, read_archive
from steadyframe.experiments.evaluation import flicker_of

_SIDE_PX = 28
_LEARNED = 1000
_FLICKER_IMAGES = 20
_EXAMPLES = (100, 300, _LEARNED)
_SCALES = {
    "smoke": ContestScale(steps=2, seeds=1, widths=(2,), batch=4, judged_images=2, examples=(4,)),
    "small": ContestScale(steps=12_000, seeds=3, widths=(8, 16, 24), batch=16, judged_images=3000, examples=_EXAMPLES),
    "paper": ContestScale(
        steps=50_000,
        seeds=10,
        rates=(0.001, 0.003, 0.01),
        widths=(16, 32, 64),
        batch=64,
        judged_images=10_000,
        examples=_EXAMPLES,
    ),
}


class Digits(Contest):
    title = "Turned digits"
    method = "Errors are in percent, on digits turned by any angle. The training digits are turned anew for each step."
    figure, more_is_better = "error", False
    least_gain = 0.02

    def __init__(self, scale: str, data: Path | None) -> None:
        layout = f"`images` (N, {_SIDE_PX}, {_SIDE_PX}) and `labels` (N,) from 0 to 9"
        self.scale, self.files = _SCALES[scale], [find_archive(data, "labels", layout)]
        images, labels = read_archive(self.files[0], "labels")
        fits = images.shape[2:] == (_SIDE_PX, _SIDE_PX) and labels.shape == images.shape[:1] and len(labels) >= 10
        if not fits or labels.min() < 0 or labels.max() > 9:
            raise SteadyframeError(f"{self.files[0]} must hold {layout}, for ten digits or more.")
        training, validation, test = self._parts = _stratified_split(labels, self.scale.judged_images)
        self.material = (
            f"From {self.files[0].name}: {len(training)} digits to train on, {len(validation)} to "
            f"validate on, and {len(test)} to test on."
        )

    def network(self, layer: LayerFactory, width: int) -> nn.Module:
        return _Classifier(layer, width)

    def loss(self, model: nn.Module, device: torch.device, examples: int | None) -> Tensor:
        (images, labels), training = read_archive(self.files[0], "labels"), self._parts[0][:examples]
        chosen = training[torch.randint(len(training), (self.scale.batch,))]
        logits = model(_turned(images[chosen]).to(device))
        return F.cross_entropy(logits, labels[chosen].to(device), label_smoothing=0.1)

    def validate(self, model: nn.Module, device: torch.device) -> Validation:
        _, logits, labels = self._classified(model, device, self._parts[1])
        return Validation(float(F.cross_entropy(logits, labels)), _percent(logits.argmax(1) != labels))

    def evaluate(self, model: nn.Module, device: torch.device) -> ContestScores:
        turned, logits, labels = self._classified(model, device, self._parts[2])

        def as_flat_map(image: Tensor) -> Tensor:
            scores = model(image)
            return (scores - scores.mean())[..., None, None].expand(-1, -1, _SIDE_PX, _SIDE_PX)

        wrong = logits.argmax(1) != labels
        figures = {
            "error": _percent(wrong),
            "flicker": flicker_of(as_flat_map, turned[:_FLICKER_IMAGES, None].to(device)),
        }
        return ContestScores(figures, {"right": list(turned[~wrong][:8]), "wrong": list(turned[wrong][:8])})

    def _classified(self, model: nn.Module, device: torch.device, part: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The digits, turned in the same way each time, with the model's logits and the true labels."""
        images, labels = read_archive(self.files[0], "labels")
        turned = _turned(images[part], torch.Generator().manual_seed(0))
        return turned, torch.cat([model(some.to(device)).cpu() for some in turned.split(50)]), labels[part]


class _Classifier(nn.Module):
    def __init__(self, layer: LayerFactory, width: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            ConvBlock(layer, 1, width),
            nn.AvgPool2d(2),
            ConvBlock(layer, width, 2 * width),
            ConvBlock(layer, 2 * width, 2 * width),
            nn.AvgPool2d(2),
            ConvBlock(layer, 2 * width, 4 * width),
            ConvBlock(layer, 4 * width, 4 * width),
        )
        self.last = nn.Linear(4 * width, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.features(x).mean((2, 3)))


def _percent(are_wrong: Tensor) -> float:
    return 100 * float(are_wrong.float().mean())


def _stratified_split(labels: Tensor, judged: int) -> tuple[Tensor, Tensor, Tensor]:
    """Indices to train, validate and test on. Each part has the classes in equal shares, however the file is sorted."""
    place_in_class = F.one_hot(labels).cumsum(0).gather(1, labels[:, None])[:, 0]
    order, count = place_in_class.argsort(stable=True), min(_LEARNED, len(labels) // 5)
    return order[:count], order[count : 2 * count][:judged], order[2 * count :][:judged]


def _turned(images: Tensor, generator: torch.Generator | None = None) -> Tensor:
    angle = 2 * math.pi * torch.rand(len(images), generator=generator)
    matrix = torch.stack([angle.cos(), -angle.sin(), 0 * angle, angle.sin(), angle.cos(), 0 * angle], 1)
    grid = F.affine_grid(matrix.view(-1, 2, 3), list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, "bicubic", align_corners=False).clamp(0, 1)
