"""Outputs beside the true ones: the paper's smoothness, PSNR and agreement."""

from pathlib import Path

import numpy as np

from steadyframe.errors import SteadyframeError, option
from steadyframe.kinds.comparison import Sums
from steadyframe.kinds.kind import Change, Kind, Layers
from steadyframe.kinds.picture import psnr_db
from steadyframe.media.clip import Clip, ClipFrame, ClipInfo
from steadyframe.media.inputs import open_clip
from steadyframe.metrics.smoothness import FastChange, smoothness
from steadyframe.metrics.tally import Views
from steadyframe.models.geometry import Geometry


class AgainstReference:
    """Without a true clip, the source stands in for it in the smoothness, and the rest is None.

    Labels are names and not amounts, so they have agreement alone.
    """

    def __init__(self, kind: Kind, models: int, source: ClipInfo, truth: Clip | None) -> None:
        self._kind, self._truth = kind, truth
        self._true_change, *self._changes = (FastChange(float(source.rate)) for _ in range(1 + models))
        self._likeness: list[Sums | float] = [0.0] * models
        self._errors, self._frames = np.zeros(models), 0
        self._no_change = Change(0, 0, np.zeros(0))

    def add(self, views: Views, true_frame: ClipFrame | None, *, new_shot: bool) -> None:
        kind, true = self._kind, views.source
        if true_frame and self._truth:
            layers = Layers(true_frame.pixels, true_frame.alpha, true_frame.labels)
            true = kind.judged(kind.true_output(layers, self._truth.info.bits))
            self._frames += 1
            self._no_change = Change(0, 0, kind.parts_of(np.zeros_like(true[:1, :1])))
            for index, output in enumerate(views.outputs):
                self._errors[index] += np.square(output - true).mean()
                self._likeness[index] += kind.likeness(true, output)
        for change, frame in zip([self._true_change, *self._changes], [true, *views.outputs], strict=True):
            change.add(frame, new_shot=new_shot)

    def smoothness(self, model: int) -> float | None:
        return None if self._kind.palette else smoothness(self._true_change, self._changes[model])

    def psnr_db(self, model: int) -> float | None:
        return psnr_db(self._errors[model] / self._frames) if self._frames and not self._kind.palette else None

    def agreement(self, model: int) -> float | None:
        if not self._frames:
            return None
        return self._kind.compare(np.asarray(self._likeness[model]), self._no_change, self._no_change).agreement


def open_reference(path: Path, clips: list[Clip], geometry: Geometry) -> Clip:
    if len(clips) != 1:
        raise SteadyframeError(f"{option('reference')} goes with exactly one clip, but {len(clips)} were given.")
    truth, source = open_clip(path), clips[0].info
    expected = f"{source.frames} frames of {geometry.scaled(source.width)}x{geometry.scaled(source.height)}"
    found = f"{truth.info.frames} frames of {truth.info.width}x{truth.info.height}"
    if expected != found:
        raise SteadyframeError(
            f"The reference {path} has {found}, but the output has {expected}. Give one that matches."
        )
    return truth
