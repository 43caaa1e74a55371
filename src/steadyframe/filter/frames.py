"""Check the frames that are pushed into the filter, and find their kind."""

import math
from collections.abc import Sequence
from typing import Any

import cv2

from steadyframe.errors import SteadyframeError, option
from steadyframe.image.arrays import Values, as_floats, check_input_range, read_input
from steadyframe.image.pixels import Pixels
from steadyframe.kinds.detect import KINDS, find_kind
from steadyframe.kinds.evidence import LINEAR, Evidence
from steadyframe.kinds.kind import Kind


def kind_for(name: str | None, frames: Sequence[Values], sources: Sequence[Pixels] = ()) -> Kind:
    """The named kind, fitted to these frames, or else the one that they look like."""
    if name is None and frames[0].dtype.kind in "ui" and frames[0].shape[2] == 1:
        as_they_are = Evidence([as_floats(frame, raw=True) for frame in frames], sources, "0..255")
        name = "classes" if KINDS["classes"].suits(as_they_are) else "depth" if frames[0].dtype.kind == "i" else None
    usual = KINDS[name or "picture"]()
    outputs = [as_floats(frame, raw=usual.raw) for frame in frames]
    seen = Evidence(outputs, sources, LINEAR if usual.linear else "0..1")
    if (name or seen.channels == 3) and not _is_logits(seen, usual):
        for frame in frames:
            check_range(frame, usual)
    return find_kind(seen, name)


def check_range(values: Values, kind: Kind) -> None:
    if values.dtype.kind == "u" or kind.raw or kind.linear:
        return
    low, high = values[::16].min(), values[::16].max()
    if low < -3 or high > 4:  # models overshoot
        raise SteadyframeError(
            f"A processed frame runs from {low:.3g} to {high:.3g}, not 0 to 1. Scale the frames, or pass another "
            f"{option('kind')}."
        )


def read_source(frame: Any, *, linear: bool) -> Pixels | None:
    if frame is None:
        return None
    pixels = read_input(frame)
    if not linear:
        check_input_range(pixels[::16], f"pass {option('linear_source', True)}")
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
