"""Judge the model in training on images that it does not train on."""

import torch
from torch import Tensor

from steadyframe.metrics import verdict
from steadyframe.metrics.equivariance import Nudge, nudged
from steadyframe.metrics.fidelity import Comparison, Fidelity
from steadyframe.metrics.warping import WarpingError
from steadyframe.models.model import Model
from steadyframe.workflows.viewing import check_finite, judge_signal

SIDE_PX = 160
_NEXT_FRAME = Nudge(shift_px=(1.3, -0.6), rotation_deg=0.3, zoom=0.995, noise_sigma=0.01)


class HeldOut:
    @torch.no_grad()
    def __init__(self, original: Model, images: Tensor, batch: int, *, linear: bool) -> None:
        self.images, self._batch = images, batch
        self._twins, self._motion = nudged(images, _NEXT_FRAME, torch.Generator().manual_seed(0))
        outputs = check_finite(self._outputs(original, images))
        self.signal = judge_signal(original, outputs, linear_input=linear)
        self._before = self.signal.perceived(outputs)
        self.error_before, source = WarpingError(), WarpingError()
        twins = self.signal.perceived(self._outputs(original, self._twins))
        self.error_before.add(self._before, twins, self._motion, by_band=True)
        source.add(original.seen(images), original.seen(self._twins), self._motion)
        invented_colour = self.error_before.of_colour if original.geometry.in_channels == 1 else 0
        self.flickers = verdict.flickers(self.error_before.mean, self.error_before.times(source), invented_colour)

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

    def _outputs(self, model: Model, images: Tensor) -> Tensor:
        return torch.cat([model(some) for some in images.split(self._batch)])
