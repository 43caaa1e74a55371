"""DPX files, as film scanners write them, through FFmpeg. Log values are left as they are."""

from fractions import Fraction
from pathlib import Path
from typing import Literal

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from steadyframe.image.pixels import as_rgb
from steadyframe.media.clip import ClipFrame, ClipInfo, check_size
from steadyframe.media.images.image import Still, as_frame
from steadyframe.media.video.pixel_formats import bits_of, has_alpha, planes_of, to_frame

# Fields of the header, by SMPTE 268M.
_DATA_OFFSET, _FILE_SIZE, _WIDTH, _HEIGHT = slice(4, 8), slice(16, 20), slice(772, 776), slice(776, 780)
_DESCRIPTOR, _BIT_DEPTH = 800, 803
_PACKING_AND_ENCODING, _PADDING = slice(804, 808), slice(812, 820)


def read_dpx(path: Path) -> Still:
    content = path.read_bytes()
    if content[:4] not in (b"SDPX", b"XPDS"):
        raise OSError("it is damaged or in another format")
    check_size(path, _field(content, _WIDTH), _field(content, _HEIGHT))
    decoder = av.CodecContext.create("dpx", "r")
    try:
        (decoded,) = decoder.decode(av.Packet(content))
    except (av.InvalidDataError, av.error.PatchWelcomeError) as error:
        raise OSError("it is damaged, cut short or of a kind that FFmpeg cannot decode") from error
    bits, is_grey = bits_of(decoded.format), len(decoded.format.components) == 1
    if is_grey or decoded.format.is_rgb:
        planar = "gray" if is_grey else "gbrap" if has_alpha(decoded.format) else "gbrp"
        planes = planes_of(decoded.reformat(format=planar + {8: "", 32: "f32le"}.get(bits, f"{bits}le")))
        frame = as_frame(np.dstack(planes if is_grey else [planes[2], *planes[:2], *planes[3:]]), bits)
    else:
        frame = to_frame(decoded, (decoded.width, decoded.height), VideoReformatter())
    return Still(frame, bits, {"pixel_aspect": Fraction(decoder.sample_aspect_ratio or 1)})


def write_dpx(path: Path, frame: ClipFrame, info: ClipInfo, original: Path | None) -> None:
    """In 10 bits, or more if the clip has more. An `original` gives its depth, byte order and header."""
    header = original.read_bytes() if original else b""
    bits = next(bits for bits in (8, 10, 12, 16) if bits >= min(max(info.bits, 8 if original else 10), 16))
    is_grey = frame.pixels.shape[2] == 1 and frame.alpha is None
    if bits > 8 and (is_grey or frame.alpha is not None):  # FFmpeg writes these in no other depth
        bits = 16
    suffix = "" if bits == 8 else f"{bits}le"
    if is_grey:
        planar, stored, values = f"gray{suffix}", "gray" if bits == 8 else "gray16", frame.pixels
    elif frame.alpha is None:
        planar, stored = f"gbrp{suffix}", {8: "rgb24", 16: "rgb48"}.get(bits, f"gbrp{bits}")
        values = as_rgb(frame.pixels)[..., [1, 2, 0]]
    else:
        planar, stored = f"gbrap{suffix}", "rgba" if bits == 8 else "rgba64"
        values = np.dstack([as_rgb(frame.pixels)[..., [1, 2, 0]], frame.alpha])
    codes = av.VideoFrame(values.shape[1], values.shape[0], planar)
    for index, plane in enumerate(planes_of(codes)):
        plane[:] = values[..., index].clip(0, 1) * (2**bits - 1) + 0.5
    encoder = av.CodecContext.create("dpx", "w")
    encoder.width, encoder.height, encoder.sample_aspect_ratio = codes.width, codes.height, info.pixel_aspect
    encoder.pix_fmt = stored + ("" if bits == 8 else "le" if _byte_order(header) == "little" else "be")
    (packet,) = encoder.encode(codes)
    path.write_bytes(_with_header(bytes(packet), header))


def _with_header(content: bytes, original: bytes) -> bytes:
    """FFmpeg's header calls every file linear, and has no timecode or keycode. The original's is used where it fits."""
    if not original or any(content[at] != original[at] for at in (slice(4), _WIDTH, _HEIGHT, _DESCRIPTOR, _BIT_DEPTH)):
        return content
    merged = bytearray(original[: _field(original, _DATA_OFFSET)] + content[_field(content, _DATA_OFFSET) :])
    merged[_PACKING_AND_ENCODING], merged[_PADDING] = content[_PACKING_AND_ENCODING], content[_PADDING]
    merged[_FILE_SIZE] = len(merged).to_bytes(4, _byte_order(content))
    return bytes(merged)


def _field(content: bytes, place: slice) -> int:
    return int.from_bytes(content[place], _byte_order(content))


def _byte_order(content: bytes) -> Literal["little", "big"]:
    return "little" if content.startswith(b"XPDS") else "big"
