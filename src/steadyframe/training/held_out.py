"""Judge the model in training on images that it does not train on."""

import torch
from torch import Tensor

from steadyframe.metrics.equivariance import NEXT_FRAME, nudged
from steadyframe.metrics.fidelity import Comparison, Fidelity
from steadyframe.metrics.unsteadiness import filmed, unsteadiness
from steadyframe.metrics.viewing import Viewer, check_finite, judge_signal
from steadyframe.metrics.warping import WarpingError
from steadyframe.models.model import Model

SIDE_PX = 160


class HeldOut:
    @torch.no_grad()
    def __init__(self, original: Model, images: Tensor, batch: int, *, linear: bool) -> None:
        self.images, self._batch = images, batch
        self._twins, self._motion = nudged(images, NEXT_FRAME, torch.Generator().manual_seed(0))
        outputs = check_finite(self._outputs(original, images))
        self.signal = judge_signal(original, outputs, linear_input=linear)
        self._before = self.signal.perceived(outputs)
        self.error_before = WarpingError()
        twins = self.signal.perceived(self._outputs(original, self._twins))
        self.error_before.add(self._before, twins, self._motion, by_band=True)
        viewer = Viewer(original, self.signal)
        self.colorizes = viewer.colorizes([(image, linear) for image in images.split(1)])
        self.flickers = self._would_flicker_on_footage(viewer, linear)

    @property
    def is_steady(self) -> bool:
        """A colorizer never is: its source has no colour to flicker, so even a little is all its own."""
        return not (self.flickers or self.colorizes)

    @torch.no_grad()
    def judge(self, model: Model) -> Comparison:
        after, twins = (self.signal.perceived(self._outputs(model, images)) for images in (self.images, self._twins))
        error, fidelity = WarpingError(), Fidelity()
        error.add(after, twins, self._motion)
        fidelity.add(self._before, after)
        return fidelity.compare(self.error_before, error)

    def unchanged(self) -> Comparison:
        fidelity = Fidelity()
        fidelity.add(self._before, self._before)
        return fidelity.compare(self.error_before, self.error_before)

    def _would_flicker_on_footage(self, viewer: Viewer, linear: bool) -> bool:
        shots, generator = [], torch.Generator().manual_seed(0)
        for image in self.images.split(1):
            earlier, later, motion = filmed(image, generator)
            source, output = WarpingError(), WarpingError()
            source.add(viewer.source(earlier, linear=linear), viewer.source(later, linear=linear), motion)
            output.add(viewer(earlier, linear=linear), viewer(later, linear=linear), motion)
            shots.append((source, output))
        return unsteadiness(shots, made_up=True, colorizes=self.colorizes).flickers

    def _outputs(self, model: Model, images: Tensor) -> Tensor:
        return torch.cat([model(some) for some in images.split(self._batch)])
