"""Flicker from stills alone: f(T x) against T f(x), for each kind of small motion."""

from collections.abc import Iterable

import numpy as np

from steadyframe.image.correspondence import Nudge, nudged
from steadyframe.image.pixels import Pixels
from steadyframe.metrics.viewer import Viewer
from steadyframe.metrics.warping import WarpingError

NUDGES = {
    "pixel_shift": Nudge(shift_px=(1, 1)),  # needs no interpolation, so it has no floor
    "subpixel_shift": Nudge(shift_px=(0.5, 0.25)),
    "rotation": Nudge(rotation_deg=0.5),
    "zoom": Nudge(zoom=0.985),
    "noise": Nudge(noise_sigma=0.01),
}


def equivariance_errors(viewer: Viewer, stills: Iterable[Pixels]) -> dict[str, float]:
    errors, random = {name: WarpingError(viewer.kind) for name in NUDGES}, np.random.default_rng(0)
    for still in stills:
        output = viewer(still)
        for name, error in errors.items():
            twin, motion = nudged(still, NUDGES[name], random)
            error.add(output, viewer(twin), motion)
    return {name: viewer.kind.flicker(error.change) for name, error in errors.items()}
