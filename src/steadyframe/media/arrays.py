"""Frames that the caller holds, as a clip."""

import zlib
from collections.abc import Generator, Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from steadyframe.errors import SteadyframeError, option
from steadyframe.image.arrays import Form, as_floats, check_input_range, check_is_sequence, is_in_range, read_input
from steadyframe.image.pixels import Pixels
from steadyframe.media.clip import FULL_DEPTH, ClipFrame, ClipInfo, Source, frame_rate

NAME = Path("the frames in memory")


def read_frame(frame: Any) -> Pixels:
    check_input_range(pixels := read_input(frame), "give EXR files")
    return pixels


class ArrayClip(Source):
    """An array or a tensor with time first, or a list of frames.

    A source is grey or RGB in 0..1, unless it `may_be_linear` light. A clip that `holds_outputs` may have any channels
    and values.
    """

    def __init__(
        self, frames: Any, fps: float | None = None, *, holds_outputs: bool = False, may_be_linear: bool = False
    ) -> None:
        check_is_sequence(frames)
        self._frames, self._holds_outputs = frames if hasattr(frames, "shape") else list(frames), holds_outputs
        if not len(self._frames):
            raise SteadyframeError("There are no frames in memory. Give at least one.")
        self._form, first = Form.of(self._frames[0])
        self._shape, rate = first.shape, frame_rate(fps)
        self.info = ClipInfo(
            path=NAME,
            frames=len(self._frames),
            width=first.shape[1],
            height=first.shape[0],
            rate=rate,
            time_base=1 / rate,
            bits=8 * first.itemsize if first.dtype in (np.uint8, np.uint16) else FULL_DEPTH,
            # The sun may come out in any frame, so each is looked at.
            linear=may_be_linear and not all(is_in_range(read_input(frame)[::16]) for frame in self._frames),
        )

    def frames(self, start: int = 0) -> Generator[ClipFrame, None, None]:
        for index in range(start, self.info.frames):
            yield ClipFrame(self._pixels(index), None, self.time_of(index), 1 / self.info.rate)

    def time_of(self, index: int) -> Fraction:
        return index / self.info.rate

    def checksum(self, frames: range) -> int:
        checksum = 0
        for frame in self._frames[frames.start : frames.stop]:
            checksum = zlib.crc32(np.ascontiguousarray(Form.of(frame)[1]).data, checksum)
        return checksum

    def like_these(self, frames: Iterable[Pixels], count: int, *, as_floats: bool = False) -> Any:
        """`count` frames, in the kind of list, array or tensor that these came in."""
        form = self._form.of_floats() if as_floats else self._form
        written = (form.written(frame, raw=self.info.bits == FULL_DEPTH) for frame in frames)
        if isinstance(self._frames, list):
            return list(written)
        result = None
        for index, frame in enumerate(written):
            if result is None:
                shape = (count, *frame.shape)
                result = frame.new_empty(shape) if hasattr(frame, "new_empty") else np.empty(shape, frame.dtype)
            result[index] = frame
        return result

    def _pixels(self, index: int) -> Pixels:
        values = Form.of(self._frames[index])[1]
        if values.shape != self._shape:
            raise SteadyframeError(
                f"Frame {index} in memory has the shape {values.shape}, after {self._shape}. "
                "The frames of a clip must have one size."
            )
        if self._holds_outputs:
            return as_floats(values, raw=self.info.bits == FULL_DEPTH)
        pixels = read_input(values)
        if not np.isfinite(pixels).all():
            raise SteadyframeError(f"Frame {index} of the source holds NaN or infinity. Replace those values first.")
        if not self.info.linear:
            check_input_range(pixels[::16], f"give EXR files, or pass {option('kind', 'light')}")
        return pixels
