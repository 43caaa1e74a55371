"""The second paper's figure 4: edge detection on random blobs."""

import functools
import itertools
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from steadyframe.baselines import DynamicFilterConv2d
from steadyframe.errors import require
from steadyframe.experiments.claims import Conclusions, is_below, lookup
from steadyframe.experiments.evaluation import angle_as_hue, picture_grid
from steadyframe.experiments.experiment import Experiment, Scale, TrainingTask, best_tuned, how_tuned
from steadyframe.image.tensors import blur
from steadyframe.image.warp import rest_positions
from steadyframe.steerable import DynamicSteerableConv2d, Frame
from steadyframe.studies.plot import bars
from steadyframe.studies.summary import Row
from steadyframe.studies.trial import Arm, Findings

_SIDE_PX = 64
_MARGIN_PX = 3
_WIDTH = 16
_FILTERS = 2
_MODELS = ("autoencoder", "DFN", "Frame-DFN", "DSFN")
_SOBEL_SIGMA = 0.8493  # at which the 3x3 frame is Sobel's filter
_WEAK, _STRONG = 0.1, 0.2  # Canny's thresholds


def blobs(count: int, side_px: int, seed: int, *, binary: bool) -> Tensor:
    """Random shapes (count, 1, side, side), with hard or smooth borders."""
    field = blur(torch.randn(count, 1, side_px, side_px, generator=torch.Generator().manual_seed(seed)), 4)
    return (field > 0).float() if binary else torch.sigmoid(6 * field / field.std())


def sobel(images: Tensor) -> Tensor:
    """The gradient's length, as scikit-image's `sobel` gives it."""
    return (_gradient(images) / 4).square().mean(1, keepdim=True).sqrt()


def canny(images: Tensor) -> Tensor:
    """As scikit-image's `canny`: 1 on the gradient's maxima that are strong, or weak and joined to a strong one."""
    gradient, (height, width) = _gradient(blur(images, 1)), images.shape[2:]
    length = torch.hypot(*gradient.split(1, 1))
    across = (gradient / gradient.abs().amax(1, keepdim=True).clamp_min(1e-9)).permute(0, 2, 3, 1)
    here, step = rest_positions((height, width)), across * torch.tensor([2 / width, 2 / height])
    ahead, behind = (F.grid_sample(length, here + side * step, align_corners=False) for side in (1, -1))
    crests = ((length >= ahead.maximum(behind)) & (length >= _WEAK)).float()
    edges = crests * (length >= _STRONG)
    while not edges.equal(grown := crests * F.max_pool2d(edges, 3, 1, 1)):
        edges = grown
    return edges


def _gradient(images: Tensor) -> Tensor:
    along_x = torch.outer(torch.tensor([1.0, 2, 1]), torch.tensor([-1.0, 0, 1]))
    return F.conv2d(F.pad(images, (1,) * 4, mode="replicate"), torch.stack([along_x, along_x.T])[:, None])


@dataclass(frozen=True)
class EdgeSetUp:
    kernel_px: int
    sigma: float
    label: Callable[[Tensor], Tensor] = sobel
    binary: bool = False


_SET_UPS = {
    "Sobel frame 3x3": EdgeSetUp(3, _SOBEL_SIGMA),
    "other frame 3x3": EdgeSetUp(3, 0.6),
    "frame 5x5": EdgeSetUp(5, 0.8),
    "binary blobs 5x5": EdgeSetUp(5, 0.8, binary=True),
    "Canny labels 5x5": EdgeSetUp(5, 0.8, canny),
}


@dataclass(frozen=True, kw_only=True)
class EdgesScale(Scale):
    rates: tuple[float, ...]
    images: int


_SCALES = {
    "smoke": EdgesScale(steps=3, seeds=1, rates=(0.01,), images=4, batch=1),
    "small": EdgesScale(steps=600, seeds=5, rates=(0.01, 0.03, 0.1, 0.3), images=200, batch=1),
    "paper": EdgesScale(steps=20_000, seeds=10, rates=(0.001, 0.003, 0.01, 0.03, 0.1, 0.3), images=5000, batch=16),
}


class Edges(Experiment):
    scale: EdgesScale
    tuned_by: str = "validation_rmse"

    def __init__(self, scale: str, data: Path | None) -> None:
        require(data is None, "data", str(data), "left out for edges, which generates its images as the paper did")
        self.scale = _SCALES[scale]

    def arms(self) -> list[Arm]:
        choices = itertools.product(_SET_UPS, _MODELS, self.scale.rates)
        return [{"set-up": set_up, "model": model, "rate": rate} for set_up, model, rate in choices]

    def task(self, arm: Arm, seed: int, device: torch.device) -> TrainingTask:
        scale, set_up = self.scale, _SET_UPS[str(arm["set-up"])]
        training, validation, test = (
            _labelled(set_up, count, part).to(device) for part, count in enumerate([scale.images, 16, 32])
        )
        model = _model(str(arm["model"]), set_up).to(device)

        def mean_square_error(pairs: Tensor) -> Tensor:
            return _inner(model(pairs[:, :1]) - pairs[:, 1:]).square().mean()

        def evaluate() -> Findings:
            errors = {"rmse": test, self.tuned_by: validation}
            figures = {name: 255 * float(mean_square_error(pairs).sqrt()) for name, pairs in errors.items()}
            is_shown = seed == 0 and arm["rate"] == statistics.median_high(scale.rates)
            if not (is_shown and isinstance(model, DynamicSteerableConv2d)):
                return Findings(figures)
            return Findings(figures, {f"DSFN, {arm['set-up']}": _picture(model, test[:1])})

        return TrainingTask(
            model=model,
            optimizer=torch.optim.Adam(model.parameters(), float(arm["rate"])),
            loss=lambda: mean_square_error(training[torch.randint(scale.images, (scale.batch,))]),
            evaluate=evaluate,
        )

    def conclude(self, rows: list[Row]) -> Conclusions:
        best, first = best_tuned(rows, self.tuned_by), next(iter(_SET_UPS))

        def rmse(set_up: str, *models: str) -> list[Row]:
            return [row for row in best if row.arm["set-up"] == set_up and row.arm["model"] in models]

        at_first = lookup(rmse(first, *_MODELS), "rmse")
        claims = [
            is_below(f"{first}: the {better} beats the {worse}", paper, at_first(model=better), at_first(model=worse))
            for better, worse, paper in [
                ("DFN", "autoencoder", "5.669 against 18.034"),
                ("Frame-DFN", "DFN", "substantially"),
            ]
        ]
        for set_up in _SET_UPS:
            rivals = sorted(rmse(set_up, *_MODELS[:-1]), key=lambda row: row.figures[self.tuned_by].mean)
            ours, rival = (lookup(ones, "rmse")() for ones in (rmse(set_up, "DSFN"), rivals))
            claims.append(is_below(f"{set_up}: the DSFN beats the best baseline", "0.778 against 5.669", ours, rival))
        return Conclusions(
            title="Edge detection",
            material=f"Generated blobs of {_SIDE_PX}x{_SIDE_PX}, labelled by the Sobel or Canny filter.",
            method=f"Errors are RMS, on a scale of 255. Every model starts at zero. "
            f"{how_tuned(best, self.scale.rates)} That data chooses the best baseline too. In the first set-up the "
            "frame is the filter that made the labels, which flatters the DSFN.",
            claims=claims,
            plot=bars(best, "rmse", logarithmic=True),
        )


def _model(name: str, set_up: EdgeSetUp) -> nn.Module:
    """Each has two input filters, or the first-order frame, and then three 1x1 layers. Each starts out giving zero."""
    size = set_up.kernel_px
    if name == "DSFN":
        layer = DynamicSteerableConv2d(1, 1, size, order=1, sigma=set_up.sigma, group="rotation-scale")
        _zero(layer)
        return layer
    if name == "autoencoder":
        hidden = [nn.Conv2d(_FILTERS, _WIDTH, 1), nn.SiLU(), nn.Conv2d(_WIDTH, _WIDTH, 1), nn.SiLU()]
        network = nn.Sequential(nn.Conv2d(1, _FILTERS, size, padding="same"), *hidden, nn.Conv2d(_WIDTH, 1, 1))
        _zero(network[-1])
        return network
    atoms = Frame.named("gauss-hermite", size, order=1, sigma=set_up.sigma).atoms
    dynamic = DynamicFilterConv2d(1, 1, size, input_filters=atoms if name == "Frame-DFN" else _FILTERS)
    _zero(dynamic.taps)
    nn.init.ones_(dynamic.mixing.weight)  # a single number: drawn near zero, it would block the filters' gradient
    return dynamic


def _zero(layer: nn.Module) -> None:
    for parameter in layer.parameters(recurse=False):
        nn.init.zeros_(parameter)


@functools.lru_cache(maxsize=3 * len(_SET_UPS))
def _labelled(set_up: EdgeSetUp, count: int, seed: int) -> Tensor:
    """(N, 2, H, W): each image and its label."""
    images = blobs(count, _SIDE_PX, seed, binary=set_up.binary)
    return torch.cat([images, set_up.label(images)], 1)


def _inner(image: Tensor) -> Tensor:
    """Without the border, where the labels and the models pad differently."""
    return image[..., _MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX]


def _picture(layer: DynamicSteerableConv2d, pair: Tensor) -> str:
    image, label = pair.chunk(2, 1)
    angle = torch.as_tensor(layer.estimate_pose(image).angle_rad)
    panels = [image[0], label[0], layer(image)[0], angle_as_hue(angle[0, 0], label[0, 0])]
    return picture_grid({"": [_inner(panel) for panel in panels]}, ["input", "label", "prediction", "pose, as hue"])
