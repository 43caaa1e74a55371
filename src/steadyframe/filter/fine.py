"""The fine stage: the frames themselves, averaged along the motion. On each path it finds the o that minimizes

    sum weight(t) |o(t) - p(t)|^2 + stiffness(t) |o(t) - o(t-1)|^2

for the frames p, by Thomas's algorithm: a pass back in time gathers the future, and one forward gives the result.
The stiffness comes from the fine flicker found in a sample of the full frame's pixels.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from steadyframe.filter.maths import Matrix, Packed, blend_into, energy, half_at, mixed, pack, sampled, size_of
from steadyframe.filter.motion import Bytes, Route, Step
from steadyframe.filter.strength import Schedule
from steadyframe.filter.tone_change import ToneFlicker
from steadyframe.image.flow import flow_at, pixel_grid, pull
from steadyframe.image.pixels import Pixels, blurred, extremes, resized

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

KEY_WEIGHT = 1e4
_CODES = np.arange(256, dtype=np.float32) / 255
_MARGIN_PX = 4
_MOTION_EDGE_PX = 0.3
_MARGIN_POWER = 6


class Grain(NamedTuple):
    """The fine flicker of one step. The maps are coarse mean squares, in the output's units."""

    unexplained: Pixels
    """The output's change that is neither the source's doing nor a change of tone."""
    inherited: Pixels
    """The source's own change. It holds the flow's errors, which would otherwise pass for flicker."""
    variance: float
    source_variance: float
    slope: Matrix
    invented: float
    gain: float


class FineSettings(NamedTuple):
    """How much averaging the fine flicker of a few steps calls for."""

    stiffness: Pixels
    tolerance: float
    """No change in the source that would show above the flicker may be averaged away."""
    slope: Matrix
    stylized: float
    """1 for a model that draws its own picture, whose texture is its look. 0 for one that passes the source through."""


def find_grain(outputs: tuple[Packed, Packed], sources: tuple[Bytes, Bytes], step: Step, flicker: ToneFlicker) -> Grain:
    (_, slope, invented), flow = flicker.response, step.grid_flows[0]
    codes = _sampled(outputs[0].codes, outputs[1].codes, flow)
    before, after = (one._replace(codes=some).unpacked() for one, some in zip(outputs, codes, strict=True))
    source_before, source_after = _sampled(*sources, flow)
    source_change = (source_after - source_before) / 255
    gain, offset = np.split(flicker.whole.tone + flicker.regional.tone, 2, axis=2)
    change = after - before - mixed(source_change, slope) - gain * (after + before) / 2 - offset

    inherited = energy(source_change) * np.float32(flicker.picture_variance / step.source.variance)
    weighted = step.source.agreement * np.dstack([energy(change), inherited, np.ones_like(inherited)])
    totals = blurred(resized(weighted, (max(1, flow.shape[1] // _POOLED), max(1, flow.shape[0] // _POOLED))), 1.5)
    means = totals[..., :2] / (totals[..., 2:] + 1e-3)
    return Grain(
        means[..., :1], means[..., 1:], flicker.picture_variance, step.source.variance, slope, invented, step.gain
    )


def fine_settings(grains: Sequence[Grain]) -> FineSettings | None:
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
    tolerance = min(
        _TOLERATED_FLICKERS * flicker * float(mean.source_variance / mean.variance) ** 0.5,
        _MOST_TOLERANCE / float(mean.gain),
    )
    return FineSettings(stiffness.clip(0, most), tolerance, mean.slope, float(stylized))


def _sampled(earlier: NDArray[Any], later: NDArray[Any], flow: Pixels) -> tuple[Pixels, Pixels]:
    """One pixel of the later frame for each of the flow's, and where it was."""
    stretch = np.divide(size_of(later), size_of(flow)).astype(np.float32)
    here = np.floor((pixel_grid(*flow.shape[:2]) + 0.5) * stretch)
    return sampled(earlier, here + flow * stretch, cv2.INTER_CUBIC), sampled(later, here, cv2.INTER_NEAREST)


class Averaging(NamedTuple):
    stiffness: Pixels
    """At the guide's size."""
    tolerance: float
    """The mismatch in the source at which a pixel is half trusted."""
    interpolation: int
    margin: float = 0.0
    """How far to distrust the surroundings of a mismatch too, from 0 to 1. A style outlines what moves."""


class FineFrame(NamedTuple):
    """A frame that is to be averaged."""

    planes: Callable[[], Pixels]
    """Makes a fresh array, so that only those in use take memory."""
    source: Bytes
    step: Step | None
    weight: float = 1.0


class _Carried(NamedTuple):
    planes: Pixels
    source: Bytes
    weight: Pixels | None = None
    """In frames, at the guide's size. None for a result, which is final."""


def fine_stiffness(usual: Pixels, schedule: Schedule) -> Pixels:
    """Less with no lookahead, where a frame would be outweighed by the past, and lag."""
    stiffness = usual * np.float32(schedule.strength)
    return stiffness if schedule.lookahead else np.asarray(np.sqrt(stiffness + 0.25) - 0.5, np.float32)


def average(
    inputs: Sequence[FineFrame], done: int, how: Averaging, before: tuple[Pixels, Bytes] | None
) -> Iterator[Pixels]:
    """The first `done` results. `before` is the last one so far, with its source."""
    ways = [(frame.source, frame.step.back if frame.step else None) for frame in inputs[:done]]
    waiting, futures = list(inputs), list[tuple[Packed, Pixels]]()
    future, route, past = None, None, before and _Carried(*before)
    del inputs, before  # each frame is let go as soon as it has been used
    while waiting:
        frame = waiting.pop()
        weight = np.full_like(how.stiffness, frame.weight)
        planes, weight = _joined(frame.planes(), weight, frame.source, future, route, how)
        future, route = _Carried(planes, frame.source, weight), frame.step.ahead if frame.step else None
        if 0 < len(waiting) < done:
            futures.append((pack(planes, *extremes(planes)), weight))

    del future
    for index, (source, route) in enumerate(ways):
        if index:
            packed, weight = futures.pop()
            planes = packed.unpacked()
        planes, _ = _joined(planes, weight, source, past, route, how)
        past = _Carried(planes, source)
        yield planes


def _joined(
    own: Pixels, weight: Pixels, source: Bytes, other: _Carried | None, route: Route | None, how: Averaging
) -> tuple[Pixels, Pixels]:
    """The weighted mean of a frame's estimate and its neighbour's, and the weight of that mean."""
    if other is None or route is None:
        return own, weight
    flow = flow_at(route.flow, size_of(own))
    moved = pull(other.planes, flow, how.interpolation)
    flow = flow if size_of(source) == size_of(own) else route.flow
    gate = resized(_agreement(source, other.source, flow, how.tolerance), size_of(own))
    seen = route.trust * resized(gate, size_of(weight))
    coupling: Pixels = how.stiffness * seen
    if how.margin:
        coupling *= away_from_movers(seen, route.flow, how.margin)
    if other.weight is not None:
        arriving = pull(other.weight, route.flow, cv2.INTER_LINEAR)
        coupling = coupling * arriving / (coupling + arriving)
    gate *= resized(np.divide(coupling, coupling + weight, dtype=np.float32), size_of(own))
    return blend_into(moved, own, gate), weight + coupling


def away_from_movers(seen: Pixels, flow: Pixels, margin: float) -> Pixels:
    """Falls toward 0 near where the source is not `seen` to agree, and near an edge in the motion itself."""
    smooth = half_at(np.square(energy(flow - blurred(flow, _MARGIN_PX))), _MOTION_EDGE_PX**4)
    nearby = cv2.erode(blurred(seen * smooth, 1), np.ones((2 * _MARGIN_PX + 1,) * 2, np.uint8))
    return blurred(np.asarray(nearby, np.float32), _MARGIN_PX / 2).clip(1e-3) ** np.float32(_MARGIN_POWER * margin)


def _agreement(source: Bytes, other: Bytes, flow: Pixels, tolerance: float) -> Pixels:
    """For each of the source's own pixels, so that no caption or thin line is too small to count."""
    here, there = (cv2.cvtColor(one, cv2.COLOR_RGB2RGBA) for one in (source, other))  # four channels warp faster
    difference = cv2.absdiff(here, pull(there, flow, cv2.INTER_LINEAR))  # type: ignore[arg-type]
    # Read in both orders, neither red nor blue counts for little.
    mismatch = cv2.max(*(cv2.cvtColor(difference, order) for order in (cv2.COLOR_RGBA2GRAY, cv2.COLOR_BGRA2GRAY)))
    table = np.exp2(-np.minimum((_CODES / tolerance) ** 4, 30))
    return np.asarray(cv2.LUT(cv2.GaussianBlur(mismatch, (3, 3), 0), table), np.float32)[..., None]
