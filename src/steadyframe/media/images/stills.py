"""Find still images, and read them at their full depth."""

import io
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from steadyframe.errors import SteadyframeError
from steadyframe.media.clip import MAX_PIXELS, check_size
from steadyframe.media.colour import Colour
from steadyframe.media.images import png
from steadyframe.media.images.exr import read_exr
from steadyframe.media.images.image import Header, Still, as_frame, upright
from steadyframe.media.images.tiff import TIFF_SUFFIXES, colour_of_tiff, read_tiff

LINEAR_SUFFIXES = {".exr", ".hdr"}
STILL_SUFFIXES = {".png", ".jpg", ".jpeg", ".webp", ".bmp", ".dpx", ".tga", *TIFF_SUFFIXES, *LINEAR_SUFFIXES}

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_BAD_EXIF = (SyntaxError, ValueError, OSError, struct.error)


def find_files(folder: Path, suffixes: set[str], pattern: str = "**/*") -> list[Path]:
    """The files with these suffixes, in natural order, passing over hidden files and folders."""
    found = [
        path
        for path in folder.glob(pattern)
        if path.suffix.lower() in suffixes
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and path.is_file()
    ]
    return sorted(found, key=lambda path: [natural_order(part) for part in path.parts])


def natural_order(name: str) -> list[int | str]:
    """A key that sorts 9 before 10."""
    return [int(piece) if index % 2 else piece.casefold() for index, piece in enumerate(re.split(r"(\d+)", name))]


def is_linear(path: Path) -> bool:
    return path.suffix.lower() in LINEAR_SUFFIXES


def is_animated(path: Path) -> bool:
    if path.suffix.lower() not in (".png", ".webp"):
        return False
    with _read_errors(path), _opened(path, path.read_bytes()) as image:
        return getattr(image, "is_animated", False)


def time_taken(path: Path) -> str:
    """From EXIF, as text that sorts by time. Empty if the file does not say."""
    with suppress(*_BAD_EXIF), warnings.catch_warnings(action="ignore"), Image.open(path) as image:
        return str(image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal, ""))
    return ""


def read_still(path: Path) -> Still:
    """Grey comes as one channel. Integer formats come as 0..1, and float formats as they are."""
    with _read_errors(path):
        still = _read(path)
    layers = [values for values in (still.frame.pixels, still.frame.alpha) if values is not None]
    if still.bits > 8 and not all(np.isfinite(values).all() for values in layers):
        raise SteadyframeError(f"{path} holds NaN or infinite values. Repair or remove it.")
    return still


def _read(path: Path) -> Still:
    suffix = path.suffix.lower()
    if suffix == ".exr":
        return read_exr(path)
    if suffix == ".dpx":
        from steadyframe.media.images.dpx import read_dpx  # PyAV is imported late

        return read_dpx(path)
    content = path.read_bytes()
    if content.startswith(_TIFF_SIGNATURES):
        return read_tiff(path) or _converted_tiff(path, content)
    if suffix == ".hdr":
        if size := re.search(rb"\n[-+]Y (\d+) [-+]X (\d+)", content[:65536]):
            check_size(path, int(size[2]), int(size[1]))
        return Still(as_frame(_decoded(content)), 32, {})
    with _opened(path, content) as image:
        if image.format == "TGA":  # which OpenCV does not read
            mode = "RGBA" if image.has_transparency_data else "L" if image.mode == "L" else "RGB"
            return Still(as_frame(np.asarray(image.convert(mode))), 8, {})
        return _read_with_opencv(content, image)


def _read_with_opencv(content: bytes, image: Image.Image) -> Still:
    """Pillow would cut 16-bit colour to 8, so it gives only the tags and a palette's indices."""
    values, orientation, is_png = _decoded(content), _orientation(image), image.format == "PNG"
    frame = as_frame(upright(values, orientation))
    colour = png.colour_of_png(content) if is_png else Colour.of_profile(image.info.get("icc_profile"))
    header: Header = {"colour": colour, "misread_by_version_1": colour.is_wide}
    if is_png and image.mode == "P":
        frame = replace(frame, labels=upright(np.asarray(image, np.float32), orientation)[..., None].copy())
        header["palette"] = bytes(image.getpalette() or ())
    return Still(frame, 8 * values.itemsize, header)


def _converted_tiff(path: Path, content: bytes) -> Still:
    """OpenCV turns it upright and into RGB, and gives CMYK an alpha that it does not have."""
    values = np.atleast_3d(_decoded(content))[..., :3]
    return Still(as_frame(values), 8 * values.itemsize, {"colour": colour_of_tiff(path)})


def _decoded(content: bytes) -> np.ndarray[Any, Any]:
    values = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED) if content else None
    if values is None:
        raise OSError("it is damaged, cut short or in another format")
    return values[..., [2, 1, 0, 3][: values.shape[2]]] if values.ndim == 3 and values.shape[2] > 2 else values


def _opened(path: Path, content: bytes) -> Image.Image:
    """Only its header is read, and an image that is too large is refused."""
    try:
        image = Image.open(png.without_text(content) if content.startswith(png.SIGNATURE) else io.BytesIO(content))
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise SteadyframeError(f"{path} is past the limit of {MAX_PIXELS:,} pixels. Scale it down.") from None
    except UnidentifiedImageError:
        raise OSError("it is damaged, cut short or in another format") from None
    check_size(path, *image.size)
    return image


def _orientation(image: Image.Image) -> int:
    with suppress(*_BAD_EXIF):
        return image.getexif().get(ExifTags.Base.Orientation, 1) if "exif" in image.info else 1
    return 1


@contextmanager
def _read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except SteadyframeError:
        raise
    except (OSError, RuntimeError, ValueError, struct.error, cv2.error) as error:
        if getattr(error, "code", None) == cv2.Error.StsNoMem:
            raise
        raise SteadyframeError(f"{path} cannot be read as an image ({error}). Replace or remove it.") from error
