"""Hold one frame's look over the frames that follow it, or that lead up to it."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from steadyframe.filter.maths import energy, frame_mean, grey, half_at, size_of, variance
from steadyframe.filter.motion import Route
from steadyframe.filter.recolouring import fit_recolouring, recoloured
from steadyframe.filter.scene import Scene, Step
from steadyframe.image.flow import pull
from steadyframe.image.pixels import Pixels, blurred, extremes, resized, shrunk
from steadyframe.kinds.planes import Nature, Planes

LOOK_STRIDE = 16
"""At every so many frames, the look is taken anew from the frame in hand."""
ITS_OWN = np.zeros((0, 0, 0), np.float32)
"""The look of a key frame."""
_PIXELS = 8000
_SIGMAS = (6.0, 1.0)
_DARK = 0.02
_HALF_KNOWN = 0.05
_OUTLIER = 9.0


class View(NamedTuple):
    """A frame, small."""

    source: Pixels
    planes: Pixels
    is_lit: bool
    """Whether it fades when the source does."""

    @classmethod
    def of(cls, scene: Scene, planes: Planes) -> "View":
        source = shrunk(scene.guide, _PIXELS)
        is_lit = planes.nature is Nature.TEXTURE and scene.full is not None
        return cls(source, resized(planes.values, size_of(source)).copy(), is_lit)


class Hold(NamedTuple):
    """The way back to a frame whose look is known. The way is carried and not the picture, which would blur."""

    reference: View
    flow: Pixels
    followed: Pixels

    @classmethod
    def at(cls, view: View, look: Pixels) -> "Hold":
        still = np.zeros((*look.shape[:2], 2), np.float32)
        return cls(view._replace(planes=look.astype(np.float32)), still, np.ones_like(still[..., :1]))

    def moved(self, route: Route) -> "Hold":
        """One frame further from the reference."""
        size = size_of(self.flow)
        step = resized(route.flow, size) * np.divide(size, size_of(route.flow), dtype=np.float32)
        flow, followed = (pull(one, step, cv2.INTER_LINEAR) for one in (self.flow, self.followed))
        return Hold(self.reference, flow + step, np.minimum(followed, resized(route.trust, size)))

    def recolouring(self, view: View) -> tuple[Pixels, Pixels]:
        """The matrices that give this frame the look, and the look as it is here."""
        source, wanted = (pull(one, self.flow) for one in self.reference[:2])
        then, now = (grey(one).clip(0) + _DARK for one in (source, view.source))
        mismatch = energy(view.source + _DARK - (source + _DARK) * blurred(now, 3) / blurred(then, 3))
        known = self.followed * np.square(half_at(blurred(mismatch, 0.7), _HALF_KNOWN**2))
        if view.is_lit:
            wanted = (wanted + _DARK) * (now / then) ** _gamma(then, grey(wanted).clip(0) + _DARK) - _DARK
        for _ in range(2):  # an edge that the motion has misplaced stands out from a fit to the whole frame
            misfit = energy(wanted - recoloured(view.planes, fit_recolouring(view.planes, wanted, known, ())))
            usual = float(np.sum(known * np.sqrt(misfit)) / (known.sum() + 1e-6)) ** 2
            misfit = np.minimum(misfit, energy(wanted - view.planes))  # what needs no change is no error
            known *= half_at(misfit, _OUTLIER * usual + 1e-4 * variance(view.planes))
        matrices = fit_recolouring(view.planes, wanted, known, _SIGMAS)
        guessed = recoloured(view.planes, matrices)
        ends = [*extremes(view.planes), *extremes(self.reference.planes)]
        return matrices, (guessed + known * (wanted - guessed)).clip(min(ends), max(ends))


@dataclass
class Holder:
    """For one shot. It does nothing until it is given a look."""

    _hold: Hold | None = None

    @property
    def is_holding(self) -> bool:
        return self._hold is not None

    def held(self, planes: Planes, scene: Scene, step: Step | None, index: int, look: Pixels | None) -> Pixels:
        if look is None and self._hold is None:
            return planes.values
        view = View.of(scene, planes)
        if look is not None:
            self._hold = Hold.at(view, look if look.size else view.planes)
        elif self._hold and step:
            self._hold = self._hold.moved(step.back)
        assert self._hold
        matrices, look = self._hold.recolouring(view)
        if index % LOOK_STRIDE == 0:
            self._hold = Hold.at(view, look)
        values, ends = (
            recoloured(planes.values, matrices),
            [*extremes(planes.values), *extremes(self._hold.reference.planes)],
        )
        return values.clip(min(ends), max(ends), out=values)


def _gamma(source: Pixels, output: Pixels) -> float:
    causes, effects = (np.log(one) - frame_mean(np.log(one)) for one in (source, output))
    return float(np.clip(np.sum(causes * effects) / (np.sum(causes * causes) + 1e-6), 0, 2))
