"""How far a synthetic motion may go. It imports no torch, so that options are checked at once."""

import math
from dataclasses import dataclass

from steadyframe.errors import require


@dataclass(frozen=True, kw_only=True)
class Motion:
    """The limits of a random affine motion, each drawn uniformly either side of none. The defaults are Table 1."""

    shift_px: float = 2.0
    rotation_deg: float = 1.0
    zoom: float = 0.03
    shear_deg: float = 1.0

    def __post_init__(self) -> None:
        require(0 <= self.shift_px < math.inf, "shift_px", self.shift_px, "0 or more")
        require(0 <= self.rotation_deg <= 180, "rotation_deg", self.rotation_deg, "from 0 to 180")
        require(0 <= self.zoom < 1, "zoom", self.zoom, "at least 0 and below 1 (0.03 means 0.97x to 1.03x)")
        require(0 <= self.shear_deg < 45, "shear_deg", self.shear_deg, "at least 0 and below 45")
