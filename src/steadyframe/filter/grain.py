"""How much fine flicker there is, from a sample of the full frame's pixels, and so how much to average."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from steadyframe.filter.flicker import Flicker
from steadyframe.filter.maths import Matrix, energy, mixed, size_of
from steadyframe.filter.scene import Bytes, Step
from steadyframe.image.flow import pixel_grid
from steadyframe.image.pixels import Pixels, blurred, in_fours, resized

_POOLED = 3
_SIGNIFICANT = 2.0
_STIFFNESS_AT_EQUAL_CHANGE = 2.0
_MOST_STIFFNESS = (4.0, 30.0)
"""For noise on top of real detail, and for a texture that the model draws."""
_INVENTED = (0.1, 0.3)
_LEAST_STIFFNESS = 0.3
_LEAST_CHANGE = 1e-4
_TOLERATED_FLICKERS = 4.0
_MOST_TOLERANCE = 0.16


class Grain(NamedTuple):
    """The maps are coarse mean squares, in the output's units."""

    unexplained: Pixels
    """The output's change that is neither the source's doing nor a change of tone."""
    inherited: Pixels
    """The source's own change. It holds the flow's errors, which would otherwise pass for flicker."""
    variance: float
    source_variance: float
    slope: Matrix
    invented: float


class Need(NamedTuple):
    stiffness: Pixels
    flicker: float
    tolerance: float
    """No change in the source that would show above the flicker may be averaged away."""
    slope: Matrix
    stylized: float
    """1 for a model that draws its own picture, whose texture is its look. 0 for one that passes the source through."""


def find_grain(outputs: tuple[Pixels, Pixels], sources: tuple[Bytes, Bytes], step: Step, flicker: Flicker) -> Grain:
    assert flicker.response
    (_, slope, invented), flow = flicker.response, step.grid_flows[0]
    (before, after), (source_before, source_after) = _sampled(*outputs, flow), _sampled(*sources, flow)
    source_change = (source_after - source_before) / 255
    gain, offset = np.split(flicker.whole.tone + flicker.regional.tone, 2, axis=2)
    change = after - before - mixed(source_change, slope) - gain * (after + before) / 2 - offset

    inherited = energy(source_change) * np.float32(flicker.variance / step.variance)
    weighted = step.agreement * np.dstack([energy(change), inherited, np.ones_like(inherited)])
    totals = blurred(resized(weighted, (max(1, flow.shape[1] // _POOLED), max(1, flow.shape[0] // _POOLED))), 1.5)
    means = totals[..., :2] / (totals[..., 2:] + 1e-3)
    return Grain(means[..., :1], means[..., 1:], flicker.variance, step.variance, slope, invented)


def need_of(grains: Sequence[Grain]) -> Need | None:
    """None where there is too little fine flicker to be worth the work."""
    mean = Grain(*(np.mean(values, axis=0) for values in zip(*grains, strict=True)))
    excess, stylized = (
        (mean.unexplained - _SIGNIFICANT * mean.inherited).clip(0),
        np.interp(mean.invented, _INVENTED, (0, 1)),
    )
    stiffness = _STIFFNESS_AT_EQUAL_CHANGE * excess / (mean.inherited + _LEAST_CHANGE * float(mean.variance))
    if np.quantile(stiffness, 0.97) < _LEAST_STIFFNESS:
        return None
    most, flicker = float(np.interp(stylized, (0, 1), _MOST_STIFFNESS)), float(excess.mean()) ** 0.5
    tolerance = min(_TOLERATED_FLICKERS * flicker * float(mean.source_variance / mean.variance) ** 0.5, _MOST_TOLERANCE)
    return Need(stiffness.clip(0, most), flicker, tolerance, mean.slope, float(stylized))


def _sampled(earlier: Pixels | Bytes, later: Pixels | Bytes, flow: Pixels) -> tuple[Pixels, Pixels]:
    """One pixel of the later frame for each of the flow's, and where it was."""
    stretch = np.divide(size_of(later), size_of(flow)).astype(np.float32)
    here = np.floor((pixel_grid(*flow.shape[:2]) + 0.5) * stretch)

    def at(frame: Any, places: Pixels, interpolation: int) -> Pixels:
        def sampled(some: Pixels) -> Pixels:
            return np.asarray(cv2.remap(some, places, None, interpolation, borderMode=cv2.BORDER_REPLICATE), np.float32)

        return in_fours(sampled, frame)

    return at(earlier, here + flow * stretch, cv2.INTER_CUBIC), at(later, here, cv2.INTER_NEAREST)
