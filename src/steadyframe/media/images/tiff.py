"""TIFF files of grey or RGB, at any depth and in any layout. Only ExtraSamples says whether a channel is alpha."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffFile, TiffPage, imwrite

from steadyframe.image.pixels import to_integers
from steadyframe.media.clip import ClipFrame, ClipInfo, check_size
from steadyframe.media.colour import Colour
from steadyframe.media.images.image import Header, Still, as_frame, premultiplied, upright

TIFF_SUFFIXES = (".tif", ".tiff")

_COLOUR_CHANNELS = {PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.RGB: 3}
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


def read_tiff(path: Path) -> Still | None:
    """None if it needs converting to RGB, as palettes, CMYK, YCbCr and Lab do."""
    with _first_page(path) as page:
        if page.photometric not in _COLOUR_CHANNELS:
            return None
        colours, alpha, others = _channels(page)
        samples, profile = _samples(page)[..., colours + alpha], page.iccprofile
    is_float, is_inverted = samples.dtype.kind == "f", page.photometric == PHOTOMETRIC.MINISWHITE
    bits = page.bitspersample if isinstance(page.bitspersample, int) else 8  # 5-6-5 is widened to 8
    if is_inverted:
        samples[..., 0] = (1 if is_float else 2**bits - 1) - samples[..., 0]
    is_premultiplied = EXTRASAMPLE.ASSOCALPHA in page.extrasamples
    is_planar = page.planarconfig == PLANARCONFIG.SEPARATE and page.samplesperpixel > 1
    is_unusual = is_planar or is_inverted or bits != 8 * samples.itemsize or samples.dtype == np.float16
    header: Header = {
        "linear": is_float or bits > 16,
        "premultiplied": is_premultiplied,
        "passes": tuple(f"channel {index + 1}" for index in others),
        "colour": Colour.of_profile(profile),
        "misread_by_version_1": bool(
            others or is_premultiplied or len(colours + alpha) == 2 or (is_unusual and bits > 8)
        ),
    }
    return Still(as_frame(samples, bits, premultiplied=is_premultiplied), max(bits, 8), header)


def colour_of_tiff(path: Path) -> Colour:
    with _first_page(path) as page:
        return Colour.of_profile(page.iccprofile)


def write_tiff(path: Path, frame: ClipFrame, info: ClipInfo, original: Path | None) -> None:
    """In 16 bits, or floats for linear values. An `original` of the same size gives its other channels."""
    values, count, extras = frame.pixels, frame.pixels.shape[2], []
    if count not in (1, 3):
        extras += [EXTRASAMPLE.UNSPECIFIED] * (count - 1)
    if frame.alpha is not None:
        values = np.dstack([premultiplied(values, frame.alpha) if info.premultiplied else values, frame.alpha])
        extras.append(EXTRASAMPLE.ASSOCALPHA if info.premultiplied else EXTRASAMPLE.UNASSALPHA)
    samples: NDArray[Any] = values if info.linear else to_integers(values, 16)
    if original and info.passes:
        with _first_page(original) as page:
            others = _samples(page)[..., _channels(page)[2]]
        if others.shape[:2] == samples.shape[:2]:
            widened = others if info.linear else to_integers(others / np.float32(2**page.bitspersample - 1), 16)
            samples = np.dstack([samples, widened])
            extras += [EXTRASAMPLE.UNSPECIFIED] * others.shape[2]
    imwrite(
        path,
        samples[..., 0] if samples.shape[2] == 1 else samples,
        photometric="rgb" if count == 3 else "minisblack",
        planarconfig="contig" if samples.shape[2] > 1 else None,
        extrasamples=extras,
        compression="zlib",
        compressionargs={"level": 1},
        predictor=not info.linear,
        iccprofile=info.colour.icc_profile if count == 3 and info.colour.icc_profile else None,
        metadata=None,
    )


@contextmanager
def _first_page(path: Path) -> Iterator[TiffPage]:
    try:
        with TiffFile(path) as file:
            page = file.pages.first
            check_size(path, page.imagewidth, page.imagelength)
            yield page
    except (LookupError, TypeError) as error:  # tifffile trusts the tags to have the right types and counts
        raise OSError("it is damaged or cut short") from error


def _samples(page: TiffPage) -> NDArray[Any]:
    """(H, W, C), upright."""
    planes = page.asarray(squeeze=False)[:, 0]  # (separate samples, H, W, interleaved samples)
    samples = planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2)
    return upright(samples.astype(np.uint8) if samples.dtype == bool else samples, page.tags.valueof("Orientation", 1))


def _channels(page: TiffPage) -> tuple[list[int], list[int], list[int]]:
    """The indices of the colours, of the alpha if there is one, and of the rest, such as a scanner's infrared."""
    count = _COLOUR_CHANNELS[PHOTOMETRIC(page.photometric)]
    # OpenCV and others write RGBA with no ExtraSamples at all.
    meanings = page.extrasamples or (EXTRASAMPLE.UNASSALPHA,) * (page.samplesperpixel == count + 1)
    alpha = [count + index for index, meaning in enumerate(meanings) if meaning in _ALPHAS][:1]
    return list(range(count)), alpha, [index for index in range(count, page.samplesperpixel) if index not in alpha]
