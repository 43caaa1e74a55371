"""How much a model flickers beside its own input, on clips or on stills that stand in for them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from steadyframe.metrics.equivariance import NEXT_FRAME, Nudge, nudged
from steadyframe.metrics.fidelity import geometric_mean
from steadyframe.metrics.warping import Correspondence, WarpingError

HARDLY_TIMES_SOURCE = 3.0
_INVISIBLE_ERROR = (0.75 / 255) ** 2
_ERROR_OF_FOOTAGE = 1e-4
"""What an estimated flow typically fails to follow, in source and output alike. A made-up motion is known exactly."""


class Unsteadiness(NamedTuple):
    error: float
    times_source: float
    invented_colour_error: float
    """A colorizer's. Its brightness is the source's, and would hide its colours' flicker."""

    @property
    def flickers(self) -> bool:
        visibly_worse = self.error > _INVISIBLE_ERROR and self.times_source >= HARDLY_TIMES_SOURCE
        return visibly_worse or self.invented_colour_error > _INVISIBLE_ERROR


def unsteadiness(shots: Sequence[tuple[WarpingError, WarpingError]], *, made_up: bool, colorizes: bool) -> Unsteadiness:
    """Takes the source's error and the output's, for each clip or each `filmed` still."""
    shared = _ERROR_OF_FOOTAGE if made_up else 0
    return Unsteadiness(
        geometric_mean([output.mean for _, output in shots]),
        geometric_mean([output.times(source, shared) for source, output in shots]),
        geometric_mean([output.of_colour for _, output in shots]) if colorizes else 0,
    )


def filmed(still: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor, Correspondence]:
    """Two frames that a camera might have taken of `still`, and the motion between them.

    Both are softened and both get grain. Otherwise a steady model would answer to one being sharper and cleaner.
    """
    soft = F.avg_pool2d(F.pad(still, (0, 1, 0, 1), mode="replicate"), 2, stride=1)
    earlier, _ = nudged(soft, Nudge(noise_sigma=NEXT_FRAME.noise_sigma), generator)
    return earlier, *nudged(soft, NEXT_FRAME, generator)
