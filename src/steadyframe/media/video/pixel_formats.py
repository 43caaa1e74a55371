"""Between FFmpeg's frames and float RGB, with no pass through 8-bit RGB, and what a frame says of its video."""

import struct
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.filter import Graph
from av.video.reformatter import Interpolation, VideoReformatter
from numpy.typing import NDArray

from steadyframe.image.pixels import as_rgb, resized, to_integers
from steadyframe.media.clip import DEFAULT_RATE, ClipFrame, ClipInfo
from steadyframe.media.colour import FULL_RANGE, UNSPECIFIED, YCGCO, Colour, matrix_for
from steadyframe.media.video.demux import NO_CROP, Crop

_RESAMPLING = Interpolation.BICUBIC | Interpolation.ACCURATE_RND
_STRIP_ROWS = 48

_DROPPED_SIDE_DATA = {
    "A53_CC": "closed captions",
    "DOVI_METADATA": "Dolby Vision data",
    "DYNAMIC_HDR_PLUS": "HDR10+ data",
    "SPHERICAL": "360° projection",
    "STEREO3D": "3D layout",
}
_MOST_FRAME_RATE = 1000


def filter_graph(frame: av.VideoFrame, *filters: tuple[str, str]) -> Graph:
    """A chain of FFmpeg's filters, for frames like this one."""
    graph = Graph()
    graph.threads = 1
    source = graph.add(
        "buffer",
        video_size=f"{frame.width}x{frame.height}",
        pix_fmt=frame.format.name,
        time_base="1",
        colorspace=str(frame.colorspace),
        range=str(frame.color_range),
    )
    graph.link_nodes(source, *(graph.add(*one) for one in filters), graph.add("buffersink")).configure()
    return graph


def format_and_size(frame: av.VideoFrame) -> tuple[str, tuple[int, int]]:
    return frame.format.name, (frame.width, frame.height)


def bits_of(pixel_format: av.VideoFormat) -> int:
    return max(component.bits for component in pixel_format.components)


def has_alpha(pixel_format: av.VideoFormat) -> bool:
    return pixel_format.has_palette or any(component.is_alpha for component in pixel_format.components)


def is_rgb(pixel_format: av.VideoFormat) -> bool:
    return pixel_format.is_rgb or pixel_format.has_palette


def colour_of(frame: av.VideoFrame) -> Colour:
    grey = frame.format.name.startswith(("gray", "ya", "mono"))
    full_range = frame.color_range == FULL_RANGE or (grey and not frame.color_range)
    return Colour(
        matrix=matrix_for(frame.colorspace, frame.width, frame.height),
        full_range=full_range and not is_rgb(frame.format),
        primaries=frame.color_primaries,
        transfer=frame.color_trc,
    )


def to_frame(
    frame: av.VideoFrame, size: tuple[int, int], reformatter: VideoReformatter, crop: Crop = NO_CROP
) -> ClipFrame:
    """RGB in 0..1 and alpha, cropped, at this width and height, and turned as the frame's display matrix asks."""
    alpha, bits, colour = has_alpha(frame.format), 8 if bits_of(frame.format) <= 8 else 16, colour_of(frame)
    top, turn = 2**bits - 1, _display_matrix(frame)
    if frame.colorspace == YCGCO:
        colour = replace(colour, matrix=YCGCO)
    if is_rgb(frame.format):
        pixel_format, matrix = ("gbrap" if alpha else "gbrp"), np.eye(3)[[2, 0, 1]] / top
    else:
        pixel_format, matrix = ("yuva444p" if alpha else "yuv444p"), colour.codes_to_rgb(bits)
    width, height = size[::-1] if swaps_axes(frame) else size
    uncropped = width + crop.left + crop.right, height + crop.top + crop.bottom
    resampled = _resample(frame, pixel_format + "16le" * (bits > 8), uncropped, colour, reformatter)
    planes = [plane[crop.top :, crop.left :][:height, :width] for plane in planes_of(resampled)]
    rgb = np.empty((height, width, 3), np.float32)
    for rows in _strips(height):
        codes = cv2.merge([plane[rows] for plane in planes[:3]]).astype(np.float32)
        np.clip(cv2.transform(codes, matrix), 0, 1, out=rgb[rows])
    overshoot = None if is_rgb(frame.format) or colour.full_range else _overshoot(planes[0], bits)
    return ClipFrame(
        _upright(rgb, turn),
        _upright(planes[3] / np.float32(top), turn) if alpha else None,
        overshoot=None if overshoot is None else _upright(overshoot, turn),
    )


def _overshoot(luma: NDArray[Any], bits: int) -> NDArray[np.int16] | None:
    black, white = 16 << bits - 8, 235 << bits - 8
    if black <= luma.min() and luma.max() <= white:
        return None
    return np.left_shift(cv2.subtract(luma, luma.clip(black, white), dtype=cv2.CV_16S), 16 - bits)


def from_frame(
    frame: ClipFrame, pixel_format: av.VideoFormat, colour: Colour, reformatter: VideoReformatter, width: int
) -> av.VideoFrame:
    bits, rgb = bits_of(pixel_format), as_rgb(frame.pixels)
    if pixel_format.is_rgb:
        return _as_bgra(frame, width)
    overshoot = None if colour.full_range else frame.overshoot
    full_chroma = ("yuva444p" if has_alpha(pixel_format) else "yuv444p") + (f"{bits}le" if bits > 8 else "")
    video_frame = av.VideoFrame(rgb.shape[1], rgb.shape[0], full_chroma)
    planes, rounding = planes_of(video_frame), colour.rgb_to_codes(bits) + np.array([0, 0, 0, 0.5])
    for rows in _strips(len(rgb)):
        codes: NDArray[Any] = cv2.transform(np.clip(rgb[rows], 0, 1), rounding)
        if overshoot is not None:
            codes[..., 0] += overshoot[rows] * np.float32(2.0 ** (bits - 16))
        np.clip(codes, 0, 2**bits - 1, out=codes)
        for plane, values in zip(planes[:3], cv2.split(codes.astype(planes[0].dtype)), strict=True):
            plane[rows] = values
    if has_alpha(pixel_format):
        planes[3][:] = 2**bits - 1 if frame.alpha is None else np.clip(frame.alpha, 0, 1) * (2**bits - 1) + 0.5
    # Chroma goes in line with the left of its luma, as nearly all video has it. PyAV has no other way to say so.
    siting = filter_graph(video_frame, ("setparams", "chroma_location=left"))
    siting.vpush(video_frame)
    converted = _resample(siting.vpull(), pixel_format.name, (width, len(rgb)), colour, reformatter)
    # Some encoders take the tags from each frame.
    converted.colorspace, converted.color_range = colour.matrix, colour.range_tag
    converted.color_primaries, converted.color_trc = colour.primaries, colour.transfer
    return converted


def _as_bgra(frame: ClipFrame, width: int) -> av.VideoFrame:
    alpha = np.ones(frame.pixels.shape[:2], np.float32) if frame.alpha is None else frame.alpha
    bgra = resized(np.dstack([as_rgb(frame.pixels)[..., ::-1], alpha]), (width, len(alpha)))
    return av.VideoFrame.from_ndarray(to_integers(bgra, 8), "bgra")


def planes_of(frame: av.VideoFrame) -> list[NDArray[Any]]:
    dtype = {8: np.uint8, 32: np.float32}.get(bits_of(frame.format), np.uint16)
    planes: Sequence[Any] = frame.planes  # buffers, though PyAV's annotations do not say so
    return [np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width] for plane in planes]


def swaps_axes(frame: av.VideoFrame) -> bool:
    (a, b), _ = _display_matrix(frame)
    return bool(abs(b) > abs(a))


def _display_matrix(frame: av.VideoFrame) -> NDArray[Any]:
    side_data = frame.side_data.get("DISPLAYMATRIX")
    return np.eye(2) if side_data is None else np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2]


def _upright(pixels: NDArray[Any], matrix: NDArray[Any]) -> NDArray[Any]:
    if abs(matrix[0, 1]) > abs(matrix[0, 0]):
        pixels, matrix = pixels.swapaxes(0, 1), matrix[::-1]
    return np.ascontiguousarray(pixels[:: -1 if matrix[1, 1] < 0 else 1, :: -1 if matrix[0, 0] < 0 else 1])


def _resample(
    frame: av.VideoFrame, pixel_format: str, size: tuple[int, int], colour: Colour, reformatter: VideoReformatter
) -> av.VideoFrame:
    """Change the planes' sizes and depth alone. With the same range on both sides, FFmpeg rescales no values."""
    same_range = FULL_RANGE if is_rgb(frame.format) else colour.range_tag
    tag, frame.colorspace = frame.colorspace, UNSPECIFIED  # or FFmpeg refuses a matrix that it has no need to know
    try:
        return reformatter.reformat(
            frame,
            *size,
            pixel_format,
            src_color_range=same_range,
            dst_color_range=same_range,
            interpolation=_RESAMPLING,
        )
    finally:
        frame.colorspace = tag


def _strips(height: int) -> list[slice]:
    """A strip stays in the cache through several passes, and a whole frame does not."""
    return [slice(top, top + _STRIP_ROWS) for top in range(0, height, _STRIP_ROWS)]


def rate_of(stream: av.VideoStream) -> Fraction:
    """The nominal frame rate. Where FFmpeg cannot tell, it offers the rate of the clock."""
    rates = (stream.guessed_rate, stream.average_rate)
    return Fraction(next((rate for rate in rates if rate and rate < _MOST_FRAME_RATE), DEFAULT_RATE))


def describe(path: Path, stream: av.VideoStream, first: av.VideoFrame, count: int, crop: Crop = NO_CROP) -> ClipInfo:
    pixel_format, aspect, rate = first.format, Fraction(stream.sample_aspect_ratio or 1), rate_of(stream)
    turned, width, height = (
        swaps_axes(first),
        first.width - crop.left - crop.right,
        first.height - crop.top - crop.bottom,
    )
    return ClipInfo(
        path=path,
        frames=count,
        width=height if turned else width,
        height=width if turned else height,
        rate=rate,
        time_base=Fraction(stream.time_base or 1 / rate),
        bits=bits_of(pixel_format),
        alpha=has_alpha(pixel_format),
        full_chroma=pixel_format.name.startswith(("yuv444", "yuvj444", "yuva444")),
        has_audio=bool(stream.container.streams.audio),
        pixel_aspect=1 / aspect if turned else aspect,
        colour=_with_side_data(colour_of(first), first),
    )


def dropped_side_data(first: av.VideoFrame) -> list[str]:
    """The names of the data that is embedded in the video stream, and so is lost when that is encoded again."""
    return [name for key, name in _DROPPED_SIDE_DATA.items() if first.side_data.get(key) is not None]


def _with_side_data(colour: Colour, frame: av.VideoFrame) -> Colour:
    if (data := frame.side_data.get("MASTERING_DISPLAY_METADATA")) is not None:
        *ratios, has_primaries, has_luminance = struct.unpack_from("22i", bytes(data))
        if has_primaries and has_luminance:
            colour = replace(colour, mastering=tuple(a / b for a, b in zip(ratios[::2], ratios[1::2], strict=True)))
    if (data := frame.side_data.get("CONTENT_LIGHT_LEVEL")) is not None:
        colour = replace(colour, light_levels=struct.unpack_from("2I", bytes(data)))
    if (data := frame.side_data.get("ICC_PROFILE")) is not None:
        colour = replace(colour, icc_profile=bytes(data))
    return colour
