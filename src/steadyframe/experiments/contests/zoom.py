"""Membranes again, learned at one magnification and tested at others: a task for the aperture."""

import functools
import statistics
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from steadyframe.experiments.contests.contest import VALIDATION, Judgement, Size
from steadyframe.experiments.contests.entrants import Entrant, Layer, PixelNetwork, dynamic
from steadyframe.experiments.contests.membranes import Membranes, average_precision
from steadyframe.steerable import Pose

_LEAST, _MOST = 0.6, 1.6
_AUGMENTED_ZOOMS = (_LEAST, 0.8, 1.0, 1.25, _MOST)
_zooming = functools.partial(dynamic, aperture=(_LEAST, _MOST))


class Zoom(Membranes):
    title = "Membranes at other magnifications"
    method = (
        f"Slices are halved in size, and tested at {_LEAST} and {_MOST} times that. The figure is the mean of the two "
        "average precisions, in percent. Augmentation zooms the training slices over the same range. The known "
        "aperture is told each slice's zoom, and the learned one has to find it."
    )
    challengers: ClassVar = {
        "learned aperture, augmented": Entrant(_zooming, augmented=True),
        "known aperture": Entrant(functools.partial(_zooming, pose="supplied"), augmented=False),
    }
    sizes: ClassVar = {
        **Membranes.sizes,
        "small": Size(steps=200, seconds=10, seeds=5, rates=(0.01, 0.03, 0.1), width=8, batch=2, judged_images=2),
    }

    def network(self, layer: Layer) -> nn.Module:
        return PixelNetwork(layer, self.size.width, depth=3, kernel_px=7)

    def loss(self, model: nn.Module, device: torch.device, *, augmented: bool) -> Tensor:
        choices = _AUGMENTED_ZOOMS if augmented else (1.0,)
        zooms = [choices[n] for n in torch.randint(len(choices), (self.size.batch,))]
        image, membrane = torch.stack([self.crop(zoom) for zoom in zooms]).to(device).chunk(2, 1)
        return F.binary_cross_entropy_with_logits(model(image - 0.5, Pose()), membrane)

    def judge(self, model: nn.Module, device: torch.device) -> Judgement:
        found = {zoom: self.predicted(model, device, self.test, zoom) for zoom in (_LEAST, 1, _MOST)}
        precision = {zoom: average_precision(found[zoom], self.slices(zoom)[self.test, 1:] >= 0.5) for zoom in found}
        figures = {
            self.figure: (precision[_LEAST] + precision[_MOST]) / 2,
            "without_zoom": precision[1],
            "flicker": self.flicker(model, device),
            VALIDATION: statistics.fmean(self.validation_loss(model, device, zoom) for zoom in (_LEAST, _MOST)),
        }
        return Judgement(figures, {f"{_LEAST}, 1 and {_MOST} times": [maps[0] for maps in found.values()]})
