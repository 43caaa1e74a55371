"""The caller's arrays and tensors, as pixels and back.

Arrays are channels-last. Tensors are channels-first, unless only their last side is short enough for a picture's.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyframe.errors import SteadyframeError
from steadyframe.image.pixels import MOST_CHANNELS, Pixels

Values = NDArray[Any]

_LAYOUTS = "(H, W, C) or (H, W), or (C, H, W) for a tensor"


class Form(NamedTuple):
    """How the caller holds a frame."""

    dtype: np.dtype[Any]
    channel_axis: int | None
    tensor: Any
    """An empty tensor of the frame's type and device, or None for an array. It spares importing torch."""

    @classmethod
    def of(cls, frame: Any) -> tuple["Form", Values]:
        """With the frame's values as they are, channels last."""
        tensor = frame.new_empty(0) if hasattr(frame, "new_empty") else None
        if tensor is not None:
            frame = frame.detach().cpu()
            frame = (frame.float() if frame.is_floating_point() else frame).numpy()
        values = np.asarray(frame)
        found = f"A frame is {values.dtype} of shape {values.shape}."
        if values.ndim not in (2, 3) or values.dtype.kind not in "buif" or not values.size:
            raise SteadyframeError(f"{found} Give one frame of numbers: {_LAYOUTS}.")
        if values.ndim == 2:
            return cls(values.dtype, None, tensor), values[..., None]
        first, _, last = values.shape
        if tensor is None and last > MOST_CHANNELS >= first:
            raise SteadyframeError(f"{found} Its channels are on the wrong side: give {_LAYOUTS}.")
        axis = 2 if tensor is None or first > MOST_CHANNELS >= last else 0
        return cls(values.dtype, axis, tensor), np.moveaxis(values, axis, 2)

    def of_floats(self) -> "Form":
        """For a model's outputs, which have channels of their own."""
        axis = self.channel_axis if self.channel_axis is not None else 2 if self.tensor is None else 0
        return Form(np.dtype(np.float32), axis, None if self.tensor is None else self.tensor.float())

    def written(self, output: Pixels, *, raw: bool) -> Any:
        """The way back from `as_floats`."""
        axis = self.of_floats().channel_axis if output.shape[2] > 1 else self.channel_axis  # grey may gain colour
        values: Values = output[..., 0] if axis is None else np.moveaxis(output, 2, axis)
        if self.dtype.kind != "f":
            values = (values * (1 if raw else top_code(self.dtype))).round()
        if self.dtype.kind in "ui":
            values = values.clip(np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        values = values.astype(self.dtype, copy=False)
        return values if self.tensor is None else self.tensor.new_tensor(np.ascontiguousarray(values))


def as_floats(values: Values, *, raw: bool) -> Pixels:
    """Unsigned integers fill their type, unless they are `raw`, as depth and labels are."""
    if (unit := 1 if raw else top_code(values.dtype)) == 1:
        return np.ascontiguousarray(values, np.float32)
    return np.divide(values, np.float32(unit), dtype=np.float32, order="C")


def read_input(frame: Any) -> Pixels:
    """A frame that goes into a model: grey or RGB, less any alpha."""
    values = Form.of(frame)[1]
    if values.shape[2] not in (1, 3, 4):
        raise SteadyframeError(f"A source frame has {values.shape[2]} channels. Give grey or RGB: {_LAYOUTS}.")
    return as_floats(values[..., :3], raw=False)


def is_in_range(pixels: Pixels) -> bool:
    """0..1, with room for grain and ringing."""
    return bool(-0.5 < pixels.min() <= pixels.max() < 2)


def check_input_range(pixels: Pixels, for_light: str) -> None:
    if not is_in_range(pixels):
        raise SteadyframeError(
            f"A source frame runs from {pixels.min():.3g} to {pixels.max():.3g}, not 0 to 1. Scale the frames or, "
            f"for linear light, {for_light}."
        )


def check_is_sequence(frames: Any) -> None:
    """One picture would otherwise pass for a clip of its rows."""
    shape = tuple(getattr(frames, "shape", ()))
    if len(shape) == 3 and shape[2] <= MOST_CHANNELS:
        raise SteadyframeError(f"The shape {shape} is that of one frame. Give a list of frames, or put time first.")


def top_code(dtype: np.dtype[Any]) -> int:
    """The value that stands for 1."""
    return 1 if dtype.kind != "u" else int(np.iinfo(dtype).max)
