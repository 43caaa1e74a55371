"""Find, read and write still images at their full depth."""

import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from steadyframe.errors import SteadyframeError
from steadyframe.image.pixels import Pixels, to_integers
from steadyframe.media.clip import MAX_PIXELS, ClipFrame, check_size
from steadyframe.media.colour import Colour
from steadyframe.media.images.exr import read_exr

LINEAR_SUFFIXES = {".exr", ".hdr"}
STILL_SUFFIXES = {".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp", *LINEAR_SUFFIXES}

Array = NDArray[Any]

_PNG_HEADER_BYTES = 33

_UPRIGHT: dict[int, Callable[[Array], Array]] = {  # by EXIF orientation
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, -1),
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: np.rot90,
}


class Still(NamedTuple):
    frame: ClipFrame
    bits: int
    palette: bytes | None = None


def find_files(folder: Path, suffixes: set[str], pattern: str = "**/*") -> list[Path]:
    """The files with these suffixes, in natural order, passing over hidden files and folders."""
    found = [
        path
        for path in folder.glob(pattern)
        if path.suffix.lower() in suffixes
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and path.is_file()
    ]
    return sorted(found, key=_natural_order)


def is_linear(path: Path) -> bool:
    return path.suffix.lower() in LINEAR_SUFFIXES


def is_animated(path: Path) -> bool:
    if path.suffix.lower() not in (".png", ".webp"):
        return False
    with _read_errors(path):
        _check_header(path)
        with Image.open(path) as image:
            return getattr(image, "is_animated", False)


def read_still(path: Path) -> Still:
    """Grey comes as one channel. Integer formats come as 0..1, and float formats as they are."""
    with _read_errors(path):
        frame, bits = read_exr(path) if path.suffix.lower() == ".exr" else _as_frame(_read_with_opencv(path))
        labels, palette = _read_labels(path) if path.suffix.lower() == ".png" else (None, None)
    if bits > 8 and not all(np.isfinite(values).all() for values in (frame.pixels, frame.alpha) if values is not None):
        raise SteadyframeError(f"{path} holds NaN or infinite values. Repair or remove it.")
    return Still(replace(frame, labels=labels), bits, palette)


def colour_of_still(path: Path) -> Colour:
    """With its ICC profile, if that is for RGB and says more than an untagged file would."""
    with suppress(UnidentifiedImageError), Image.open(path) as image:
        profile = image.info.get("icc_profile") or b""
        if profile[16:20] == b"RGB " and b"sRGB" not in profile.replace(b"\0", b""):
            return Colour(icc_profile=profile)
    return Colour()


def write_png(path: Path, frame: ClipFrame, bits: int, icc_profile: bytes = b"") -> None:
    planes = frame.pixels[..., ::-1]
    if frame.alpha is not None:
        planes = np.dstack([np.broadcast_to(planes, (*frame.alpha.shape, 3)), frame.alpha])
    content = cv2.imencode(".png", to_integers(planes, bits))[1].tobytes()
    if icc_profile and planes.shape[2] > 1:
        chunk = b"iCCP" + b"ICC profile\0\0" + zlib.compress(icc_profile)
        chunk = (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
        content = content[:_PNG_HEADER_BYTES] + chunk + content[_PNG_HEADER_BYTES:]
    path.write_bytes(content)


def write_labels(path: Path, frame: ClipFrame, palette: bytes) -> None:
    """An indexed PNG or, for more labels than that can hold, a 16-bit grey one."""
    assert frame.labels is not None
    indexed = len(palette) <= 3 * 256 and frame.labels.max() < 256
    image = Image.fromarray(frame.labels[..., 0].astype(np.uint8 if indexed else np.uint16))
    if indexed:
        image.putpalette(palette)
    image.save(path, "PNG")


@contextmanager
def _read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, cv2.error) as error:
        if getattr(error, "code", None) == cv2.Error.StsNoMem:
            raise
        raise SteadyframeError(f"{path} cannot be read as an image ({error}). Replace or remove it.") from error


def _as_frame(values: Array) -> tuple[ClipFrame, int]:
    pixels = np.atleast_3d(values).astype(np.float32, order="C")
    if values.dtype.kind != "f":
        pixels /= np.iinfo(values.dtype).max
    has_alpha = pixels.shape[2] in (2, 4)
    frame = ClipFrame(pixels[..., :-1].copy(), pixels[..., -1].copy()) if has_alpha else ClipFrame(pixels)
    return frame, values.itemsize * 8


def _natural_order(path: Path) -> list[list[int | str]]:
    return [
        [int(piece) if index % 2 else piece.casefold() for index, piece in enumerate(re.split(r"(\d+)", part))]
        for part in path.parts
    ]


def _read_with_opencv(path: Path) -> Array:
    orientation = _check_header(path)
    values = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED) if path.stat().st_size else None
    if values is None:
        raise OSError("it is damaged, cut short or in another format")
    if path.suffix.lower() in (".tif", ".tiff") and values.dtype == np.uint8 and values.shape[2:] == (4,):
        with Image.open(path) as image:  # OpenCV multiplies these by their alpha, and gives CMYK one
            return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
    if values.ndim == 3 and values.shape[2] > 2:
        values = values[..., [2, 1, 0, 3][: values.shape[2]]]
    return _UPRIGHT[orientation](values) if orientation in _UPRIGHT else values


def _read_labels(path: Path) -> tuple[Pixels | None, bytes | None]:
    """An indexed image's indices and its palette."""
    with Image.open(path) as image:
        if image.mode != "P":
            return None, None
        return np.asarray(ImageOps.exif_transpose(image), np.float32)[..., None], bytes(image.getpalette() or ())


def _check_header(path: Path) -> int:
    """Refuse an image that is too large, and return the EXIF orientation that OpenCV leaves to us."""
    if path.suffix.lower() == ".hdr":
        with path.open("rb") as file:
            if size := re.search(rb"\n[-+]Y (\d+) [-+]X (\d+)", file.read(65536)):
                check_size(path, int(size[2]), int(size[1]))
        return 1
    try:
        with Image.open(path) as header:
            check_size(path, *header.size)
            if header.format == "TIFF" or "exif" not in header.info:  # libtiff turns its images itself
                return 1
            return header.getexif().get(ExifTags.Base.Orientation, 1)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise SteadyframeError(f"{path} is past the limit of {MAX_PIXELS:,} pixels. Scale it down.") from None
    except UnidentifiedImageError:  # OpenCV reads more kinds of TIFF than Pillow does
        return 1
