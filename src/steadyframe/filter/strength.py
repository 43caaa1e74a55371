"""The filter's strength and reach. It imports no NumPy, so that `--help` can show them at once."""

import math
from dataclasses import dataclass

from steadyframe.errors import require

DEFAULT_SMOOTH = 0.8
DEFAULT_LOOKAHEAD = 20
MOST_LOOKAHEAD = 250
MOST_STIFFNESS = 800.0
"""Of the broad stage's coupling between neighbouring frames, at the default strength."""
HISTORY = 16
"""How many past steps count toward the estimate of how much flicker there is."""
KEY_STRIDE = 16
"""A key frame's colours are stored anew at every so many frames."""

_MOST_IN_BLOCK = 7
_MOST_FINE_LOOKAHEAD = 3
_DECAYS = 3.5


def check_smooth(smooth: float) -> None:
    require(0 <= smooth <= 1, "smooth", smooth, "from 0 to 1")


def strength_of(smooth: float) -> float:
    """The factor on every stiffness.

    >>> [round(strength_of(smooth), 1) for smooth in (0, 0.5, DEFAULT_SMOOTH, 1)]
    [0.0, 0.3, 1.0, 9.6]
    """
    return smooth / (1.03 - smooth) * (1.03 - DEFAULT_SMOOTH) / DEFAULT_SMOOTH


@dataclass(frozen=True)
class Schedule:
    """How the frames that may be waited for are shared between the stages."""

    strength: float
    lookahead: int

    @property
    def block(self) -> int:
        """Frames are solved this many at a time, so that the pass back in time serves several."""
        return min(max(1, (self.lookahead + 1) // 3), _MOST_IN_BLOCK)

    @property
    def fine_lookahead(self) -> int:
        return min(self.lookahead + 1 - self.block, _MOST_FINE_LOOKAHEAD)

    @property
    def reach(self) -> int:
        """How many frames a block's settings are found from."""
        return HISTORY + self.lookahead + 1

    @property
    def warm_up(self) -> int:
        """A frame's influence falls by a factor of e in as many frames as the root of the stiffness."""
        return max(math.ceil(_DECAYS * math.sqrt(MOST_STIFFNESS * self.strength)), KEY_STRIDE) + HISTORY
