"""The options of `run`, apart from the models. The command checks them before it spends seconds on importing torch."""

from dataclasses import dataclass
from pathlib import Path

from steadyframe.errors import option, require
from steadyframe.filter.strength import check_smooth
from steadyframe.kinds.detect import check_kind
from steadyframe.media.inputs import check_clip
from steadyframe.models.naming import check_device
from steadyframe.render.delivery import Delivery
from steadyframe.render.presenting import check_cutout


@dataclass(frozen=True, kw_only=True)
class RunOptions(Delivery):
    source: Path
    kind: str | None
    smooth: float
    cutout: bool
    tile: int | None
    fps: float | None
    device: str | None

    def __post_init__(self) -> None:
        check_smooth(self.smooth)
        check_kind(self.kind)
        require(self.tile is None or self.tile >= 32, "tile", self.tile, "32 or more")
        check_device(self.device)
        check_clip(self.source, self.fps)
        if self.cutout:
            require(self.kind in (None, "matte"), "kind", self.kind, f"matte for {option('cutout', True)}")
            check_cutout(self.output, self.codec)
        self.check(self.source)
