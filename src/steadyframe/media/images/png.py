"""PNG files. OpenCV codes their pixels, at 8 or 16 bits, but knows nothing of palettes or of the chunks for colour."""

import io
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from steadyframe.image.pixels import to_integers
from steadyframe.media.clip import ClipFrame
from steadyframe.media.colour import BT709, BT2020, Colour

SIGNATURE = b"\x89PNG\r\n\x1a\n"

_HEADER_BYTES = 33
_TEXT = (b"tEXt", b"zTXt", b"iTXt")
_MOST_PROFILE_BYTES = 2**25
_MASTERING_UNITS = (50_000,) * 8 + (10_000,) * 2
_LIGHT_UNIT = 10_000


def without_text(content: bytes) -> io.BytesIO:
    """Pillow refuses a file whose text or ICC profile passes 1 MB, as the XMP of a much-edited image does."""
    kept = (chunk for name, chunk in _chunks(content) if name not in (*_TEXT, b"iCCP"))
    return io.BytesIO(b"".join([SIGNATURE, *kept]))


def colour_of_png(content: bytes) -> Colour:
    """From cICP, which says HDR as a video's tags do, or else from the ICC profile."""
    data = {name: bytes(chunk[8:-4]) for name, chunk in _chunks(content) if name != b"IDAT"}
    if len(tags := data.get(b"cICP", b"")) == 4:
        colour = Colour(BT2020 if tags[0] == BT2020 else BT709, primaries=tags[0], transfer=tags[1])
        if len(data.get(b"mDCV", b"")) == 24:
            *chromaticities, most, least = struct.unpack(">8H2I", data[b"mDCV"])
            values = zip([*chromaticities, least, most], _MASTERING_UNITS, strict=True)
            colour = replace(colour, mastering=tuple(value / unit for value, unit in values))
        if len(data.get(b"cLLI", b"")) == 8:
            levels = struct.unpack(">2I", data[b"cLLI"])
            colour = replace(colour, light_levels=tuple(round(level / _LIGHT_UNIT) for level in levels))
        if colour.is_wide:
            return colour
    try:
        compressed = data.get(b"iCCP", b"").partition(b"\0")[2][1:]
        return Colour.of_profile(zlib.decompressobj().decompress(compressed, _MOST_PROFILE_BYTES))
    except zlib.error:
        return Colour()


def write_png(path: Path, frame: ClipFrame, bits: int, colour: Colour | None = None) -> None:
    planes = frame.pixels[..., ::-1]
    if frame.alpha is not None:
        planes = np.dstack([np.broadcast_to(planes, (*frame.alpha.shape, 3)), frame.alpha])
    content = cv2.imencode(".png", to_integers(planes, bits))[1].tobytes()
    chunks = b"".join(_colour_chunks(colour or Colour(), is_grey=planes.shape[2] == 1))
    path.write_bytes(content[:_HEADER_BYTES] + chunks + content[_HEADER_BYTES:])


def write_labels(path: Path, frame: ClipFrame, palette: bytes) -> None:
    """An indexed PNG or, for more labels than that can hold, a 16-bit grey one."""
    assert frame.labels is not None
    indexed = len(palette) <= 3 * 256 and frame.labels.max() < 256
    image = Image.fromarray(frame.labels[..., 0].astype(np.uint8 if indexed else np.uint16))
    if indexed:
        image.putpalette(palette)
    image.save(path, "PNG")


def _colour_chunks(colour: Colour, *, is_grey: bool) -> Iterator[bytes]:
    if colour.icc_profile and not is_grey:
        yield _chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(colour.icc_profile))
    if colour.is_wide:
        yield _chunk(b"cICP", bytes([colour.primaries, colour.transfer, 0, 1]))  # RGB, in the full range
    if colour.is_wide and colour.mastering:
        *chromaticities, least, most = (round(a * b) for a, b in zip(colour.mastering, _MASTERING_UNITS, strict=True))
        yield _chunk(b"mDCV", struct.pack(">8H2I", *chromaticities, most, least))
    if colour.is_wide and colour.light_levels:
        yield _chunk(b"cLLI", struct.pack(">2I", *(level * _LIGHT_UNIT for level in colour.light_levels)))


def _chunk(name: bytes, data: bytes) -> bytes:
    return len(data).to_bytes(4) + name + data + zlib.crc32(name + data).to_bytes(4)


def _chunks(content: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Each one's name, and the whole of it: its length, name, data and checksum."""
    start = len(SIGNATURE)
    while start < len(content):
        stop = start + 12 + int.from_bytes(content[start : start + 4])
        yield content[start + 4 : start + 8], memoryview(content)[start:stop]
        start = stop
