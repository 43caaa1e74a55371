"""Frames that the caller holds, as a clip."""

from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from steadyframe.errors import SteadyframeError
from steadyframe.image.pixels import Pixels
from steadyframe.media.clip import DEFAULT_RATE, Clip, ClipInfo
from steadyframe.media.frame import ClipFrame

NAME = Path("the frames in memory")


def read_frame(frame: Any) -> Pixels:
    """An array is channels-last and a tensor channels-first. Floats are 0..1, and integers fill their type."""
    is_tensor = hasattr(frame, "detach")
    if is_tensor:
        frame = frame.detach().cpu()
        frame = (frame.float() if frame.is_floating_point() else frame).numpy()
    values = np.asarray(frame)
    shape = values.shape
    values = np.moveaxis(values, 0, -1) if is_tensor and values.ndim == 3 else np.atleast_3d(values)
    if len(shape) not in (2, 3) or values.shape[2] not in (1, 3, 4) or values.dtype.kind not in "uf" or not values.size:
        raise SteadyframeError(
            f"A frame is {values.dtype} of shape {shape}. Give a sequence of grey or RGB frames, as floats or unsigned "
            "integers: (H, W, C) for arrays, and (C, H, W) for tensors."
        )
    pixels = np.ascontiguousarray(values[..., :3], np.float32)
    if values.dtype.kind == "u":
        return pixels / np.float32(np.iinfo(values.dtype).max)
    if not -0.5 < pixels.min() <= pixels.max() < 2:
        raise SteadyframeError(
            f"A frame runs from {pixels.min():.3g} to {pixels.max():.3g}, but floats must lie in 0..1. Scale them, or "
            "give linear light as EXR files."
        )
    return pixels


class InMemory(Clip):
    def __init__(self, frames: Sequence[Any]) -> None:
        self._frames, (height, width) = frames, read_frame(frames[0]).shape[:2]
        self.info = ClipInfo(
            path=NAME, frames=len(frames), width=width, height=height, rate=DEFAULT_RATE, time_base=1 / DEFAULT_RATE
        )

    def frames(self, start: int = 0) -> Generator[ClipFrame, None, None]:
        return (ClipFrame(read_frame(self._frames[index])) for index in range(start, len(self._frames)))
