"""How much fine flicker there is, from a sample of the full frame's pixels."""

from typing import NamedTuple

import cv2
import numpy as np

from steadyframe.filter.flicker import Flicker
from steadyframe.filter.maths import energy, mixed, size_of
from steadyframe.filter.response import Response
from steadyframe.filter.scene import Bytes, Step
from steadyframe.image.flow import pixel_grid
from steadyframe.image.pixels import Pixels, blurred, resized

_POOLED = 3


class Grain(NamedTuple):
    """The maps are coarse mean squares, in the output's units."""

    unexplained: Pixels
    """The output's change that is neither the source's doing nor a change of tone."""
    inherited: Pixels
    """The source's own change. It holds the flow's errors, which would otherwise pass for flicker."""
    response: Response


def find_grain(outputs: tuple[Pixels, Pixels], sources: tuple[Bytes, Bytes], step: Step, flicker: Flicker) -> Grain:
    assert flicker.response
    flow = step.grid_flows[0]
    (before, after), (source_before, source_after) = _sampled(*outputs, flow), _sampled(*sources, flow)
    source_change = (source_after - source_before) / 255
    gain, offset = np.split(flicker.whole.tone + flicker.regional.tone, 2, axis=2)
    change = after - before - mixed(source_change, flicker.response.slope) - gain * (after + before) / 2 - offset
    size = (max(1, flow.shape[1] // _POOLED), max(1, flow.shape[0] // _POOLED))
    totals = blurred(
        resized(np.dstack([energy(change), energy(source_change), 1 + 0 * gain[..., 0]]) * step.agreement, size), 1.5
    )
    means = totals[..., :2] / (totals[..., 2:] + 1e-3)
    return Grain(means[..., :1], means[..., 1:] * np.float32(flicker.variance / step.variance), flicker.response)


def _sampled(earlier: Pixels | Bytes, later: Pixels | Bytes, flow: Pixels) -> tuple[Pixels, Pixels]:
    """One pixel of the later frame for each of the flow's, and where it was."""
    stretch = np.divide(size_of(later), size_of(flow)).astype(np.float32)
    here = np.floor((pixel_grid(*flow.shape[:2]) + 0.5) * stretch)
    before = cv2.remap(earlier, here + flow * stretch, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    after = cv2.remap(later, here, None, cv2.INTER_NEAREST)
    return np.atleast_3d(before.astype(np.float32)), np.atleast_3d(after.astype(np.float32))
