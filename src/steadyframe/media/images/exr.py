"""OpenEXR files. A frame is the display window of the main layer, with its alpha divided out."""

from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyframe.errors import some
from steadyframe.media.clip import ClipFrame, ClipInfo, check_size
from steadyframe.media.colour import Colour
from steadyframe.media.images.image import Header, Still, premultiplied, unpremultiplied

_MAIN_LAYERS = ("", "Composite.Combined", "Combined", "rgba", "beauty")
_OF_THE_STORAGE = ("channels", "chunkCount", "compression", "dwaCompressionLevel", "lineOrder", "tiles", "type")
"""Attributes that say how the old file was stored. Every new one is in scanlines, with lossless compression."""

Window = NDArray[np.int64]
"""The first row and column, and then the last."""


class _ExrPart(NamedTuple):
    header: dict[str, Any]
    channels: dict[str, NDArray[Any]]

    def window(self, name: str) -> Window:
        return np.array(self.header[name], np.int64)[:, ::-1]

    def displayed(self, channel: str) -> NDArray[Any]:
        return _reframed(self.channels[channel], self.window("dataWindow"), self.window("displayWindow"))


def read_exr(path: Path) -> Still:
    parts = _read_parts(path)
    homes = _homes(parts)
    colours, alpha_name = _main_channels(sorted(homes))
    main, frame = homes[colours[0]], _main_layer(parts)
    colour = Colour.of_chromaticities(main.header.get("chromaticities", ()))
    aspect = Fraction(main.header.get("pixelAspectRatio", 1)).limit_denominator(1000)
    # A later part may repeat the names, as the other eye of a stereo pair does.
    repeated = [f"{one.header.get('name')}.{name}" for one in parts for name in one.channels if homes[name] is not one]
    header: Header = {
        "premultiplied": frame.alpha is not None,
        "passes": (*sorted(homes.keys() - {*colours, alpha_name}), *repeated),
        "colour": colour,
        "pixel_aspect": aspect,
        "misread_by_version_1": bool(colour.chromaticities) or aspect != 1,
    }
    return Still(frame, 8 * main.channels[colours[0]].itemsize, header)


def write_exr(path: Path, frame: ClipFrame, info: ClipInfo, original: Path | None) -> None:
    """An `original` gives its header and, if the frame has its size, its channels' names and types and its passes."""
    import OpenEXR

    parts = _read_parts(original) if original else []
    if not (parts and _replace_main_layer(parts, frame, keep_glow=info.premultiplied)):
        count = frame.pixels.shape[2]
        names = {1: "Y", 2: "UV", 3: "RGB"}.get(count) or [f"C{index:03}" for index in range(count)]
        planes = _stored(frame, list(names), "A", keep_glow=info.premultiplied)
        header = {key: value for key, value in (parts[0].header if parts else {}).items() if "Window" not in key}
        parts = [_ExrPart(header | {"pixelAspectRatio": float(info.pixel_aspect)}, planes)]
    flat = {"compression": OpenEXR.ZIP_COMPRESSION}
    deep = {"compression": OpenEXR.ZIPS_COMPRESSION, "type": OpenEXR.deepscanline}
    written = [
        OpenEXR.Part(
            {key: value for key, value in header.items() if key not in _OF_THE_STORAGE}
            | (deep if header.get("type") in (OpenEXR.deepscanline, OpenEXR.deeptile) else flat),
            {name: np.ascontiguousarray(plane) for name, plane in channels.items()},
            header.get("name", ""),
        )
        for header, channels in parts
    ]
    try:
        OpenEXR.File(written).write(str(path))
    except RuntimeError as error:
        raise OSError(0, str(error)) from error


def _read_parts(path: Path) -> list[_ExrPart]:
    import OpenEXR

    for part in OpenEXR.File(str(path), header_only=True).parts:
        for window in ("dataWindow", "displayWindow"):
            low, high = part.header[window]
            check_size(path, *(int(b) - int(a) + 1 for a, b in zip(low, high, strict=True)))
    if not (parts := OpenEXR.File(str(path), separate_channels=True).parts):
        raise OSError("it is damaged or cut short")
    return [_ExrPart(dict(part.header), {name: one.pixels for name, one in part.channels.items()}) for part in parts]


def _homes(parts: list[_ExrPart]) -> dict[str, _ExrPart]:
    """For each channel's name, the first part that has it."""
    return {name: part for part in reversed(parts) for name in part.channels}


def _main_layer(parts: list[_ExrPart]) -> ClipFrame:
    homes = _homes(parts)
    colours, alpha_name = _main_channels(sorted(homes))
    pixels = np.dstack([homes[name].displayed(name) for name in colours]).astype(np.float32, copy=False)
    alpha = homes[alpha_name].displayed(alpha_name).astype(np.float32) if alpha_name in homes else None
    return ClipFrame(unpremultiplied(pixels, alpha) if alpha is not None and len(colours) == 3 else pixels, alpha)


def _main_channels(names: list[str]) -> tuple[list[str], str]:
    """The names of the picture's channels, and that of its alpha.

    >>> _main_channels([f"View.{layer}.{name}" for layer in ("AO", "Combined") for name in "RGB"])
    (['View.Combined.R', 'View.Combined.G', 'View.Combined.B'], 'View.Combined.A')
    """
    layers = [name[:-1] for name in names if name.rpartition(".")[2] == "R"]
    layers = [layer for layer in layers if f"{layer}G" in names and f"{layer}B" in names]
    if layers:
        layer = min(layers, key=lambda layer: (layer[:-1] not in _MAIN_LAYERS, not layer.endswith(".Combined.")))
        layer = "" if "" in layers else layer
        return [layer + name for name in "RGB"], f"{layer}A"
    others = [name for name in names if name != "A"] or names
    numbered = [f"C{index:03}" for index in range(len(others))]
    if len(others) == 1 or others == ["U", "V"] or set(others) == set(numbered):
        return numbered if set(others) == set(numbered) else others, "" if others == ["A"] else "A"
    raise OSError(f"it has the channels {some(names, 8)}, not R, G and B or a single one")


def _stored(frame: ClipFrame, colours: list[str], alpha_name: str, *, keep_glow: bool) -> dict[str, NDArray[Any]]:
    pixels, alpha = frame.pixels, frame.alpha
    if alpha is not None and len(colours) == 3:
        pixels = premultiplied(pixels, alpha, keep_glow=keep_glow)
    planes = {name: pixels[..., index] for index, name in enumerate(colours)}
    return planes if alpha is None else planes | {alpha_name: alpha}


def _replace_main_layer(parts: list[_ExrPart], frame: ClipFrame, *, keep_glow: bool) -> bool:
    """Says whether the frame fits. Pixels that have not changed keep their very bits, which dividing by alpha loses."""
    homes, old = _homes(parts), _main_layer(parts)
    if old.pixels.shape != frame.pixels.shape:
        return False
    if frame.alpha is None:  # as where the clip's alpha is opaque
        frame = ClipFrame(frame.pixels, old.alpha)
    colours, alpha_name = _main_channels(sorted(homes))
    before, after = (_stored(one, colours, alpha_name or "A", keep_glow=keep_glow) for one in (old, frame))
    for name, plane in after.items():
        part = homes.get(name, homes[colours[0]])
        if name in before:
            plane = np.where(plane == before[name], part.displayed(name), plane)
        is_half = part.channels.get(name, plane).dtype == np.float16 and np.abs(plane).max() < np.finfo(np.float16).max
        _paste(part, name, plane.astype(np.float16 if is_half else np.float32))
    return True


def _paste(part: _ExrPart, name: str, plane: NDArray[Any]) -> None:
    """Into the display window. Overscan stays, and the data window grows if the plane has anything outside it."""
    data, display = part.window("dataWindow"), part.window("displayWindow")
    if np.count_nonzero(_reframed(plane, display, data)) < np.count_nonzero(plane):
        wider = np.array([np.minimum(data[0], display[0]), np.maximum(data[1], display[1])])
        part.channels.update({other: _reframed(values, data, wider) for other, values in part.channels.items()})
        part.header["dataWindow"], data = tuple(wider[:, ::-1].astype(np.int32)), wider
    background = part.channels[name].astype(plane.dtype) if name in part.channels else None
    part.channels[name] = _reframed(plane, display, data, background)


def _reframed(values: NDArray[Any], window: Window, to: Window, background: NDArray[Any] | None = None) -> NDArray[Any]:
    """Values that fill one window, as seen through another. What they do not cover is `background`, or zero."""
    seen = np.zeros(to[1] - to[0] + 1, values.dtype) if background is None else background
    first = np.maximum(to[0], window[0])
    stop = np.maximum(np.minimum(to[1], window[1]) + 1, first)
    into, out_of = (tuple(map(slice, first - corner, stop - corner)) for corner in (to[0], window[0]))
    seen[into] = values[out_of]
    return seen
