"""Keep a style's lines and colours through the fine stage.

A model that draws its own picture puts its lines in other places in each frame, so their mean is many faint lines in
washed-out colours. Instead, one frame in several is chosen, and its lines are carried until the next one's fade in.
Each region then gets back the contrast and the colour that it usually has, at each scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from steadyframe.filter.coupling import Coupling, ToneEstimate, solve
from steadyframe.filter.maths import energy, grey, size_of
from steadyframe.filter.motion import Step
from steadyframe.image.pixels import Pixels, blurred, resized

_OCTAVES = 5
_REGION_SIGMA = 3.0
"""In cells of the grid."""
_STIFFNESS = 30.0
_MOST_GAIN = 2.0
_WEIGHT_POWERS = (1.2, -0.6)
"""Of the block's length: the weight of a frame that is chosen, and of the others."""
_FAINT = 1e-5
_NO_SHIFT = np.zeros((1, 1, 1), np.float32)


def drawing_weights(count: int, done: int, block: int, share: float) -> list[float]:
    """For a block of `done` frames and those after it. The first frame of each block draws the lines."""
    chosen, other = (block ** (share * power) for power in _WEIGHT_POWERS)
    return [chosen if index in (0, done) else other for index in range(count)]


def contrasts_of(planes: Pixels, grid: tuple[int, int]) -> Pixels:
    """On the grid: the mean square of brightness, then of colour, for each octave."""
    return np.dstack([_contrast(band, grid) for band in _pyramid(planes)[:-1]])


@dataclass
class UsualContrast:
    """Averages `contrasts_of` along the motion. Unlike the lines themselves, it loses nothing by that."""

    _before: ToneEstimate | None = None

    def of(self, contrasts: Sequence[Pixels], steps: Sequence[Step | None], done: int) -> list[Pixels]:
        """For the first `done` frames. The next call begins after them."""
        own = [ToneEstimate(one, np.ones_like(one[..., :1])) for one in contrasts]
        couplings = [
            Coupling(_NO_SHIFT, _STIFFNESS * step.source.agreement + 1e-6, step.grid_flows) if step else None
            for step in steps
        ]
        usual, pasts = solve(own, couplings, self._before)
        self._before = pasts[done - 1]
        return usual[:done]


def restored(averaged: Pixels, usual: Pixels, share: float) -> Pixels:
    """`share` is how much of the loss to make up."""
    *bands, result = _pyramid(averaged)
    for octave, band in reversed(list(enumerate(bands))):
        size, wanted = size_of(band), usual[..., 2 * octave : 2 * octave + 2] + _FAINT
        found = _contrast(band, size_of(usual)) + _FAINT
        gains = np.minimum(1 + share * (np.sqrt(wanted / found) - 1).clip(0), _MOST_GAIN)
        of_lines, of_colour = gains[..., :1], gains[..., 1:]
        result = (
            _enlarged(result, size) + band * resized(of_colour, size) + grey(band) * resized(of_lines - of_colour, size)
        )
    return result


def _contrast(band: Pixels, grid: tuple[int, int]) -> Pixels:
    brightness = _pooled(np.square(grey(band)), grid)
    return np.dstack([brightness, (_pooled(energy(band), grid) - brightness).clip(0)])


def _pooled(squares: Pixels, grid: tuple[int, int]) -> Pixels:
    """Over a region that holds several of the band's waves."""
    return blurred(resized(squares, grid), _REGION_SIGMA * max(1, grid[0] / squares.shape[1]))


def _pyramid(planes: Pixels) -> list[Pixels]:
    """Laplacian, from the finest band to what is left."""
    bands = []
    for _ in range(_OCTAVES):
        smaller = np.atleast_3d(np.asarray(cv2.pyrDown(planes), np.float32))
        bands.append(planes - _enlarged(smaller, size_of(planes)))
        planes = smaller
    return [*bands, planes]


def _enlarged(planes: Pixels, size: tuple[int, int]) -> Pixels:
    return np.atleast_3d(np.asarray(cv2.pyrUp(planes, dstsize=size), np.float32))
