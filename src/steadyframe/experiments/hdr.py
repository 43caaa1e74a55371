"""The first paper's HDR reconstruction: from a clipped picture to the logarithm of its light."""

import functools
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from steadyframe.experiments import regularization
from steadyframe.experiments.claims import Conclusions
from steadyframe.experiments.datasets import random_crop, read_image, split_images
from steadyframe.experiments.evaluation import flicker_of, picture_grid, smoothness_of
from steadyframe.experiments.experiment import Experiment, TrainingTask
from steadyframe.image.affine import drift
from steadyframe.image.tensors import to_batch
from steadyframe.image.warp import rest_positions
from steadyframe.kinds.light import perceived
from steadyframe.kinds.picture import psnr_db
from steadyframe.losses.single_frame_loss import SingleFrameLoss
from steadyframe.media.images.stills import LINEAR_SUFFIXES
from steadyframe.media.inputs import spread
from steadyframe.studies.protocol import loss_options
from steadyframe.studies.summary import Row
from steadyframe.studies.trial import Arm, Findings

_DARKEST, _BRIGHTEST = 1 / 255, 100.0
_SHARE_CLIPPED = (0.05, 0.15)
_HIGHLIGHT = 0.95
_CROPS_TO_A_SIDE = 3  # images are resized to this many crops across
_TEST_SEED = 1_000_000
# These settings were chosen on plain training alone, so that they favour no regularizer.
_SCALES = regularization.SCALES | {
    "small": replace(regularization.SCALES["small"], steps=1200, batch=4, rate=0.01, test_clips=24)
}

_SHAPES = 3


class Hdr(Experiment):
    scale: regularization.RegularizationScale

    def __init__(self, scale: str, data: Path | None) -> None:
        self.scale, self._data = _SCALES[scale], data
        self._training, self._test = split_images(data, LINEAR_SUFFIXES) if data else ([], [])
        self.files = [*self._training, *self._test]

    def arms(self) -> list[Arm]:
        return self.scale.arms()

    def task(self, arm: Arm, seed: int, device: torch.device) -> TrainingTask:
        regularize = SingleFrameLoss(**loss_options(arm))
        model = regularization.EncoderDecoder(3, 3, self.scale.width).to(device)

        def loss() -> Tensor:
            y = _logarithm(self._training_scenes()).to(device)
            x = _clipped(y)
            if not regularize.alpha:
                return (_highlight_mask(x) * (model(x) - y).square()).mean()
            return regularize(model, x, y, degrade=_clipped, weight=_highlight_mask(x)).total

        def evaluate() -> Findings:
            clips = [_logarithm(scene) for scene in self._test_scenes()]
            outputs = [model(_clipped(clip).to(device)).cpu() for clip in clips]
            flicker = flicker_of(model, (_clipped(clip[:1]).to(device) for clip in clips), _highlight_mask)
            return _findings(clips, outputs, flicker, regularization.caption(arm, seed))

        optimizer = torch.optim.Adam(model.parameters(), self.scale.rate)
        return TrainingTask(model=model, optimizer=optimizer, loss=loss, evaluate=evaluate)

    def conclude(self, rows: list[Row]) -> Conclusions:
        real = (
            f"From {self._data}: {len(self._training)} HDR images to train on, and a camera drifting over "
            f"{len(self._test)} others to test on."
        )
        return regularization.conclude(
            rows,
            title="HDR reconstruction",
            material=real if self._data else "Generated bright shapes that pass behind bars.",
            method="PSNR is over the saturated pixels alone. It, smoothness and contrast are those of the light that "
            "clipping lost, in PU21 units.",
            baseline="the clipped picture",
        )

    def _training_scenes(self) -> Tensor:
        scale = self.scale
        if not self._data:
            return bright_shapes(scale.batch, 1, scale.crop_px)[:, 0]
        chosen = (self._training[index] for index in torch.randint(len(self._training), (scale.batch,)))
        crops = (random_crop(_light(path, _CROPS_TO_A_SIDE * scale.crop_px), scale.crop_px) for path in chosen)
        return torch.stack([_exposed(crop, float(torch.empty(()).uniform_(*_SHARE_CLIPPED))) for crop in crops])

    def _test_scenes(self) -> list[Tensor]:
        scale, generator = self.scale, torch.Generator().manual_seed(_TEST_SEED)
        if not self._data:
            return [bright_shapes(1, scale.test_frames, scale.crop_px, generator)[0] for _ in range(scale.test_clips)]
        images = [_light(path, _CROPS_TO_A_SIDE * scale.crop_px) for path in spread(self._test, scale.test_clips)]
        # The camera drifts over logarithms, since interpolating the sun in linear light would ring.
        stills = [_logarithm(_exposed(image, sum(_SHARE_CLIPPED) / 2))[None] for image in images]
        return [torch.cat(list(drift(still, scale.test_frames))).exp() for still in stills]


def _findings(clips: list[Tensor], outputs: list[Tensor], flicker: float, caption: str | None) -> Findings:
    def regained(clip: Tensor, log_light: Tensor) -> Tensor:
        gain = perceived(log_light.exp()) - perceived(clip.exp().clamp_max(1))
        return _highlight_mask(_clipped(clip)) * gain

    truth, found = ([regained(*pair) for pair in zip(clips, ones, strict=True)] for ones in (clips, outputs))
    saturated = [(clip.amax(1, keepdim=True) >= 0).expand_as(clip) for clip in clips]
    true, guess = (torch.cat([one[mask] for one, mask in zip(ones, saturated, strict=True)]) for ones in (truth, found))
    figures = {
        "smoothness": smoothness_of(zip(truth, found, strict=True)),
        "flicker": flicker,
        "psnr_db": psnr_db(float((guess - true).square().mean())),
        "contrast": float(guess.norm() / true.norm()),
        "baseline_psnr_db": psnr_db(float(true.square().mean())),
    }
    bases = [perceived(clip[0].exp().clamp_max(1)) for clip in clips[:6]]
    rows = {
        label: [(base + scale * one[0]) / 2 for base, one in zip(bases, ones, strict=False)]
        for label, ones, scale in [("clipped", truth, 0), ("truth", truth, 1), ("output", found, 1)]
    }
    return Findings(figures, {caption: picture_grid(rows)} if caption else {})


@functools.lru_cache(maxsize=256)
def _light(path: Path, side_px: int) -> Tensor:
    return to_batch([read_image(path, side_px)])[0].clamp_min(0)


def _exposed(light: Tensor, share_clipped: float) -> Tensor:
    return light / light.amax(0).quantile(1 - share_clipped).clamp_min(1e-6)


def _logarithm(light: Tensor) -> Tensor:
    return light.clamp(_DARKEST, _BRIGHTEST).log()


def _clipped(log_light: Tensor) -> Tensor:
    """What a camera would record: clipped at 1, with a gamma of 2.2."""
    return (log_light.clamp_max(0) / 2.2).exp()


def _highlight_mask(picture: Tensor) -> Tensor:
    return ((picture.amax(1, keepdim=True) - _HIGHLIGHT) / (1 - _HIGHLIGHT)).clamp(0, 1)


def bright_shapes(count: int, frames: int, side_px: int, generator: torch.Generator | None = None) -> Tensor:
    """Scenes (N, T, 3, H, W) in linear light, of bright shapes that pass behind bars.

    A shape is brighter the larger it is and toward its middle, so a network can infer the light that clipping lost.
    """

    def uniform(low: float, high: float, channels: int = 1, grid: int = 1) -> Tensor:
        return low + (high - low) * torch.rand(count, 1, channels, grid, grid, generator=generator)

    place, pixel = rest_positions((side_px, side_px)).movedim(-1, -3).contiguous(), 2 / side_px
    scene = F.interpolate(uniform(0.02, 0.4, 3, grid=4)[:, 0], side_px, mode="bilinear")[:, None]
    time = torch.arange(frames)[:, None, None, None] - frames / 2
    for _ in range(_SHAPES):
        centre, radii = uniform(-0.7, 0.7, 2) + time * pixel * uniform(-0.6, 0.6, 2), uniform(0.1, 0.4, 2)
        reach, radius = ((place - centre) / radii).square().sum(2, keepdim=True).sqrt(), radii.mean(2, keepdim=True)
        light = uniform(0.8, 1.2, 3) * (1.2 + 60 * radius * (1 - reach.square()).clamp_min(0))
        scene = scene.lerp(light, ((1 - reach) * radius / pixel + 0.5).clamp(0, 1))
    (x, y), angle, period = place.unbind(-3), uniform(0, torch.pi), uniform(0.3, 0.7)
    across = (x * angle.cos() + y * angle.sin() + uniform(0, 1)) % period - period / 2
    return scene.lerp(uniform(0.02, 0.2, 3), ((period / 8 - across.abs()) / pixel + 0.5).clamp(0, 1))
