"""What a video is like, from its stream and its first frame."""

import struct
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av

from steadyframe.media import video_frames
from steadyframe.media.clip import DEFAULT_RATE, ClipInfo
from steadyframe.media.colour import Colour

_NOT_CARRIED = {
    "A53_CC": "closed captions",
    "DOVI_METADATA": "Dolby Vision data",
    "DYNAMIC_HDR_PLUS": "HDR10+ data",
    "SPHERICAL": "360° projection",
    "STEREO3D": "3D layout",
}
_FASTEST = 1000


def rate_of(stream: av.VideoStream) -> Fraction:
    """The nominal frame rate. Where FFmpeg cannot tell, it offers the rate of the clock."""
    rates = (stream.guessed_rate, stream.average_rate)
    return Fraction(next((rate for rate in rates if rate and rate < _FASTEST), DEFAULT_RATE))


def describe(path: Path, stream: av.VideoStream, first: av.VideoFrame, count: int) -> ClipInfo:
    layout, aspect, rate = first.format, Fraction(stream.sample_aspect_ratio or 1), rate_of(stream)
    turned = video_frames.swaps_axes(first)
    return ClipInfo(
        path=path,
        frames=count,
        width=first.height if turned else first.width,
        height=first.width if turned else first.height,
        rate=rate,
        time_base=Fraction(stream.time_base or 1 / rate),
        bits=video_frames.bits_of(layout),
        alpha=video_frames.has_alpha(layout),
        full_chroma=layout.name.startswith(("yuv444", "yuvj444", "yuva444")),
        sound=bool(stream.container.streams.audio),
        pixel_aspect=1 / aspect if turned else aspect,
        colour=_with_side_data(video_frames.colour_of(first), first),
    )


def not_carried(first: av.VideoFrame) -> list[str]:
    """What travels inside the pictures and is lost with them."""
    return [name for key, name in _NOT_CARRIED.items() if first.side_data.get(key) is not None]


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
