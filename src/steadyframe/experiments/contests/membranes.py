"""Cell membranes in electron micrographs, which lie at every angle, at one magnification and at several."""

import functools
import statistics
from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from steadyframe.errors import SteadyframeError
from steadyframe.experiments.contests.contest import (
    Contest,
    ContestScale,
    ContestScores,
    FullyConvolutional,
    LayerFactory,
    dynamic,
    turned_by_quarters,
)
from steadyframe.experiments.contests.early_stopping import Validation
from steadyframe.experiments.datasets import find_archive, random_crop, read_archive
from steadyframe.experiments.evaluation import flicker_of
from steadyframe.steerable import Pose

_CROP_PX = 48
_REDUCTION = 2  # so that a few layers see across a membrane
_LEAST_SIDE_PX = 192

_LEAST_ZOOM, _MOST_ZOOM = 0.6, 1.6
_AUGMENTED_ZOOMS = (_LEAST_ZOOM, 0.8, 1.0, 1.25, _MOST_ZOOM)
_zooming = functools.partial(dynamic, aperture=(_LEAST_ZOOM, _MOST_ZOOM))


class Membranes(Contest):
    title = "Membranes"
    method = (
        "Slices are halved in size. The figure is the average precision over pixels, in percent. Training crops are "
        "mirrored and turned by quarters."
    )
    figure = "average_precision"
    scales: ClassVar = {
        "smoke": ContestScale(steps=2, seeds=1, widths=(2,), batch=1, judged_images=1),
        "small": ContestScale(steps=12_000, seeds=3, widths=(16, 32), batch=2, judged_images=4),
        "paper": ContestScale(
            steps=50_000, seeds=10, rates=(0.001, 0.003, 0.01), widths=(32, 64, 96), batch=16, judged_images=100
        ),
    }
    validated_zooms: ClassVar[tuple[float, ...]] = (1,)

    def __init__(self, scale: str, data: Path | None) -> None:
        layout = "`images` and `membrane`, both (N, H, W)"
        self.scale, self.files = self.scales[scale], [find_archive(data, "membrane", layout)]
        images, membrane = read_archive(self.files[0], "membrane")
        if images[:, 0].shape != membrane.shape or len(images) < 3 or min(images.shape[2:]) < _LEAST_SIDE_PX:
            raise SteadyframeError(
                f"{self.files[0]} must hold {layout}, for three slices or more of at least {_LEAST_SIDE_PX} px a side."
            )
        if membrane.min() < 0 or membrane.max() > 1 or not membrane.flatten(1).any(1).all():
            raise SteadyframeError(
                f"In {self.files[0]}, `membrane` must be 1 on membranes and 0 elsewhere, with some in every slice."
            )
        # Neighbouring slices are alike, so each part is one run of them.
        seen = 2 * len(images) // 3
        learned = seen - max(1, seen // 10)
        self.training, self.validation = slice(learned), slice(learned, seen)
        self.test = slice(seen, seen + self.scale.judged_images)
        self.material = (
            f"From {self.files[0].name}: {learned} slices to train on, the next {seen - learned} to validate on, and "
            f"the next {len(images[self.test])} to test on."
        )

    def network(self, layer: LayerFactory, width: int) -> nn.Module:
        return FullyConvolutional(layer, width, depth=4)

    def loss(self, model: nn.Module, device: torch.device, examples: int | None) -> Tensor:
        crops = torch.stack([self.crop() for _ in range(self.scale.batch)])
        image, membrane = turned_by_quarters(crops).to(device).chunk(2, 1)
        return F.binary_cross_entropy_with_logits(model(image - 0.5), membrane)

    def validate(self, model: nn.Module, device: torch.device) -> Validation:
        pairs = [
            (self.predicted(model, device, self.validation, zoom), self.slices(zoom)[self.validation, 1:])
            for zoom in self.validated_zooms
        ]
        return Validation(
            statistics.fmean(float(F.binary_cross_entropy(*pair)) for pair in pairs),
            statistics.fmean(average_precision(found, truth >= 0.5) for found, truth in pairs),
        )

    def evaluate(self, model: nn.Module, device: torch.device) -> ContestScores:
        found, test = self.predicted(model, device, self.test), self.slices()[self.test]
        figures = {
            self.figure: average_precision(found, test[:, 1:] >= 0.5),
            "flicker": self.flicker(model, device),
        }
        return ContestScores(figures, {"slice, truth, found": [*test[0, :, None, :96, :96], found[0, :, :96, :96]]})

    def slices(self, zoom: float = 1) -> Tensor:
        """(N, 2, H, W): each image, and the share of each pixel that is membrane."""
        return _resized(*read_archive(self.files[0], "membrane"), zoom / _REDUCTION)

    def crop(self, zoom: float = 1) -> Tensor:
        slices = self.slices(zoom)[self.training]
        return random_crop(slices[torch.randint(len(slices), ())], _CROP_PX)

    def predicted(self, model: nn.Module, device: torch.device, part: slice, zoom: float = 1) -> Tensor:
        images = self.slices(zoom)[part, :1].split(1)
        return torch.cat([model(image.to(device) - 0.5, Pose(aperture=zoom)).sigmoid().cpu() for image in images])

    def flicker(self, model: nn.Module, device: torch.device) -> float:
        stills = self.slices()[self.test][:2, None, :1, :96, :96].to(device)
        return flicker_of(lambda image: model(image - 0.5, Pose()).sigmoid(), stills)


class Zoom(Membranes):
    """Learned at one magnification and tested at others: a task for the aperture."""

    title = "Membranes at other magnifications"
    method = (
        f"Slices are halved in size, and tested at {_LEAST_ZOOM} and {_MOST_ZOOM} times that. The figure is the mean "
        "of the two average precisions, in percent. Training slices are zoomed over the same range. The "
        "known aperture is told each slice's zoom, and the learned one has to find it."
    )
    challengers: ClassVar = {
        "learned aperture": _zooming,
        "known aperture": functools.partial(_zooming, pose="supplied"),
    }
    scales: ClassVar = {
        **Membranes.scales,
        "small": ContestScale(steps=12_000, seeds=3, widths=(8, 16, 32), batch=2, judged_images=2),
    }
    validated_zooms = (_LEAST_ZOOM, _MOST_ZOOM)

    def network(self, layer: LayerFactory, width: int) -> nn.Module:
        return FullyConvolutional(layer, width, depth=3, kernel_px=7)

    def loss(self, model: nn.Module, device: torch.device, examples: int | None) -> Tensor:
        zooms = [_AUGMENTED_ZOOMS[n] for n in torch.randint(len(_AUGMENTED_ZOOMS), (self.scale.batch,))]
        image, membrane = torch.stack([self.crop(zoom) for zoom in zooms]).to(device).chunk(2, 1)
        pose = Pose(aperture=image.new_tensor(zooms).view(-1, 1, 1, 1))
        return F.binary_cross_entropy_with_logits(model(image - 0.5, pose), membrane)

    def evaluate(self, model: nn.Module, device: torch.device) -> ContestScores:
        found = {zoom: self.predicted(model, device, self.test, zoom) for zoom in (_LEAST_ZOOM, 1, _MOST_ZOOM)}
        precision = {zoom: average_precision(found[zoom], self.slices(zoom)[self.test, 1:] >= 0.5) for zoom in found}
        figures = {
            self.figure: (precision[_LEAST_ZOOM] + precision[_MOST_ZOOM]) / 2,
            "without_zoom": precision[1],
            "flicker": self.flicker(model, device),
        }
        return ContestScores(
            figures, {f"{_LEAST_ZOOM}, 1 and {_MOST_ZOOM} times": [maps[0] for maps in found.values()]}
        )


def average_precision(scores: Tensor, truth: Tensor) -> float:
    """In percent: the precision at each true pixel's score, averaged. Pixels that tie count together.

    >>> average_precision(torch.tensor([0.9, 0.8, 0.7, 0.1]), torch.tensor([True, False, False, True]))
    75.0
    """
    of_all, of_true = (-scores).flatten().sort().values, (-scores[truth]).sort().values
    hits, guesses = (torch.searchsorted(ranked, of_true, right=True) for ranked in (of_true, of_all))
    return 100 * float((hits / guesses).mean())


@functools.lru_cache(maxsize=8)
def _resized(images: Tensor, membrane: Tensor, factor: float) -> Tensor:
    pairs = torch.cat([images, membrane[:, None]], 1)
    return F.interpolate(pairs, scale_factor=factor, mode="bilinear", antialias=True).clamp(0, 1)
