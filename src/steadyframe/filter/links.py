"""Follow one shot's output from frame to frame, and find the flicker in each step."""

from dataclasses import dataclass

from steadyframe.filter.broad import Link
from steadyframe.filter.flicker import find_flicker
from steadyframe.filter.maths import size_of
from steadyframe.filter.response import Evidence
from steadyframe.filter.scene import Scene, Step
from steadyframe.image.pixels import Pixels, resized


@dataclass
class Linker:
    has_source: bool
    _known: Evidence | None = None
    _last: Pixels | None = None

    def add(self, planes: Pixels, scene: Scene, step: Step | None) -> Link | None:
        """The link to the frame before, if there is one."""
        earlier, self._last = self._last, resized(planes, size_of(scene.guide)).copy()
        if earlier is None or step is None:
            self._known = Evidence() if self.has_source else None
            return None
        flicker, self._known = find_flicker(earlier, self._last, step, self._known)
        return step, flicker
