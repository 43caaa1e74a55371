"""The caller's arrays and tensors, as pixels and back. Arrays are channels-last and tensors channels-first."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyframe.errors import SteadyframeError
from steadyframe.image.pixels import MOST_CHANNELS, Pixels

Values = NDArray[Any]

_LAYOUTS = "(H, W, C) or (H, W) for an array, and (C, H, W) or (H, W) for a tensor"


class Form(NamedTuple):
    dtype: np.dtype[Any]
    has_channels: bool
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
        last = np.moveaxis(values, 0, 2) if tensor is not None and values.ndim == 3 else np.atleast_3d(values)
        if last.shape[2] > MOST_CHANNELS >= values.shape[0 if tensor is None else -1]:
            raise SteadyframeError(f"{found} Its channels are on the wrong side: give {_LAYOUTS}.")
        return cls(values.dtype, values.ndim == 3, tensor), last

    def written(self, output: Pixels, *, raw: bool) -> Any:
        """The way back from `as_floats`."""
        values: Values = output if self.has_channels else output[..., 0]
        if self.dtype.kind != "f":
            values = (values * _unit(self.dtype, raw=raw)).round()
        values = values.astype(self.dtype, copy=False)
        if self.tensor is None:
            return values
        return self.tensor.new_tensor(np.ascontiguousarray(np.moveaxis(values, 2, 0) if self.has_channels else values))


def as_floats(values: Values, *, raw: bool) -> Pixels:
    """Unsigned integers fill their type, unless they are `raw`, as depth and labels are."""
    if (unit := _unit(values.dtype, raw=raw)) == 1:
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


def _unit(dtype: np.dtype[Any], *, raw: bool) -> int:
    return 1 if raw or dtype.kind != "u" else int(np.iinfo(dtype).max)
