"""How the frames that may be waited for are shared out."""

import math
from dataclasses import dataclass

import numpy as np

from steadyframe.filter.broad import HISTORY
from steadyframe.filter.holding import LOOK_STRIDE
from steadyframe.filter.springs import MOST_STIFFNESS
from steadyframe.image.pixels import Pixels

_MOST_IN_BLOCK = 7
_MOST_FINE_LOOKAHEAD = 3
_DECAYS = 3.5


@dataclass(frozen=True)
class Schedule:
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
        """The frames from which a block's settings are found."""
        return HISTORY + self.lookahead + 1

    @property
    def warm_up(self) -> int:
        """What a frame says fades by a factor of e in as many frames as the root of the stiffness."""
        return max(math.ceil(_DECAYS * math.sqrt(MOST_STIFFNESS * self.strength)), LOOK_STRIDE) + HISTORY

    def fine_stiffness(self, usual: Pixels) -> Pixels:
        """A frame with no future to back it would be outweighed by the past, and lag."""
        stiffness = usual * np.float32(self.strength)
        return stiffness if self.lookahead else np.asarray(np.sqrt(stiffness + 0.25) - 0.5, np.float32)
