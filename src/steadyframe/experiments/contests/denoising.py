"""Taking noise out of grey photographs, which needs each pixel's own value as well as its surroundings."""

import functools
import statistics
from pathlib import Path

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
    turned_by_quarters,
)
from steadyframe.experiments.contests.early_stopping import Validation
from steadyframe.experiments.datasets import (
    PHOTO_SUFFIXES,
    TEST_PHOTO,
    TRAINING_PHOTOS,
    random_crop,
    read_image,
    split_images,
)
from steadyframe.experiments.evaluation import flicker_of
from steadyframe.image.tensors import to_batch
from steadyframe.kinds.picture import psnr_db
from steadyframe.media.inputs import spread

_NOISE_SIGMA = 25 / 255
_SIDE_PX = 256
_CROP_PX = 48
_SCALES = {
    "smoke": ContestScale(steps=2, seeds=1, widths=(2,), batch=1, judged_images=1),
    "small": ContestScale(steps=12_000, seeds=3, widths=(16, 32), batch=2, judged_images=4),
    "paper": ContestScale(
        steps=50_000, seeds=10, rates=(0.001, 0.003, 0.01), widths=(32, 64, 96), batch=16, judged_images=100
    ),
}


class Denoising(Contest):
    title = "Denoising"
    method = (
        "The noise is Gaussian, with a deviation of 25/255, and is new in every frame. The figure is PSNR in dB. "
        "Training crops are mirrored and turned by quarters."
    )
    figure = "psnr_db"

    def __init__(self, scale: str, data: Path | None) -> None:
        self.scale, seen, test = _SCALES[scale], list(TRAINING_PHOTOS), [TEST_PHOTO]
        if data:
            seen, test = split_images(data, PHOTO_SUFFIXES)
            if len(seen) < 2:
                raise SteadyframeError(f"{data} has too few photographs. It needs two to learn from and one to test.")
        self._validation, self._test = spread(seen[::10], 2), spread(test, self.scale.judged_images)
        self._training = [path for path in seen if path not in self._validation]
        self.files = [*seen, *self._test]
        self.material = (
            f"From {data or 'the sample photographs'}: {len(self._training)} photographs to train on, "
            f"{len(self._validation)} to validate on, and {len(self._test)} to test on."
        )

    def network(self, layer: LayerFactory, width: int) -> nn.Module:
        network = FullyConvolutional(layer, width, depth=4)
        for parameter in network.last.parameters():
            nn.init.zeros_(parameter)
        return network

    def loss(self, model: nn.Module, device: torch.device, examples: int | None) -> Tensor:
        chosen = torch.randint(len(self._training), (self.scale.batch,))
        crops = torch.stack([random_crop(_grey(self._training[n])[0], _CROP_PX) for n in chosen])
        clean = turned_by_quarters(crops)
        return F.mse_loss(_denoised(model, _noisy(clean).to(device)), clean.to(device))

    def validate(self, model: nn.Module, device: torch.device) -> Validation:
        error = _error(model, device, self._validation)
        return Validation(error / _NOISE_SIGMA**2, psnr_db(error))

    def evaluate(self, model: nn.Module, device: torch.device) -> ContestScores:
        noise = torch.Generator().manual_seed(0)

        def restored(clean: Tensor) -> Tensor:
            return _denoised(model, _noisy(clean, noise).to(device)).cpu()

        shown = _grey(self._test[0])[..., 64:192, 64:192]
        figures = {"psnr_db": psnr_db(_error(model, device, self._test)), "flicker": flicker_of(restored, [shown])}
        panels = [shown, _noisy(shown, noise), restored(shown)]
        return ContestScores(figures, {"clean, noisy, restored": [panel[0].expand(3, -1, -1) for panel in panels]})


def _error(model: nn.Module, device: torch.device, paths: list[Path]) -> float:
    """The mean square, under the same noise each time."""
    noise = torch.Generator().manual_seed(0)
    pairs = ((_denoised(model, _noisy(clean, noise).to(device)).cpu(), clean) for clean in map(_grey, paths))
    return statistics.fmean(float(F.mse_loss(*pair)) for pair in pairs)


def _noisy(clean: Tensor, generator: torch.Generator | None = None) -> Tensor:
    return clean + _NOISE_SIGMA * torch.randn(clean.shape, generator=generator)


def _denoised(model: nn.Module, noisy: Tensor) -> Tensor:
    return noisy - _NOISE_SIGMA * model(noisy - 0.5)


@functools.lru_cache(maxsize=1024)
def _grey(path: Path) -> Tensor:
    return to_batch([read_image(path, _SIDE_PX)]).mean(1, keepdim=True)
