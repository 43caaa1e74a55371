"""Warping error (Lai et al. 2018): what still changes between two frames once the source's motion is taken out.

Drift is the same over frames far apart, which the error of neighbours cannot see.
"""

import itertools
from collections.abc import Sequence

import cv2
import numpy as np

from steadyframe.image.correspondence import Correspondence
from steadyframe.image.flow import estimate_flow, is_cut, pull, stays_visible
from steadyframe.image.pixels import Pixels, blurred, resized
from steadyframe.kinds.comparison import Sums, total
from steadyframe.kinds.kind import Change, Kind

_REGION_SIGMA = 2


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


def drift(guides: Sequence[Pixels], clips: Sequence[Sequence[Pixels]], gaps: Sequence[int]) -> dict[int, list[float]]:
    """For each gap, each clip's RMS change between frames that far apart, along the motion of the guides.

    A gap that no path spans is left out. Real change counts too, so a source sets the floor.
    """
    size = guides[0].shape[1::-1]
    small = [[resized(frame, size) for frame in clip] for clip in clips]
    steps = [_step(*pair) for pair in itertools.pairwise(guides)]
    sums = {gap: np.zeros(len(clips) + 1) for gap in gaps}
    for later in range(1, len(guides)):
        flow, visible = np.zeros_like(steps[0][0]), np.ones_like(steps[0][1])
        for gap in range(1, min(later, max(gaps)) + 1):
            step, seen = steps[later - gap]
            visible = visible * (pull(seen, flow, cv2.INTER_LINEAR) > 0.99)
            flow = flow + pull(step, flow, cv2.INTER_LINEAR)
            if gap in sums:
                changes = (clip[later] - pull(clip[later - gap], flow, cv2.INTER_LINEAR) for clip in small)
                sums[gap] += [*(_regional_energy(change, visible) for change in changes), visible.sum()]
    return {gap: np.sqrt(total[:-1] / total[-1]).tolist() for gap, total in sums.items() if total[-1]}


def _step(earlier: Pixels, later: Pixels) -> tuple[Pixels, Pixels]:
    back, ahead = estimate_flow(later, earlier), estimate_flow(earlier, later)
    visible = stays_visible(back, ahead) & (not is_cut(later, earlier, back))
    return back, visible[..., None].astype(np.float32)


def _regional_energy(change: Pixels, visible: Pixels) -> float:
    regional = blurred(change * visible, _REGION_SIGMA) / (blurred(visible, _REGION_SIGMA) + 1e-6)
    return float(np.sum(visible * np.square(regional))) / change.shape[2]
