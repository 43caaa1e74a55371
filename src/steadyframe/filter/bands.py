"""Rolling bands: a light that beats while the sensor is read line by line. They move with the sensor, not the scene.

So their log gain is a wave in line and time. It shows as one peak in the spectrum of the lines' steps, and it and its
harmonics are then fitted to those steps.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from steadyframe.filter.light_step import LightStep, Lines
from steadyframe.filter.maths import Matrix
from steadyframe.filter.rhythm import presence
from steadyframe.image.pixels import Pixels

_LEAST_STEPS = 6
_LEAST_PEAK = 0.05
_LEAST_EXPLAINED = 0.3
_FAINTEST = 0.008
_FEWEST = 0.7
_BROAD = 2.0
"""Fewer bands than this look like a lens's shading, a cloud's shadow or a lamp, so they need more proof."""
_LEAST_ROLL = 0.25
"""In bands, over all the steps, against both the sensor and the scene. Stripes keep still against one of them."""
_FLOW_ERROR = 0.1
_HARMONICS = (1, 1, 1, 3, 9)
"""In each round of the fit. All but the last also refine the rates."""
_RIDGE, _HARMONIC_RIDGE = 2e-4, 0.03
_DEPTH_PRIOR = 0.2
_CONTRAST = 0.1
_STRONG, _LASTING = 0.06, 0.35
_MOST_HIDDEN = 0.25


class Bands(NamedTuple):
    number: float
    """How many the frame holds."""
    sideways: bool
    explained: float
    """The share of the lines' steps that they account for."""
    drags_flow: bool
    waves: Pixels
    """(T, lines): their log gain."""
    depth: Pixels
    """(lines, strips, 3): the factor on that, which is their lamp's share of the light in each place and channel."""

    def gain(self, picture: int, size: tuple[int, int]) -> Pixels:
        """The log gain that cancels them."""
        lines = -self.waves[picture, :, None, None] * self.depth
        gain = cv2.resize(lines, (lines.shape[1], size[not self.sideways]), interpolation=cv2.INTER_AREA)
        return np.asarray(cv2.resize(gain.swapaxes(0, int(self.sideways)), size), np.float32)


class _Wave(NamedTuple):
    rates: Matrix
    """In radians a picture, and a line."""
    amplitudes: Matrix
    """(2, harmonics): of the cosines, and of the sines."""
    explained: float

    @property
    def depths(self) -> list[float]:
        return [float(one) for one in np.hypot(*self.amplitudes)]


def find_bands(steps: Sequence[LightStep]) -> Bands | None:
    found = [_along(steps, axis) for axis in (0, 1)] if len(steps) >= _LEAST_STEPS else []
    return max(filter(None, found), key=lambda bands: bands.explained, default=None)


def _along(steps: Sequence[LightStep], axis: int) -> Bands | None:
    """Bands that are hard, or on a plain ground, drag the flow with them. They show better where it is not followed."""
    lines = Lines._make(map(np.stack, zip(*(step.lines[axis] for step in steps), strict=True)))
    in_place = lines._replace(change=lines.in_place, weight=np.ones_like(lines.weight), flow=0 * lines.flow)
    height, followed = lines.change.shape[1], _fitted(lines)
    if not (wave := _fitted(in_place, followed and followed.rates) or followed):
        return None
    followed = followed or _fitted(lines, wave.rates)  # a camera that bobs splits the peak
    drags_flow = followed is None or wave.depths[0] > 1.2 * followed.depths[0]
    if followed and not drags_flow and followed.explained >= wave.explained:
        wave = followed
    texture = _Texture(np.stack([step.logs.swapaxes(0, axis) for step in steps]), wave, height)
    if not texture.is_real() or texture.is_hidden() or not (followed or (texture.is_lit() and texture.is_passed())):
        return None
    number = abs(wave.rates[1]) * height / (2 * np.pi)
    return Bands(
        number, bool(axis), wave.explained, drags_flow, *_mapped(wave, lines if wave is followed else in_place)
    )


class _Texture:
    """The log contrast along each line, which bands leave as it is. It tells them from a pattern in the scene."""

    def __init__(self, logs: Pixels, wave: _Wave, height: int) -> None:
        self._logs, self._wave, self._scale = logs, wave, height / logs.shape[1]
        self._contrast = np.tanh(np.diff(logs, axis=2) / _CONTRAST)
        time, line = np.mgrid[1 : len(logs) + 1, : logs.shape[1]]
        self._phasors = np.exp(1j * (wave.rates[0] * time + wave.rates[1] * (self._scale * (line + 0.5) - 0.5)))

    def is_real(self) -> bool:
        """Whether it is strong, or lasts, as noise does not. With none, stripes that move cannot be told from bands."""
        pairs = zip(self._contrast[::3], self._contrast[1::3], strict=False)
        likeness = (cv2.phaseCorrelate(*pair)[1] for pair in pairs)
        return bool(np.square(self._contrast).mean() > _STRONG or np.median(list(likeness)) > _LASTING)

    def is_hidden(self) -> bool:
        """Whether it comes and goes with the wave, as behind slats. Noise does so a little, in dark bands."""
        energy = np.square(self._contrast).mean(2) + 1e-9
        swing = 2 * abs(np.mean((energy - energy.mean(0)) * self._phasors)) / energy.mean()
        return bool(swing > max(_MOST_HIDDEN, min(2.5 * self._wave.depths[0], 3 * _MOST_HIDDEN)))

    def is_lit(self) -> bool:
        """Whether its own brightness follows the wave, as that of a pattern's surroundings does not."""
        weights = np.square(self._contrast)
        weights, expected = np.minimum(weights[1:], weights[:-1]), np.diff(self._phasors, axis=0)
        seen = (weights * np.diff(self._logs, axis=0)[..., 1:]).sum(2)
        depth = 2 * abs(np.sum(seen * expected)) / (np.sum(weights.sum(2) * np.abs(expected) ** 2) + 1e-9)
        return bool(depth > self._wave.depths[0] / 2)

    def is_passed(self) -> bool:
        """Whether the wave moves over it, judged across the pictures in which it rolls by a quarter of a band."""
        rate, count = np.angle(np.exp(1j * self._wave.rates[0])), len(self._logs)
        apart = int(np.clip(np.pi / 2 / abs(rate), 1, count // 2))
        pairs = (self._contrast[[at + apart, at]] for at in range(0, count - apart, 3))
        shifts = self._scale * np.array([cv2.phaseCorrelate(later, earlier)[0][1] for later, earlier in pairs])
        turns = np.angle(np.exp(1j * (rate * apart - self._wave.rates[1] * shifts)))
        return bool(np.quantile(np.abs(turns), 0.25) > abs(rate * apart) / 2)


def _mapped(wave: _Wave, lines: Lines) -> tuple[Pixels, Pixels]:
    """The `waves` and the `depth` of `Bands`: when and where the wave is present."""
    count, height = lines.change.shape[:2]
    time, line = np.mgrid[: count + 1, :height]
    harmonics = _harmonics(wave.rates[0] * time + wave.rates[1] * line, wave.amplitudes.shape[1])
    gains = np.tensordot(wave.amplitudes.ravel().astype(np.float32), harmonics, 1)
    places = line[1:, :, None, None] + lines.flow
    before = [np.interp(where, line[0], gain) for where, gain in zip(places, gains, strict=False)]
    model = gains[1:, :, None, None] - np.array(before, np.float32)
    changes = lines.change - (lines.change - model).mean((1, 2), keepdims=True)
    brightness = changes @ np.full((3, 1), 1 / 3, np.float32)
    weights = np.sqrt(lines.weight) / (1 + np.square(brightness - model) / (4 * np.square(model).mean()))
    shares = presence(brightness, model, weights, 0)
    model *= shares[1:]
    gram, cross = (
        np.atleast_3d(cv2.GaussianBlur((weights * model * one).sum(0), (0, 0), 0.5, sigmaY=height / 8))
        for one in (model, changes)
    )
    prior = _DEPTH_PRIOR * gram.mean() + 1e-9
    depth = ((cross + prior) / (gram + prior)).clip(0, 3)
    # The light is evened to its mean, which is brighter than the mean of its logarithm.
    waves = (gains - np.log(np.exp(gains).mean())) * shares[..., 0, 0]
    return waves, depth


def _fitted(lines: Lines, rates: Matrix | None = None) -> _Wave | None:
    """By Gauss-Newton on the two rates, from the spectrum's peak unless they are given."""
    change, flow, weights = _across_strips(lines)
    time, line = np.mgrid[1 : len(change) + 1, : change.shape[1]]
    roots, shares = np.sqrt(weights), weights / weights.sum(1, keepdims=True)

    def centred(values: NDArray[Any]) -> Matrix:
        """Weighted, and without each step's mean, which may be the exposure's doing."""
        values = (values - (values * shares).sum(-1, keepdims=True)) * roots
        return values.reshape(*values.shape[:-2], -1).astype(np.float64)

    target = centred(change)
    if rates is None and (rates := _peak(target.reshape(change.shape))) is None:
        return None
    for most in _HARMONICS:
        orders = np.arange(1, int(np.clip(np.pi / (abs(rates[1]) + 1e-9), 1, most)) + 1)
        now = _harmonics(rates[0] * time + rates[1] * line, len(orders))
        then = _harmonics(rates[0] * (time - 1) + rates[1] * (line + flow), len(orders))
        causes = centred(now - then)
        gram = causes @ causes.T
        # A harmonic that stands still makes no steps, and must not be fitted to the flow's errors.
        ridge = _RIDGE * target.size + _HARMONIC_RIDGE * gram[0, 0] * np.tile(orders > 1, 2)
        amplitudes = np.linalg.solve(gram + np.diag(ridge), causes @ target)
        rest = target - amplitudes @ causes
        wave = _Wave(
            rates, np.asarray(amplitudes, np.float64).reshape(2, -1), 1 - float(rest @ rest / (target @ target + 1e-12))
        )
        if most > 1 and not _rolls(wave, flow, shares):
            return None
        if most < _HARMONICS[-1]:
            cosines, sines = wave.amplitudes * orders
            rise, rise_then = (np.tensordot(np.concatenate([sines, -cosines]), one, 1) for one in (now, then))
            by_rates = np.stack([rise * time - rise_then * (time - 1), rise * line - rise_then * (line + flow)])
            both, limit = np.vstack([causes, centred(by_rates)]), 1 / np.array(change.shape)
            rates = rates + np.linalg.lstsq(both @ both.T, both @ rest, rcond=1e-12)[0][-2:].clip(-limit, limit)
    return wave


def _rolls(wave: _Wave, flow: Pixels, shares: Pixels) -> bool:
    """Whether a wave is clear, and moves against both the sensor and the scene."""
    (count, height), (depth, *overtones) = flow.shape, wave.depths
    number = abs(wave.rates[1]) * height / (2 * np.pi)
    over_sensor, over_scene = (
        np.abs(np.angle((shares * np.exp(1j * (wave.rates[0] - wave.rates[1] * one))).sum(1))).mean() / (2 * np.pi)
        for one in (0, flow)
    )
    least_roll, least_explained = (1, 0.9) if number < _BROAD else (_LEAST_ROLL, _LEAST_EXPLAINED)
    is_clear = number > _FEWEST and wave.explained > least_explained and depth > max([_FAINTEST, *overtones])
    return bool(is_clear and min(over_sensor, over_scene) > max(least_roll / count, _FLOW_ERROR * over_sensor))


def _across_strips(lines: Lines) -> tuple[Pixels, Pixels, Pixels]:
    """Each line's change, flow and weight. A band crosses every strip, and a thing in the scene does not."""
    changes = lines.change @ np.full(3, 1 / 3, np.float32)
    apart = np.square(changes - np.sort(changes, axis=2)[..., changes.shape[2] // 2, None])
    weights = np.sqrt(lines.weight[..., 0]) / (1 + apart / (4 * np.median(apart[:, ::4]) + 1e-8))
    total = weights.sum(2)
    change, flow = ((weights * one).sum(2) / total for one in (changes, lines.flow[..., 0]))
    spread = change.std(1, keepdims=True) + 1e-9
    return change, flow, total / total.mean() * np.minimum(1, 2 * np.median(spread) / spread) ** 2


def _peak(change: Matrix) -> Matrix | None:
    """The rates of the strongest wave, unless it is too weak to be worth fitting."""
    shape = [cv2.getOptimalDFTSize(3 * side) for side in change.shape]
    spectrum = np.abs(np.fft.rfft2(change.astype(np.float32), shape))
    if 2 * spectrum.max() ** 2 <= _LEAST_PEAK * change.size * np.square(change).sum():
        return None
    return 2 * np.pi * np.array(np.unravel_index(spectrum.argmax(), spectrum.shape), np.float64) / np.array(shape)


def _harmonics(phases: Matrix, count: int) -> Pixels:
    multiples = np.multiply.outer(np.arange(1, count + 1, dtype=np.float32), phases.astype(np.float32))
    return np.concatenate([np.cos(multiples), np.sin(multiples)])
