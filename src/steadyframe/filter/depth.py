"""Depth, and other maps of plain values. Unlike a colour, a point's depth really changes as it moves.

So nothing here holds a value still: it fits a line through time, and takes out what goes to and fro about that line.
The whole frame's scale and shift come first, and then each pixel. Both act by as much as the flicker that they find.
"""

import itertools
import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from steadyframe.filter.maths import Matrix, energy, half_at, sampled, size_of
from steadyframe.filter.motion import Route, Scene, Step
from steadyframe.filter.strength import Schedule
from steadyframe.image.flow import pixel_grid, pull
from steadyframe.image.pixels import Pixels, blurred, extremes, resized, shrunk
from steadyframe.kinds.depth import has_reading
from steadyframe.kinds.planes import Nature, Planes

_WORK_PIXELS = 320_000
"""Larger maps are corrected from a smaller copy."""
_PAST = 48
"""The frames gone by whose scale counts."""
_RADIUS = 5
"""The frames on each side from which a pixel's line is fitted."""
_REGIONS = 2500
_FLAT = 0.003
_NOISE_IN_MEDIANS = 3.0
_SAMPLES = 1500
_LEAST_SAMPLES = 30
_INLIER = 5.0
"""In median errors. A point this far from a fitted line has a quarter of the weight."""
_MAD_TO1MA = 1.48 / 6**0.5
"""From the median size of a second difference to the standard deviation of white noise."""

_SPEED_PER_ZOOM = 1.5
"""A surface whose picture grows by 1% comes 1% nearer. This leaves room for a scale with another zero."""
_STILL_SPEED = 0.002
_LOCAL_SPEED = 0.01
"""What the whole frame, and one pixel, may really move in a frame with no sign of it, in units of the spread."""
_ACCELERATION = 0.5
"""In units of the speed."""
_OUTLIER = 8.0
"""In standard deviations of the flicker. A neighbour that differs by more shows another surface."""


class Rescaling(NamedTuple):
    """The later frame is about `gain` times the earlier one plus `offset`, in each channel."""

    gain: Matrix
    offset: Matrix
    zoom: float = 0.0
    """How much the view grows or turns, which is the source's evidence of a real change of depth."""


@dataclass
class _DepthFrame:
    full: Pixels
    readings: NDArray[np.bool_]
    small: Pixels
    """With NaN where there is no reading."""
    step: Step | None
    low: float
    high: float
    is_capped: bool
    """Whether a part of the frame is flat at `high`."""

    @property
    def scene(self) -> Pixels:
        """With 0 for a sky, which may be the largest number that there is."""
        return np.where(self.readings, self.full, np.float32(0))

    @classmethod
    def of(cls, full: Pixels, step: Step | None) -> "_DepthFrame":
        shrink = math.ceil(math.sqrt(full.shape[0] * full.shape[1] / _WORK_PIXELS))
        size = (max(1, full.shape[1] // shrink), max(1, full.shape[0] // shrink))
        readings, (low, high) = has_reading(full), extremes(full)
        small = resized(np.where(readings, full, np.float32(np.nan)), size)
        return cls(full, readings, small, step, low, high, bool(np.mean(full[::4, ::4] == high) > 0.01))


class DepthFilter:
    """Filters one shot."""

    def __init__(self, schedule: Schedule) -> None:
        self._strength = schedule.strength
        self._past: deque[_DepthFrame] = deque(maxlen=_RADIUS)
        self._waiting: list[_DepthFrame] = []
        self._rescalings: list[Rescaling] = []
        """One for each step, up to the newest frame."""

    def add(self, planes: Planes, scene: Scene, step: Step | None) -> None:
        frame = _DepthFrame.of(planes.values, step)
        if step:
            self._rescalings.append(_fit_rescaling((self._waiting or self._past)[-1], frame, step))
        self._waiting.append(frame)

    def take(self, count: int, *, keyed: bool) -> Iterator[Planes]:
        for _ in range(count):
            steady = self._steadied()
            self._past.append(self._waiting.pop(0))
            yield Planes(steady, Nature.VALUES)

    def _steadied(self) -> Pixels:
        """The oldest waiting frame."""
        del self._rescalings[: -(_PAST + len(self._waiting))]
        frame, now = self._waiting[0], len(self._rescalings) + 1 - len(self._waiting)
        sample = frame.small[::4, ::4].reshape(-1, frame.small.shape[2])
        sample = sample[np.isfinite(sample[:, 0])]
        if not len(sample) or len(self._rescalings) < 2:
            return frame.full.copy()
        anchors = np.quantile(sample, [0.05, 0.95], axis=0)
        spread = max(float(np.ptp(anchors, axis=0).mean()), 0.01 * float(np.abs(anchors).max()), 1e-20)
        gains, offsets = _chained(self._rescalings, now)
        zooms = np.array([one.zoom for one in self._rescalings])
        weights = _trend_weights(gains[:, None] * anchors + offsets[:, None], zooms, now, spread, self._strength)

        differences, trusts = {}, {}
        for lag, other, route in self._neighbours():
            there = pull(other.small, route.flow, cv2.INTER_LINEAR) - offsets[now + lag].astype(np.float32)
            differences[lag] = there / gains[now + lag].astype(np.float32) - frame.small
            trusts[lag] = route.trust * np.float32(self._strength)
        local = _along_surfaces(*_line_through(differences, trusts, _LOCAL_SPEED * spread), frame, spread)
        gain, offset = ((weights @ one).astype(np.float32) for one in (gains, offsets))
        return self._within_limits(frame, (frame.scene + local) * gain + offset)

    def _neighbours(self) -> Iterator[tuple[int, _DepthFrame, Route]]:
        """The frames around the oldest waiting one: how much later each is, and the way there."""
        earlier, later = [self._waiting[0], *reversed(self._past)], self._waiting[1 : _RADIUS + 1]
        back = [one.step.back for one in earlier[:-1] if one.step]
        ahead = [one.step.ahead for one in later if one.step]
        yield from zip(itertools.count(-1, -1), earlier[1:], itertools.accumulate(back, Route.then))
        yield from zip(itertools.count(1), later, itertools.accumulate(ahead, Route.then))

    def _within_limits(self, frame: _DepthFrame, steady: Pixels) -> Pixels:
        """Zero stays, and so does a cap that every frame has. Values near them move less, so that no contour forms."""
        full, nearby = frame.scene, [*self._past, *self._waiting]
        steady = steady.clip(min(one.low for one in nearby), max(one.high for one in nearby))
        if full.shape[2] == 1 and frame.low == 0:
            steady = steady.clip(full / 2, full * 2)
        if frame.is_capped and frame.high == full.max() and all(one.high == frame.high for one in nearby):
            room = frame.high - full
            steady = steady.clip(full - room, full + room / 2)
        return np.where(frame.readings, steady, frame.full)


def _fit_rescaling(earlier: _DepthFrame, later: _DepthFrame, step: Step) -> Rescaling:
    """The scale and shift that most of the frame follows, so that a thing that really moves has no say."""
    stride, channels = max(1, round((step.back.trust.size / _SAMPLES) ** 0.5)), later.small.shape[2]
    sample, size = np.s_[stride // 2 :: stride, stride // 2 :: stride], size_of(step.back.flow)
    places, flow = pixel_grid(*size[::-1])[sample], step.back.flow[sample]
    stretch = np.divide(size_of(later.small), size, dtype=np.float32)
    before, after = (
        sampled(frame.small, (at + 0.5) * stretch - 0.5, cv2.INTER_LINEAR)
        for frame, at in ((earlier, places + flow), (later, places))
    )
    usable = (step.back.trust[sample][..., 0] > 0.5) & np.isfinite(before + after).all(2)
    if later.is_capped and later.high == earlier.high:
        usable &= np.maximum(before, after).max(2) < later.high - 1e-5 * abs(later.high)
    if np.count_nonzero(usable) < _LEAST_SAMPLES:
        return Rescaling(np.ones(channels), np.zeros(channels), zoom=1)

    # The change is fitted to the level midway. Against either end, noise would pass for a loss of contrast.
    level, change = (after + before)[usable].astype(np.float64) / 2, (after - before)[usable].astype(np.float64)
    slopes, shifts, weights = map(np.array, zip(*map(_robust_line, level.T, change.T), strict=True))
    slopes, root = slopes.clip(-1, 1), np.sqrt(weights.mean(0))[:, None]
    centred = (places[usable] - np.divide(size, 2)) / max(size)
    motion = np.linalg.lstsq(root * np.c_[centred, np.ones(len(centred))], root * flow[usable] / max(size))[0]
    zoom = abs(np.trace(motion[:2])) / 2 + np.hypot(*motion[2]) / 4
    return Rescaling((2 + slopes) / (2 - slopes), 2 * shifts / (2 - slopes), float(zoom))


def _robust_line(x: Matrix, y: Matrix) -> tuple[float, float, Matrix]:
    """Slope, intercept and each point's weight: the least median of squares (Rousseeuw 1984), then reweighted."""
    one, other = np.random.default_rng(0).integers(len(x), size=(2, 48))
    ridge = 1e-4 * x.var() + 1e-8 * np.mean(x * x) + 1e-30
    slopes = (y[one] - y[other]) * (x[one] - x[other]) / (np.square(x[one] - x[other]) + ridge)
    errors = y - y[one, None] - slopes[:, None] * (x - x[one, None])
    error = errors[np.median(np.abs(errors[:, ::4]), axis=1).argmin()]
    for _ in range(4):
        weights = np.square(1 / (1 + np.square(error / (_INLIER * np.median(np.abs(error)) + 1e-3 * ridge**0.5))))
        weights /= weights.sum()
        across = x - weights @ x
        slope = weights @ (across * y) / (weights @ np.square(across) + ridge)
        intercept = weights @ (y - slope * x)
        error = y - slope * x - intercept
    return slope, intercept, weights


def _chained(rescalings: Sequence[Rescaling], now: int) -> tuple[Matrix, Matrix]:
    """Two of (frames, C): the gain and offset that take frame `now` to each frame."""
    gains, offsets = [np.ones_like(rescalings[0].gain)], [np.zeros_like(rescalings[0].gain)]
    for gain, offset, _ in reversed(rescalings[:now]):
        gains.insert(0, gains[0] / gain)
        offsets.insert(0, (offsets[0] - offset) / gain)
    for gain, offset, _ in rescalings[now:]:
        gains.append(gains[-1] * gain)
        offsets.append(offsets[-1] * gain + offset)
    return np.array(gains), np.array(offsets)


def _trend_weights(courses: Matrix, zooms: Matrix, now: int, spread: float, strength: float) -> Matrix:
    """Each frame's share in the trend at `now`, for a few depths whose `courses` through the frames are given.

    It is a Whittaker smoother: the trend stays as near to the frames as their flicker is small, and its speed and
    acceleration are as small as the zoom suggests.
    """
    count = len(courses)
    steps = np.diff(courses.reshape(count, -1), axis=0)
    usual = np.square(_MAD_TO1MA * np.median(np.abs(np.diff(steps, axis=0)), axis=0))
    spikes = np.minimum(np.square(steps[:-1]), np.square(steps[1:])) * (steps[:-1] * steps[1:] < 0)
    flicker = strength * (usual.mean() + np.pad((spikes - 9 * usual).clip(0).mean(1), 1))
    zooms = np.convolve(np.pad(zooms, 2, mode="edge"), np.full(5, 0.2), "valid")
    speeds = _STILL_SPEED * spread + _SPEED_PER_ZOOM * zooms * np.abs(courses[now]).mean()
    first = np.diff(np.eye(count), axis=0) / speeds[:, None]
    second = np.diff(np.eye(count), 2, axis=0) / (_ACCELERATION * speeds[1:, None])
    system = np.eye(count) + flicker[:, None] * (first.T @ first + second.T @ second)
    return np.asarray(np.linalg.solve(system.T, np.eye(count)[now]), np.float64)


def _line_through(differences: dict[int, Pixels], trusts: dict[int, Pixels], speed: float) -> tuple[Pixels, Pixels]:
    """For each pixel, where a line through its neighbours in time passes it, and how many of them count.

    A line follows a steady approach even where only one side is in view, as in live video.
    """
    noise = np.square(_local_flicker(differences)) + np.float32(1e-6 * speed) ** 2
    total, lags, squares = np.ones_like(noise), np.zeros_like(noise), noise / np.float32(speed**2)
    mean, moment = np.zeros((2, *next(iter(differences.values())).shape), np.float32)
    limit = noise * _OUTLIER**2
    for lag, difference in differences.items():
        weight = np.square(half_at(energy(difference), limit)) * resized(trusts[lag], size_of(noise))
        weighted = weight * difference
        for one in (weight, weighted):
            cv2.patchNaNs(one, 0)
        total += weight
        lags += lag * weight
        squares += lag**2 * weight
        mean += weighted
        moment += lag * weighted
    squares += 1e-3
    return (squares * mean - lags * moment) / (total * squares - lags * lags), total


def _local_flicker(differences: dict[int, Pixels]) -> Pixels:
    """Its standard deviation. Medians in time and space leave out the edges that the flow has misplaced."""
    size = size_of(next(iter(differences.values())))
    stride = max(4, round((size[0] * size[1] / _SAMPLES) ** 0.5))  # the flow errs in a band several pixels wide
    samples = {lag: one[::stride, ::stride] for lag, one in differences.items()}
    samples[0] = np.zeros_like(next(iter(samples.values())))
    bends = np.abs(np.diff([samples[lag] for lag in sorted(samples)], 2, axis=0)).mean(3)
    usual = cv2.medianBlur(np.median(np.nan_to_num(bends), axis=0).astype(np.float32), 5)
    return resized(blurred(np.atleast_3d(usual), 1) * np.float32(_MAD_TO1MA), size)


def _along_surfaces(correction: Pixels, weight: Pixels, frame: _DepthFrame, spread: float) -> Pixels:
    """The correction at full size, as a scale and shift of each region: the guided filter of He et al. (2010).

    It then steps only where the frame does, so that errors of the flow cannot mottle a surface or leave a ghost.
    What that omits is kept up to its usual size, since noise is everywhere and those errors are not.
    """
    size = size_of(frame.small)
    values, known = np.nan_to_num(frame.small), weight * np.isfinite(frame.small)
    centre = np.float32(np.median(values[::8, ::8]))  # sums of squares lose digits far from zero
    values -= centre
    total, level, change, square, product = (
        blurred(shrunk(one, _REGIONS), 1)
        for one in (known, known * values, known * correction, known * values**2, known * values * correction)
    )
    total += 1e-6
    level, change = level / total, change / total
    slope = (product / total - level * change) / ((square / total - level**2).clip(0) + (_FLAT * spread) ** 2)
    line = [blurred(one, 1) for one in (slope, change - slope * level)]
    slope, shift = (resized(one, size) for one in line)
    rest = correction - slope * values - shift
    noise = _NOISE_IN_MEDIANS * np.median(np.abs(rest[::3, ::3]))
    shift += rest.clip(-noise, noise)
    return resized(slope, size_of(frame.full)) * (frame.scene - centre) + resized(shift, size_of(frame.full))
