"""What the reader of any image format gives, and the steps that the readers share."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from steadyframe.image.pixels import Pixels
from steadyframe.media.clip import ClipFrame
from steadyframe.media.colour import Colour

_UPRIGHT: dict[int, Callable[[NDArray[Any]], NDArray[Any]]] = {
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, -1),
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: np.rot90,
}


class Header(TypedDict, total=False):
    """The fields of `ClipInfo` that an image may state."""

    linear: bool
    palette: bytes
    premultiplied: bool
    pixel_aspect: Fraction
    colour: Colour
    passes: tuple[str, ...]
    misread_by_version_1: bool


class Still(NamedTuple):
    frame: ClipFrame
    bits: int
    header: Header


def as_frame(values: NDArray[Any], bits: int = 0, *, premultiplied: bool = False) -> ClipFrame:
    """From grey or RGB, with alpha last if there is any. Integers of `bits` are scaled to 0..1."""
    pixels = np.atleast_3d(values).astype(np.float32, order="C")
    if values.dtype.kind != "f":
        pixels /= np.iinfo(values.dtype).max if bits in (0, 8 * values.itemsize) else 2**bits - 1
    if pixels.shape[2] not in (2, 4):
        return ClipFrame(pixels)
    colour, alpha = pixels[..., :-1].copy(), pixels[..., -1].copy()
    if premultiplied:
        colour = unpremultiplied(colour, alpha)
    return ClipFrame(colour.clip(max=1) if premultiplied and values.dtype.kind != "f" else colour, alpha)


def unpremultiplied(colour: Pixels, alpha: Pixels) -> Pixels:
    """Colour where alpha is zero stays as it is."""
    return np.divide(colour, alpha[..., None], out=colour.copy(), where=alpha[..., None] > 0)


def premultiplied(colour: Pixels, alpha: Pixels, *, keep_glow: bool = True) -> Pixels:
    return colour * np.where(alpha > 0, alpha, np.float32(keep_glow))[..., None]


def upright(values: NDArray[Any], orientation: int) -> NDArray[Any]:
    """By the orientation tag of EXIF and TIFF."""
    return _UPRIGHT[orientation](values) if orientation in _UPRIGHT else values
