"""Which pixel of the frame before each pixel came from: found in a clip, or synthesized for a still."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from steadyframe.image.flow import estimate_flow, guide_of, is_cut, pull, stays_inside, stays_visible
from steadyframe.image.pixels import Pixels

_FLOW_PIXELS = 960 * 540
_EDGE_PX = 4


class Correspondence(NamedTuple):
    flow: Pixels
    visible: NDArray[np.bool_]

    def mask(self, like: Pixels) -> Pixels:
        """(H, W, 1) at this picture's size: 1 where the pixel could be seen in the frame before."""
        visible = self.visible.astype(np.float32)
        return np.atleast_3d(np.asarray(cv2.resize(visible, like.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)))


class Follower:
    """Takes a shot's frames in turn."""

    def __init__(self, *, linear: bool) -> None:
        self._linear = linear
        self._guide: Pixels | None = None

    def __call__(self, frame: Pixels) -> Correspondence | None:
        """None for the first frame, and at a cut."""
        earlier, later = self._guide, guide_of(frame, _FLOW_PIXELS, linear=self._linear)
        self._guide = later
        if earlier is None:
            return None
        back = estimate_flow(later, earlier)
        if is_cut(later, earlier, back):
            return None
        return Correspondence(back, stays_visible(back, estimate_flow(earlier, later)))


class Nudge(NamedTuple):
    shift_px: tuple[float, float] = (0, 0)
    rotation_deg: float = 0
    zoom: float = 1
    noise_sigma: float = 0


NEXT_FRAME = Nudge(shift_px=(1.3, -0.6), rotation_deg=0.3, zoom=0.995, noise_sigma=0.01)


def nudged(still: Pixels, nudge: Nudge, random: np.random.Generator) -> tuple[Pixels, Correspondence]:
    """The frame that would follow `still`, and the motion that leads to it."""
    height, width = still.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), nudge.rotation_deg, nudge.zoom) - np.eye(2, 3)
    grid = np.dstack(np.meshgrid(np.arange(width), np.arange(height)))
    flow = (grid @ matrix[:, :2].T + matrix[:, 2] + nudge.shift_px).astype(np.float32)
    is_grey = np.ptp(still, axis=2).max() < 1 / 255  # black and white film has no coloured grain
    grain = random.standard_normal((height, width, 1 if is_grey else still.shape[2]), np.float32)
    twin = (pull(still, flow) + np.float32(nudge.noise_sigma) * grain).clip(0, max(1.0, float(still.max())))
    return twin, Correspondence(flow, stays_inside(flow, margin_px=min(_EDGE_PX, min(height, width) // 4)))


def filmed(still: Pixels, random: np.random.Generator) -> tuple[Pixels, Pixels, Correspondence]:
    """Two frames that a camera might have taken of `still`, and the motion between them.

    Both are softened and both get grain. Otherwise a steady model would answer to one being sharper and cleaner.
    """
    soft = np.atleast_3d(np.asarray(cv2.blur(still, (2, 2), borderType=cv2.BORDER_REPLICATE), np.float32))
    earlier, _ = nudged(soft, Nudge(noise_sigma=NEXT_FRAME.noise_sigma), random)
    return earlier, *nudged(soft, NEXT_FRAME, random)
