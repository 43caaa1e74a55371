"""The caller's arrays and tensors, as the filter's pixels and back."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from steadyframe.errors import SteadyframeError, option
from steadyframe.image.pixels import Pixels
from steadyframe.kinds.choosing import KINDS, find_kind
from steadyframe.kinds.evidence import LINEAR, Evidence
from steadyframe.kinds.kind import Kind

Values = NDArray[Any]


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
        if values.ndim not in (2, 3) or values.dtype.kind not in "buif" or not values.size:
            raise SteadyframeError(
                f"A frame is {values.dtype} of shape {values.shape}. Give one frame of numbers: (H, W, C) or (H, W) "
                "for an array, and (C, H, W) or (H, W) for a tensor."
            )
        last = np.moveaxis(values, 0, 2) if tensor is not None and values.ndim == 3 else np.atleast_3d(values)
        return cls(values.dtype, values.ndim == 3, tensor), last

    def read(self, values: Values, kind: Kind) -> Pixels:
        return _floats(values, raw=kind.raw)

    def written(self, output: Pixels, kind: Kind) -> Any:
        values: Values = output if self.has_channels else output[..., 0]
        if self.dtype.kind != "f":
            values = (values * _unit(self.dtype, raw=kind.raw)).round()
        values = values.astype(self.dtype, copy=False)
        if self.tensor is None:
            return values
        return self.tensor.new_tensor(np.ascontiguousarray(np.moveaxis(values, 2, 0) if self.has_channels else values))


def kind_for(name: str | None, frames: Sequence[Values], sources: Sequence[Pixels] = ()) -> Kind:
    """The named kind, fitted to these frames, or else the one that they look like."""
    if name is None and frames[0].dtype.kind in "ui" and frames[0].shape[2] == 1:
        as_they_are = Evidence([_floats(frame, raw=True) for frame in frames], sources, "0..255")
        name = "classes" if KINDS["classes"].suits(as_they_are) else "depth" if frames[0].dtype.kind == "i" else None
    usual = KINDS[name or "picture"]()
    outputs = [_floats(frame, raw=usual.raw) for frame in frames]
    seen = Evidence(outputs, sources, LINEAR if usual.linear else "0..1")
    if (name or seen.channels == 3) and not _is_logits(seen, usual):
        for frame in frames:
            check_range(frame, usual)
    return find_kind(seen, name)


def check_range(values: Values, kind: Kind) -> None:
    if values.dtype.kind != "u" and not (kind.raw or kind.linear):
        _check_range(values[::16], "A processed frame", f"Scale them, or pass another {option('kind')}.")


def read_source(frame: Any, *, linear: bool) -> Pixels | None:
    if frame is None:
        return None
    values = Form.of(frame)[1]
    if values.shape[2] not in (1, 3, 4):
        raise SteadyframeError(
            f"A source frame has {values.shape[2]} channels. Give grey or RGB: channels last for an array, and first "
            "for a tensor."
        )
    pixels = _floats(values[..., :3], raw=False)
    if not linear:
        _check_range(pixels[::16], "A source frame", f"Scale them, or pass {option('linear_source', True)}.")
    return pixels


def check_pair(source: Pixels | None, output: Pixels, usual: tuple[object, ...] | None) -> tuple[object, ...]:
    """Returns the two shapes, which every later frame must have too."""
    shapes = (None if source is None else source.shape[:2], output.shape)
    if usual not in (None, shapes):
        raise SteadyframeError(
            f"The source and the processed frame have the shapes {shapes}, after {usual}. Call flush() between clips."
        )
    return shapes


def is_finite(pixels: Pixels | None) -> bool:
    return pixels is None or math.isfinite(cv2.norm(pixels.reshape(len(pixels), -1), cv2.NORM_L1))


def _is_logits(seen: Evidence, usual: Kind) -> bool:
    return not usual.has_look and (seen.channels == 2 or seen.values.min() < -1.5)


def _check_range(values: Values, what: str, fix: str) -> None:
    if values.min() < -3 or values.max() > 4:  # models overshoot a little
        raise SteadyframeError(f"{what} runs from {values.min():.3g} to {values.max():.3g}, not 0 to 1. {fix}")


def _floats(values: Values, *, raw: bool) -> Pixels:
    if (unit := _unit(values.dtype, raw=raw)) == 1:
        return np.ascontiguousarray(values, np.float32)
    return np.multiply(values, np.float32(1 / unit), dtype=np.float32, order="C")


def _unit(dtype: np.dtype[Any], *, raw: bool) -> int:
    return 1 if raw or dtype.kind != "u" else int(np.iinfo(dtype).max)
