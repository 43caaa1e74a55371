"""The first paper's colorization: from L to a and b."""

import functools
import itertools
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from steadyframe.experiments import regularized, samples
from steadyframe.experiments.experiment import Task, picture_grid
from steadyframe.experiments.page import Conclusions
from steadyframe.experiments.parts import random_crop
from steadyframe.image.affine import drift
from steadyframe.image.pixels import Pixels
from steadyframe.image.tensors import from_batch, to_batch
from steadyframe.kinds.picture import psnr_db
from steadyframe.losses.single_frame_loss import SingleFrameLoss
from steadyframe.media.images.stills import LINEAR_SUFFIXES, STILL_SUFFIXES, find_files, read_still
from steadyframe.media.inputs import find_material, spread
from steadyframe.studies.protocol import loss_options
from steadyframe.studies.summary import Row
from steadyframe.studies.trial import Arm, Findings

_LAB_UNIT = 100
_CROPS_TO_A_SIDE = 2


class Colorization:
    def __init__(self, scale: str, data: Path | None) -> None:
        self.size = regularized.SIZES[scale]
        self._training, self._test = list(samples.PHOTOS), [samples.FILMED]
        self._source = "steadyframe's sample photographs"
        if data:
            images_in = functools.partial(find_files, suffixes=STILL_SUFFIXES - LINEAR_SUFFIXES)
            (self._training, self._test), self._source = regularized.split(data, images_in), str(data)
        self._counts = [len(found) for found in find_material(self._test)]
        self.files = [*self._training, *self._test]

    def arms(self) -> list[Arm]:
        return self.size.arms()

    def task(self, arm: Arm, seed: int, device: torch.device) -> Task:
        size, regularize = self.size, SingleFrameLoss(**loss_options(arm))
        model = regularized.EncoderDecoder(1, 2, size.width).to(device)
        side_px = _CROPS_TO_A_SIDE * size.crop_px

        def loss() -> Tensor:
            chosen = (self._training[index] for index in torch.randint(len(self._training), (size.batch,)))
            lab = torch.stack([random_crop(_photo(path, side_px), size.crop_px) for path in chosen])
            x, y = lab.to(device).split([1, 2], 1)
            return regularize(model, x, y).total if regularize.alpha else F.mse_loss(model(x), y)

        def judge() -> Findings:
            clips = _test_clips(tuple(self._test), side_px, size.test_frames, size.test_clips)
            colours = [model(clip[:, :1].to(device)).cpu() for clip in clips]
            flicker = regularized.flicker_of(model, (clip[:1, :1].to(device) for clip in clips))
            return _findings(clips, colours, flicker, regularized.caption(arm, seed))

        optimizer = torch.optim.Adam(model.parameters(), size.rate)
        return Task(model=model, optimizer=optimizer, loss=loss, judge=judge)

    def conclude(self, rows: list[Row]) -> Conclusions:
        clips, stills = self._counts
        test = f"{clips} clips" if clips else f"a camera drifting over {stills} other photographs"
        return regularized.conclude(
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
        "smoothness": regularized.smoothness_of(zip(true_colours, colours, strict=True)),
        "flicker": flicker,
        "psnr_db": psnr_db(float(F.mse_loss(_joined(output), _joined(truth)))),
        "contrast": float(_joined(colours).norm() / _joined(true_colours).norm().clamp_min(1e-9)),
        "baseline_psnr_db": psnr_db(float(F.mse_loss(_joined(grey), _joined(truth)))),
    }
    rows = {"truth": [clip[0] for clip in truth[:6]], "output": [clip[0] for clip in output[:6]]}
    return Findings(figures, {caption: picture_grid(rows)} if caption else {})


@functools.lru_cache(maxsize=1024)
def _photo(path: Path, side_px: int) -> Tensor:
    return _as_lab([samples.at_short_side(read_still(path).frame.pixels, side_px)])[0]


@functools.lru_cache(maxsize=1)
def _test_clips(sources: tuple[Path, ...], side_px: int, frames: int, most: int) -> list[Tensor]:
    clips, photos = find_material(sources)
    if not clips:
        return [torch.cat(list(drift(_photo(one.path, side_px)[None], frames))) for one in spread(photos, most)]
    return [
        _as_lab([samples.at_short_side(frame.pixels, side_px) for frame in itertools.islice(clip.frames(), frames)])
        for clip in spread(clips, most)
    ]


def _as_lab(pictures: list[Pixels]) -> Tensor:
    return to_batch([np.asarray(cv2.cvtColor(picture, cv2.COLOR_RGB2Lab)) for picture in pictures]) / _LAB_UNIT


def _as_rgb(lab: Tensor) -> Tensor:
    return to_batch([np.asarray(cv2.cvtColor(picture, cv2.COLOR_Lab2RGB)) for picture in from_batch(lab * _LAB_UNIT)])


def _joined(clips: list[Tensor]) -> Tensor:
    return torch.cat([clip.flatten() for clip in clips])
