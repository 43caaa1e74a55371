"""Frames that the caller holds, as a clip."""

from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

from steadyframe.image.arrays import check_input_range, read_input
from steadyframe.image.pixels import Pixels
from steadyframe.media.clip import DEFAULT_RATE, Clip, ClipFrame, ClipInfo

NAME = Path("the frames in memory")


def read_frame(frame: Any) -> Pixels:
    check_input_range(pixels := read_input(frame), "give EXR files")
    return pixels


class ArrayClip(Clip):
    def __init__(self, frames: Sequence[Any]) -> None:
        self._frames, (height, width) = frames, read_frame(frames[0]).shape[:2]
        self.info = ClipInfo(
            path=NAME, frames=len(frames), width=width, height=height, rate=DEFAULT_RATE, time_base=1 / DEFAULT_RATE
        )

    def frames(self, start: int = 0) -> Generator[ClipFrame, None, None]:
        return (ClipFrame(read_frame(self._frames[index])) for index in range(start, len(self._frames)))
