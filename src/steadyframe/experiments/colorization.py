"""The first paper's colorization: from L to a and b."""

import functools
import itertools
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from steadyframe.experiments import regularization
from steadyframe.experiments.claims import Conclusions
from steadyframe.experiments.datasets import (
    PHOTO_SUFFIXES,
    TEST_PHOTO,
    TRAINING_PHOTOS,
    at_short_side,
    random_crop,
    read_image,
    split_folder,
)
from steadyframe.experiments.evaluation import flicker_of, picture_grid, smoothness_of
from steadyframe.experiments.experiment import Experiment, TrainingTask
from steadyframe.image.affine import drift
from steadyframe.image.pixels import Pixels
from steadyframe.image.tensors import from_batch, to_batch
from steadyframe.kinds.picture import psnr_db
from steadyframe.losses.single_frame_loss import SingleFrameLoss
from steadyframe.media.inputs import find_material, spread
from steadyframe.studies.protocol import loss_options
from steadyframe.studies.summary import Row
from steadyframe.studies.trial import Arm, Findings

_LAB_UNIT = 100  # L runs to 100, and the network sees it in 0..1
_CROPS_TO_A_SIDE = 2  # photographs are resized to this many crops across


class Colorization(Experiment):
    scale: regularization.RegularizationScale

    def __init__(self, scale: str, data: Path | None) -> None:
        self.scale = regularization.SCALES[scale]
        self._training, self._test = list(TRAINING_PHOTOS), [TEST_PHOTO]
        self._source = "steadyframe's sample photographs"
        if data:
            (self._training, self._test), self._source = split_folder(data, PHOTO_SUFFIXES), str(data)
        self._counts = [len(found) for found in find_material(self._test)]
        self.files = [*self._training, *self._test]

    def arms(self) -> list[Arm]:
        return self.scale.arms()

    def task(self, arm: Arm, seed: int, device: torch.device) -> TrainingTask:
        scale, regularize = self.scale, SingleFrameLoss(**loss_options(arm))
        model = regularization.EncoderDecoder(1, 2, scale.width).to(device)
        side_px = _CROPS_TO_A_SIDE * scale.crop_px

        def loss() -> Tensor:
            chosen = (self._training[index] for index in torch.randint(len(self._training), (scale.batch,)))
            lab = torch.stack([random_crop(_photo(path, side_px), scale.crop_px) for path in chosen])
            x, y = lab.to(device).split([1, 2], 1)
            return regularize(model, x, y).total if regularize.alpha else F.mse_loss(model(x), y)

        def evaluate() -> Findings:
            clips = _test_clips(tuple(self._test), side_px, scale.test_frames, scale.test_clips)
            colours = [model(clip[:, :1].to(device)).cpu() for clip in clips]
            flicker = flicker_of(model, (clip[:1, :1].to(device) for clip in clips))
            return _findings(clips, colours, flicker, regularization.caption(arm, seed))

        optimizer = torch.optim.Adam(model.parameters(), scale.rate)
        return TrainingTask(model=model, optimizer=optimizer, loss=loss, evaluate=evaluate)

    def conclude(self, rows: list[Row]) -> Conclusions:
        clips, stills = self._counts
        test = f"{clips} clips" if clips else f"a camera drifting over {stills} other photographs"
        return regularization.conclude(
            rows,
            title="Colorization",
            material=f"From {self._source}: {len(self._training)} photographs to train on, and {test} to test on.",
            method="Smoothness and contrast are those of the a and b channels, and PSNR is in RGB.",
            baseline="a grey picture",
        )


def _findings(clips: list[Tensor], colours: list[Tensor], flicker: float, caption: str | None) -> Findings:
    def coloured(by: list[Tensor]) -> list[Tensor]:
        return [_as_rgb(torch.cat([clip[:, :1], colour], 1)) for clip, colour in zip(clips, by, strict=True)]

    true_colours = [clip[:, 1:] for clip in clips]
    truth, output, grey = coloured(true_colours), coloured(colours), coloured([0 * colour for colour in colours])
    figures = {
        "smoothness": smoothness_of(zip(true_colours, colours, strict=True)),
        "flicker": flicker,
        "psnr_db": psnr_db(float(F.mse_loss(_joined(output), _joined(truth)))),
        "contrast": float(_joined(colours).norm() / _joined(true_colours).norm().clamp_min(1e-9)),
        "baseline_psnr_db": psnr_db(float(F.mse_loss(_joined(grey), _joined(truth)))),
    }
    rows = {"truth": [clip[0] for clip in truth[:6]], "output": [clip[0] for clip in output[:6]]}
    return Findings(figures, {caption: picture_grid(rows)} if caption else {})


@functools.lru_cache(maxsize=1024)
def _photo(path: Path, side_px: int) -> Tensor:
    return _as_lab([read_image(path, side_px)])[0]


@functools.lru_cache(maxsize=1)
def _test_clips(sources: tuple[Path, ...], side_px: int, frames: int, most: int) -> list[Tensor]:
    clips, photos = find_material(sources)
    if not clips:
        return [torch.cat(list(drift(_photo(one.path, side_px)[None], frames))) for one in spread(photos, most)]
    return [
        _as_lab([at_short_side(frame.pixels, side_px) for frame in itertools.islice(clip.frames(), frames)])
        for clip in spread(clips, most)
    ]


def _as_lab(pictures: list[Pixels]) -> Tensor:
    return to_batch([np.asarray(cv2.cvtColor(picture, cv2.COLOR_RGB2Lab)) for picture in pictures]) / _LAB_UNIT


def _as_rgb(lab: Tensor) -> Tensor:
    return to_batch([np.asarray(cv2.cvtColor(picture, cv2.COLOR_Lab2RGB)) for picture in from_batch(lab * _LAB_UNIT)])


def _joined(clips: list[Tensor]) -> Tensor:
    return torch.cat([clip.flatten() for clip in clips])
