"""Follow the picture from a key frame along the motion, and give each frame the key's colours or its matte."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from steadyframe.filter.maths import energy, frame_mean, grey, half_at, size_of, variance
from steadyframe.filter.motion import Route, Scene
from steadyframe.image.flow import pull
from steadyframe.image.pixels import Pixels, as_grey, blurred, is_grey, resized, shrunk
from steadyframe.kinds.depth import has_reading
from steadyframe.kinds.planes import Nature, Planes

_THUMBNAIL_PIXELS = 40_000
_FITTED_PIXELS = 4000
_SIGMAS = (8.0, 1.0)
_RIDGES = (0.002, 0.01, 0.05)
_LITTLE_SEEN = 0.03
_DARK = 0.02
_HALF_KNOWN = 0.07
_OUTLIER = 4.0
_PAINTED = 0.15
"""A vote that the user changed by more than this is theirs."""
_PAINTED_MARGIN = 0.03
"""Of the frame's size. The model's mistakes move about, so a correction covers their surroundings too."""
_FOLLOWED = (0.1, 0.3)
_LEAST_AREA = (0.15, 0.4)
_MEMORY = 0.99
_SUDDEN = 1.25
"""A change of so many standard deviations in one step is an occlusion."""
_LETTING_GO = 0.7
"""Below this hold, the rest goes too, since a slow dissolve shows only in part."""
_SAME_SCENE = (0.65, 0.83)
"""The correlation with the scene as it was, at which a key has no hold and at which it has all of it."""


class Thumbnail(NamedTuple):
    """A frame and its source, at the size at which keys are matched."""

    source: Pixels
    planes: Pixels
    nature: Nature
    is_lit: bool
    """Whether it fades when the source does."""

    @classmethod
    def of(cls, scene: Scene, planes: Planes) -> "Thumbnail":
        source = scene.guide if planes.nature is Nature.VOTES else shrunk(scene.guide, _THUMBNAIL_PIXELS)
        values = planes.values
        if planes.nature is Nature.VALUES:
            values = np.where(has_reading(values), values, np.float32(np.nan))
        is_lit = planes.nature is Nature.TEXTURE and scene.full is not None
        return cls(source, resized(values, size_of(source)).copy(), planes.nature, is_lit)

    def wanted(self, painted: Pixels | None) -> Pixels:
        """What a key asks of its own frame. For votes, a second channel says where they were painted."""
        if painted is None:
            return self.planes
        small = resized(painted, size_of(self.planes))
        if self.nature is not Nature.VOTES:
            return small
        margin = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(_PAINTED_MARGIN * max(small.shape)) + 1,) * 2)
        changed = (np.abs(small - self.planes) > _PAINTED).astype(np.float32)
        return np.dstack([small, cv2.dilate(changed, margin)])


class KeyPath(NamedTuple):
    """The way back to a frame whose result is known. Flows are chained: a picture warped at each step would blur."""

    source: Pixels
    wanted: Pixels
    """Both of that frame."""
    route: Route

    @classmethod
    def at(cls, frame: Thumbnail, wanted: Pixels) -> "KeyPath":
        still = np.zeros((*wanted.shape[:2], 2), np.float32)
        return cls(frame.source, wanted.astype(np.float32), Route(still, np.ones_like(still[..., :1])))

    def moved(self, route: Route) -> "KeyPath":
        """One frame further from the key."""
        step = route.resized(size_of(self.wanted))
        flow, trust = (pull(one, step.flow, cv2.INTER_LINEAR) for one in self.route)
        return self._replace(route=Route(flow + step.flow, np.minimum(trust, step.trust)))

    def carried(self, frame: Thumbnail) -> Pixels:
        """What the key asks of this frame, like `wanted`."""
        source, wanted = (pull(one, self.route.flow) for one in (self.source, self.wanted))
        then, now = (grey(one).clip(0) + _DARK for one in (source, frame.source))
        mismatch = blurred(energy(frame.source + _DARK - (source + _DARK) * blurred(now, 5) / blurred(then, 5)), 1)
        tolerance = _HALF_KNOWN**2 * variance(frame.source) / 0.04
        followed = self.route.trust * _unstretched(self.route.flow)
        if frame.nature is Nature.VOTES:
            known = followed * np.square(half_at(mismatch, 2 * tolerance))
            share = np.interp(blurred(np.atleast_3d(cv2.medianBlur(known, 5)), 1), _FOLLOWED, (0, 1)).astype(np.float32)
            return np.dstack([wanted[..., :1], wanted[..., 1:] * share]).clip(0, 1)

        known = followed * np.square(half_at(mismatch, tolerance))
        own, usable = np.nan_to_num(frame.planes), np.isfinite(grey(wanted + frame.planes))
        wanted, known = np.where(usable, wanted, own), known * usable
        if takes_only_colour(own, wanted):
            was, brightness = as_grey(wanted), as_grey(own)
            wanted = brightness + (wanted - was) * np.minimum((brightness + _DARK) / (was.clip(0) + _DARK), 1.5)
        elif frame.is_lit:
            wanted = (wanted + _DARK) * (now / then) ** _gamma(then, grey(wanted).clip(0) + _DARK) - _DARK
        if frame.nature is Nature.VALUES:  # things really move in depth, so only the scale is held
            matrices = _fit_recolouring(own, wanted, known, ())
            for _ in range(2):
                misfit = energy(wanted - _recoloured(own, matrices))
                usual = float(np.sum(known * np.sqrt(misfit)) / (known.sum() + 1e-6)) ** 2
                matrices = _fit_recolouring(
                    own, wanted, known * np.square(half_at(misfit, _OUTLIER * usual + 1e-12)), ()
                )
            return _recoloured(frame.planes, matrices)
        guessed = _recoloured(own, _fit_recolouring(own, wanted, known, _SIGMAS))
        return _within(guessed + known * (wanted - guessed), own, self.wanted)


def takes_only_colour(own: Pixels, wanted: Pixels) -> bool:
    """A grey clip with a key in colour keeps its own brightness."""
    return own.shape[2] == 3 and is_grey(own) and not is_grey(wanted)


def matched(planes: Pixels, frame: Thumbnail, wanted: Pixels, hold: float) -> Pixels:
    """The full frame, brought `hold` of the way to what is wanted of its thumbnail. It keeps its own detail."""
    if frame.nature is Nature.VOTES:
        votes, share = np.split(resized(wanted, size_of(planes)), 2, axis=2)
        return planes + hold * share * (votes - planes)
    usable, is_depth = np.isfinite(grey(wanted + frame.planes)), frame.nature is Nature.VALUES
    own, wanted = np.nan_to_num(frame.planes), np.nan_to_num(wanted)
    matrices = _fit_recolouring(own, wanted, usable, () if is_depth else _SIGMAS)
    result = _recoloured(planes, hold * matrices)
    if is_depth:
        return np.where(has_reading(planes), result, planes)
    rest = wanted - _recoloured(own, matrices)
    rest -= as_grey(rest)  # misplaced brightness would show as a ghost
    result += hold * resized(rest, size_of(planes))
    return _within(result, planes, wanted)


class Dissolve(NamedTuple):
    """Tells when one scene has given way to another with no cut.

    A pan brings new things into view, and a fade only dims them. In a dissolve, what is followed turns into something
    else. So the small changes along the motion are added up, and the frame is compared with itself less that sum.
    """

    source: Pixels
    """At unit contrast, which a fade does not change."""
    drift: Pixels
    hold: float = 1.0
    """1 in the key's own scene, falling to 0 for good in the next."""

    @classmethod
    def at(cls, frame: Thumbnail) -> "Dissolve":
        source = shrunk(frame.source, 2 * _FITTED_PIXELS)
        source = (source - frame_mean(source)) / np.float32(variance(source) ** 0.5)
        return cls(source, np.zeros_like(source))

    def moved(self, route: Route, frame: Thumbnail) -> "Dissolve":
        source, (flow, trust) = self.at(frame).source, route.resized(size_of(self.source))
        change = source - pull(self.source, flow)
        gradual = half_at(np.square(energy(change)), _SUDDEN**4) * (trust > 0.1)
        drift = _MEMORY * gradual * (pull(self.drift, flow, cv2.INTER_LINEAR) + change)
        now, then = (blurred(one, 1.5) - blurred(one, 12) for one in (source, source - drift))
        likeness = (np.vdot(now, then) + 1e-3) / (np.linalg.norm(now) * np.linalg.norm(then) + 1e-3)
        most = self.hold if self.hold > _LETTING_GO else max(self.hold - 0.05, 0)
        return Dissolve(source, drift, min(most, float(np.interp(likeness, _SAME_SCENE, (0, 1)))))


def _within(result: Pixels, *frames: Pixels) -> Pixels:
    """In place. Nothing may overshoot the frames that it was made from."""
    return result.clip(min(one.min() for one in frames), max(one.max() for one in frames), out=result)


def _unstretched(flow: Pixels) -> Pixels:
    """0 where a patch of the key is drawn out over many times its area: the trail of something that has moved on."""
    down, across = (np.gradient(blurred(flow, 0.7), axis=axis) for axis in (0, 1))
    area = (1 + across[..., :1]) * (1 + down[..., 1:]) - across[..., 1:] * down[..., :1]
    return np.interp(area, _LEAST_AREA, (0, 1)).astype(np.float32)


def _fit_recolouring(planes: Pixels, wanted: Pixels, known: Pixels, sigmas: Sequence[float]) -> Pixels:
    """(H, W, C + 1, C): what to add for each channel's value, and for a constant. The whole frame is fitted first and
    then ever smaller regions, so that a place with nothing known follows the things around it that have its colour."""
    channels, inputs = planes.shape[2], np.dstack([planes, np.ones_like(planes[..., :1])])
    weighted, both = known * inputs, np.dstack([inputs, wanted - planes])
    moments = [(weighted.reshape(-1, channels + 1).T @ both.reshape(known.size, -1) / known.size).reshape(1, 1, -1)]
    if sigmas:
        pooled = shrunk((weighted[..., None] * both[..., None, :]).reshape(*known.shape[:2], -1), _FITTED_PIXELS)
        moments += [blurred(pooled, sigma) for sigma in sigmas]
    matrices, contrast = np.zeros((1, 1, channels + 1, channels), np.float32), variance(planes)
    for near, ridge in zip(moments, _RIDGES, strict=False):
        gram, cross = np.split(near.reshape(*near.shape[:2], channels + 1, -1), [channels + 1], axis=3)
        # A gain is charged for what it does across the region's colours, and a level for what it does to their mean.
        centre = gram[..., -1:] / (gram[..., -1:, -1:] + 1e-9)
        system = gram + np.diag([ridge * contrast] * channels + [1e-6]) + _LITTLE_SEEN**2 * centre * centre.mT
        matrices = matrices + np.linalg.solve(system, cross - gram @ matrices).astype(np.float32)
    return matrices


def _recoloured(planes: Pixels, matrices: Pixels) -> Pixels:
    if matrices.shape[:2] == (1, 1):
        return planes + planes @ matrices[0, 0, :-1] + matrices[0, 0, -1]
    *gains, offset = (resized(np.ascontiguousarray(row), size_of(planes)) for row in np.moveaxis(matrices, 2, 0))
    result = planes + offset
    for channel, gain in enumerate(gains):
        result += gain * planes[..., channel : channel + 1]
    return result


def _gamma(source: Pixels, output: Pixels) -> float:
    causes, effects = (np.log(one) - frame_mean(np.log(one)) for one in (source, output))
    return float(np.clip(np.sum(causes * effects) / (np.sum(causes * causes) + 1e-6), 0, 2))
