"""An output as the filter sees it."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from steadyframe.image.pixels import Pixels

_CERTAIN_LOGIT = 4.0
_MARGIN = 1 / (1 + np.exp(_CERTAIN_LOGIT)).item()


class Nature(Enum):
    TEXTURE = auto()
    """Has a tone that can drift, and fine contrast that must not fade."""
    VALUES = auto()
    """Really changes as things move, and has edges across which nothing may be averaged."""
    VOTES = auto()
    """Says how sure the model is of something. It is averaged and nothing else."""


class Planes(NamedTuple):
    values: Pixels
    """About 0..1."""
    nature: Nature
    labels: tuple[int, ...] = ()
    """What each channel votes for, where that differs between frames. A label that is left out has no votes."""
    is_key: bool = False
    """Whether it is to stay as it is, and draw its neighbours toward it."""


def opacity_as_votes(opacity: Pixels) -> Planes:
    """Log-odds. Their mean sides with the frames that are sure, where a mean of opacities would be grey."""
    inside = _MARGIN + (1 - 2 * _MARGIN) * opacity.clip(0, 1)
    return Planes(0.5 + np.log(inside / (1 - inside)) / (2 * _CERTAIN_LOGIT), Nature.VOTES)


def opacity_of(votes: Planes) -> Pixels:
    inside = 1 / (1 + np.exp(_CERTAIN_LOGIT * (1 - 2 * votes.values)))
    # Rounding must not leave a trace of 1e-7 in an empty matte.
    return ((inside - 0.5) * (1.00001 / (1 - 2 * _MARGIN)) + 0.5).clip(0, 1)
