"""Warping error (Lai et al. 2018): what still changes between two frames once the source's motion is taken out."""

import numpy as np

from steadyframe.image.correspondence import Correspondence
from steadyframe.image.pixels import Pixels
from steadyframe.kinds.kind import Change, Kind
from steadyframe.kinds.sums import Sums, total


class WarpingError:
    """Sums over pairs of frames."""

    def __init__(self, kind: Kind) -> None:
        self._kind = kind
        self._pairs, self._values, self._error, self._variance = 0, 0.0, 0.0, 0.0
        self._parts: Sums | float = 0.0

    def add(self, earlier: Pixels, later: Pixels, motion: Correspondence) -> None:
        visible = motion.mask(later)
        change = self._kind.change(earlier, later, motion.flow) * visible
        self._pairs += 1
        self._values += total(visible) * change.shape[2]
        self._error += total(np.square(change))
        self._variance += self._kind.variance(later)
        self._parts += self._kind.parts_of(change)

    @property
    def change(self) -> Change:
        values = max(self._values, 1)
        return Change(self._error / values, self._variance / max(self._pairs, 1), np.asarray(self._parts) / values)
