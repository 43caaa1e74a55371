"""Find the size of frame at which a model sees things."""

from steadyframe.image.pixels import Pixels
from steadyframe.media.sources import Material
from steadyframe.metrics.viewer import Viewer


def find_scene_px(viewer: Viewer, frames: list[Pixels], shown: Material) -> int:
    return min(256, max(32, min(min(frame.shape[:2]) for frame in frames) // 16 * 16))
