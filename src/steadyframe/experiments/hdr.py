"""The first paper's HDR reconstruction: from a clipped picture to the logarithm of its light."""

import functools
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from steadyframe.experiments import regularized, samples
from steadyframe.experiments.experiment import Task, picture_grid
from steadyframe.experiments.highlights import bright_shapes
from steadyframe.experiments.page import Conclusions
from steadyframe.experiments.parts import random_crop
from steadyframe.image.affine import drift
from steadyframe.image.tensors import to_batch
from steadyframe.kinds.light import perceived
from steadyframe.kinds.picture import psnr_db
from steadyframe.losses.single_frame_loss import SingleFrameLoss
from steadyframe.media.images.stills import LINEAR_SUFFIXES, find_files, read_still
from steadyframe.media.inputs import spread
from steadyframe.studies.protocol import loss_options
from steadyframe.studies.summary import Row
from steadyframe.studies.trial import Arm, Findings

_DARKEST, _BRIGHTEST = 1 / 255, 100.0
_SHARE_CLIPPED = (0.05, 0.15)
_HIGHLIGHT = 0.95
_CROPS_TO_A_SIDE = 3
_TEST_SEED = 1_000_000
# Chosen on plain training alone, for the most that it gains over the clipped picture in the time.
_SIZES = regularized.SIZES | {
    "small": replace(regularized.SIZES["small"], steps=1200, batch=4, rate=0.01, test_clips=24)
}
_images_in = functools.partial(find_files, suffixes=LINEAR_SUFFIXES)


class Hdr:
    def __init__(self, scale: str, data: Path | None) -> None:
        self.size, self._data = _SIZES[scale], data
        self._training, test = regularized.split(data, _images_in) if data else ([], [])
        self._test = [path for one in test for path in (_images_in(one) if one.is_dir() else [one])]
        regularized.require_images(not data or bool(self._test), data)
        self.files = [*self._training, *self._test]

    def arms(self) -> list[Arm]:
        return self.size.arms()

    def task(self, arm: Arm, seed: int, device: torch.device) -> Task:
        regularize = SingleFrameLoss(**loss_options(arm))
        model = regularized.EncoderDecoder(3, 3, self.size.width).to(device)

        def loss() -> Tensor:
            y = _logarithm(self._training_scenes()).to(device)
            x = _photograph(y)
            if not regularize.alpha:
                return (_highlights(x) * (model(x) - y).square()).mean()
            return regularize(model, x, y, degrade=_photograph, weight=_highlights(x)).total

        def judge() -> Findings:
            clips = [_logarithm(scene) for scene in self._test_scenes()]
            outputs = [model(_photograph(clip).to(device)).cpu() for clip in clips]
            flicker = regularized.flicker_of(model, (_photograph(clip[:1]).to(device) for clip in clips), _highlights)
            return _findings(clips, outputs, flicker, regularized.caption(arm, seed))

        optimizer = torch.optim.Adam(model.parameters(), self.size.rate)
        return Task(model=model, optimizer=optimizer, loss=loss, judge=judge)

    def conclude(self, rows: list[Row]) -> Conclusions:
        real = (
            f"From {self._data}: {len(self._training)} HDR images to train on, and a camera drifting over "
            f"{len(self._test)} others to test on."
        )
        return regularized.conclude(
            rows,
            title="HDR reconstruction",
            material=real if self._data else "Generated bright shapes that pass behind bars.",
            method="PSNR is over the saturated pixels alone. It, smoothness and contrast are those of the light that "
            "clipping lost, in PU21 units.",
            baseline="the clipped picture",
        )

    def _training_scenes(self) -> Tensor:
        size = self.size
        if not self._data:
            return bright_shapes(size.batch, 1, size.crop_px)[:, 0]
        chosen = (self._training[index] for index in torch.randint(len(self._training), (size.batch,)))
        crops = (random_crop(_light(path, _CROPS_TO_A_SIDE * size.crop_px), size.crop_px) for path in chosen)
        return torch.stack([_exposed(crop, float(torch.empty(()).uniform_(*_SHARE_CLIPPED))) for crop in crops])

    def _test_scenes(self) -> list[Tensor]:
        size, generator = self.size, torch.Generator().manual_seed(_TEST_SEED)
        if not self._data:
            return [bright_shapes(1, size.test_frames, size.crop_px, generator)[0] for _ in range(size.test_clips)]
        images = [_light(path, _CROPS_TO_A_SIDE * size.crop_px) for path in spread(self._test, size.test_clips)]
        # Filmed as logarithms, since interpolating the sun in linear light would ring.
        stills = [_logarithm(_exposed(image, sum(_SHARE_CLIPPED) / 2))[None] for image in images]
        return [torch.cat(list(drift(still, size.test_frames))).exp() for still in stills]


def _findings(clips: list[Tensor], outputs: list[Tensor], flicker: float, caption: str | None) -> Findings:
    def regained(clip: Tensor, log_light: Tensor) -> Tensor:
        gain = perceived(log_light.exp()) - perceived(clip.exp().clamp_max(1))
        return _highlights(_photograph(clip)) * gain

    truth, found = ([regained(*pair) for pair in zip(clips, ones, strict=True)] for ones in (clips, outputs))
    saturated = [(clip.amax(1, keepdim=True) >= 0).expand_as(clip) for clip in clips]
    true, guess = (torch.cat([one[mask] for one, mask in zip(ones, saturated, strict=True)]) for ones in (truth, found))
    figures = {
        "smoothness": regularized.smoothness_of(zip(truth, found, strict=True)),
        "flicker": flicker,
        "psnr_db": psnr_db(float((guess - true).square().mean())),
        "contrast": float(guess.norm() / true.norm()),
        "baseline_psnr_db": psnr_db(float(true.square().mean())),
    }
    clipped = [perceived(clip[0].exp().clamp_max(1)) for clip in clips[:6]]
    rows = {
        label: [(base + scale * one[0]) / 2 for base, one in zip(clipped, ones, strict=False)]
        for label, ones, scale in [("clipped", truth, 0), ("truth", truth, 1), ("output", found, 1)]
    }
    return Findings(figures, {caption: picture_grid(rows)} if caption else {})


@functools.lru_cache(maxsize=256)
def _light(path: Path, side_px: int) -> Tensor:
    return to_batch([samples.at_short_side(read_still(path).frame.pixels, side_px)])[0].clamp_min(0)


def _exposed(light: Tensor, share_clipped: float) -> Tensor:
    return light / light.amax(0).quantile(1 - share_clipped).clamp_min(1e-6)


def _logarithm(light: Tensor) -> Tensor:
    return light.clamp(_DARKEST, _BRIGHTEST).log()


def _photograph(log_light: Tensor) -> Tensor:
    return (log_light.clamp_max(0) / 2.2).exp()


def _highlights(picture: Tensor) -> Tensor:
    return ((picture.amax(1, keepdim=True) - _HIGHLIGHT) / (1 - _HIGHLIGHT)).clamp(0, 1)
