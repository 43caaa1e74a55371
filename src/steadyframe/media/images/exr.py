"""OpenEXR files. Their colour is premultiplied by alpha, and a frame's is not."""

from pathlib import Path
from typing import Any

import numpy as np

from steadyframe.errors import some
from steadyframe.media.clip import ClipFrame, check_size

_MAIN_LAYERS = ("", "Composite.Combined", "Combined", "rgba", "beauty")


def read_exr(path: Path) -> tuple[ClipFrame, int]:
    """The display window of the main layer, and the bits in its values."""
    import OpenEXR

    for part in OpenEXR.File(str(path), header_only=True).parts:
        for window in ("dataWindow", "displayWindow"):
            low, high = part.header[window]
            check_size(path, *(int(b) - int(a) + 1 for a, b in zip(low, high, strict=True)))
    parts = OpenEXR.File(str(path), separate_channels=True).parts
    if not parts:
        raise OSError("it is damaged or cut short")
    homes = {name: part for part in reversed(parts) for name in part.channels}
    colours, alpha_name = _main_channels(sorted(homes))
    planes = {name: _displayed(homes[name], name) for name in [*colours, alpha_name] if name in homes}
    pixels, alpha = np.dstack([planes[name] for name in colours]), planes.get(alpha_name)
    if alpha is not None and len(colours) == 3:
        np.divide(pixels, alpha[..., None], out=pixels, where=alpha[..., None] > 0)
    return ClipFrame(pixels, alpha), 8 * homes[colours[0]].channels[colours[0]].pixels.itemsize


def write_exr(path: Path, frame: ClipFrame, *, premultiplied: bool = False) -> None:
    """With `premultiplied`, colour where alpha is zero is kept, as a glow. Otherwise it is hidden, and goes."""
    import OpenEXR

    pixels, count = frame.pixels, frame.pixels.shape[2]
    if frame.alpha is not None and count == 3:
        pixels = pixels * np.where(frame.alpha > 0, frame.alpha, np.float32(premultiplied))[..., None]
    names = {1: "Y", 2: "UV", 3: "RGB"}.get(count) or [f"C{index:03}" for index in range(count)]
    channels = {name: pixels[..., index].copy() for index, name in enumerate(names)}
    if frame.alpha is not None:
        channels["A"] = np.ascontiguousarray(frame.alpha)
    try:
        OpenEXR.File({"compression": OpenEXR.ZIP_COMPRESSION}, channels).write(str(path))
    except RuntimeError as error:
        raise OSError(0, str(error)) from error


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


def _displayed(part: Any, channel: str) -> Any:
    """The data may cover more than the picture, or less. What it does not cover is zero."""
    (data_low, data_high), (low, high) = (
        np.array(part.header[window], np.int64)[:, ::-1] for window in ("dataWindow", "displayWindow")
    )
    shown = np.zeros(high - low + 1, np.float32)
    first = np.maximum(low, data_low)
    stop = np.maximum(np.minimum(high, data_high) + 1, first)
    into, out_of = (tuple(map(slice, first - corner, stop - corner)) for corner in (low, data_low))
    shown[into] = part.channels[channel].pixels[out_of]
    return shown
