"""Choose a codec, its options and a pixel format for a clip, and warn of what they cannot keep."""

import re
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

from steadyframe.errors import SteadyframeError, option, warn
from steadyframe.media.clip import FULL_DEPTH, ClipInfo
from steadyframe.media.colour import Colour
from steadyframe.media.video.codecs import (
    ALL_CODECS,
    CONTAINERS,
    HARDWARE_CODECS,
    ContainerFormat,
    Options,
    check_encoding,
    encoder_options,
    family_of,
)


@dataclass(frozen=True)
class Encoding:
    container: ContainerFormat
    codec: str
    encoder: str
    pixel_format: str
    options: Options
    rate: Fraction
    width: int
    pixel_aspect: Fraction
    colour: Colour


def choose_encoding(path: Path, info: ClipInfo, codec: str | None, quality: int | None) -> Encoding:
    """The first choice that keeps the clip's alpha, depth and size. Whatever it cannot keep is warned of."""
    check_encoding(path, codec, quality)
    container = CONTAINERS[path.suffix.lower()]
    name, pixel_format = _best_fit(container, info, codec)
    # Decoders take all ProRes for limited range, whatever its tag.
    colour = replace(info.colour, full_range=False) if name == "prores" else info.colour
    options = encoder_options(name, quality)
    for key, parameters in hdr10_parameters(name, colour).items():
        options[key] = ":".join(filter(None, [options.get(key), parameters]))
    width, aspect = info.width, info.pixel_aspect
    # Players ignore a GIF's pixel aspect. PyAV cannot set Matroska's, and only these two codecs carry it themselves.
    if aspect != 1 and not container.is_quicktime and family_of(name) not in ("h264", "hevc"):
        width, aspect = round(width * aspect), Fraction(1)
        warn(f"This format gets square pixels, so frames are stretched to {width}x{info.height} to keep their shape.")
    encoding = Encoding(
        container, name, ALL_CODECS[name].encoder, pixel_format, options, info.rate, width, aspect, colour
    )
    _warn_of_losses(path, info, encoding)
    return encoding


def _best_fit(container: ContainerFormat, info: ClipInfo, codec: str | None) -> tuple[str, str]:
    def losses(choice: tuple[str, str]) -> tuple[bool, ...]:
        name, pixel_format = choice
        return (
            _needs_full_chroma(name, info) and "444" not in pixel_format,
            info.alpha != _has_alpha(pixel_format),
            not codec and container.is_quicktime and _few_players_show(name, pixel_format, info),
            _bits(pixel_format) < min(info.bits, 10),
            bool(info.colour.mastering or info.colour.light_levels) and name != "hevc",  # as HDR10 players expect
            info.full_chroma and "444" not in pixel_format,
        )

    names = [codec] if codec else container.codecs
    choices = [
        (name, pixel_format)
        for name in names
        for pixel_format in ALL_CODECS[name].pixel_formats
        if ALL_CODECS[name].takes(info.width, info.height)
        and (name in container.with_alpha or not _has_alpha(pixel_format))
    ]
    best = min(choices, key=losses, default=None)
    if best is None or losses(best)[0]:
        sizes = "x".join(map(str, ALL_CODECS[names[0]].least_size)), "x".join(map(str, ALL_CODECS[names[0]].most_size))
        raise SteadyframeError(
            f"{names[0]} takes {'frames from {} to {}'.format(*sizes) if best is None else 'only even sides'}, and "
            f"these are {info.width}x{info.height}. Pass another {option('codec')} or a {option('height')}."
        )
    # Depth past 10 bits is kept where the chosen codec has it, but is no reason to change codec.
    alike = [choice for choice in choices if choice[0] == best[0] and losses(choice) == losses(best)]
    return next((choice for choice in alike if _bits(choice[1]) >= min(info.bits, 16)), best)


def _few_players_show(name: str, pixel_format: str, info: ClipInfo) -> bool:
    """Above 8 bits, phones, browsers and televisions decode no H.264, and HEVC only as 10-bit 4:2:0."""
    if name not in ("h264", "hevc") or _bits(pixel_format) == 8:
        return False
    return name == "h264" or pixel_format != ("yuv444p10le" if _needs_full_chroma(name, info) else "yuv420p10le")


def _warn_of_losses(path: Path, info: ClipInfo, encoding: Encoding) -> None:
    name, bits, colour = encoding.codec, _bits(encoding.pixel_format), info.colour
    if info.alpha and not _has_alpha(encoding.pixel_format):
        warn(
            f"Alpha is dropped, as {name} in {path.suffix} has none. "
            "A .mov, .mkv or .webm file or a folder of frames keeps it."
        )
    if bits < info.bits < FULL_DEPTH and not info.linear:
        warn(f"The depth falls from {info.bits} to {bits} bits. {option('codec', 'ffv1')} in .mkv keeps it.")
    if name == "h264" and bits > 8 and encoding.container.is_quicktime:
        warn(f"Many players cannot show {bits}-bit H.264. Leave out {option('codec')}, or write a .m4v file in 8 bits.")
    if _needs_full_chroma(name, info) and not info.full_chroma:
        warn(f"{info.width}x{info.height} has an odd side, so the output is 4:4:4, which some players cannot show.")
    if name == "gif" and colour.is_wide:
        warn("A GIF has no tags for HDR or a wide gamut, so its colours will look washed out. A .mp4 file keeps them.")
    elif (colour.mastering or colour.light_levels) and name not in ("hevc", "av1"):
        warn(f"The HDR10 mastering data and MaxCLL are dropped. {option('codec', 'hevc')} keeps them.")
    if colour.icc_profile:
        warn("The ICC profile is dropped, so colours may look different. A folder of frames keeps it.")


def _needs_full_chroma(name: str, info: ClipInfo) -> bool:
    return (name in ("h264", "hevc") or name in HARDWARE_CODECS) and bool(info.width % 2 or info.height % 2)


def _has_alpha(pixel_format: str) -> bool:
    return pixel_format.startswith(("yuva", "bgra"))


def _bits(pixel_format: str) -> int:
    return int(found[1]) if (found := re.search(r"(\d\d)le$", pixel_format)) else 8


def hdr10_parameters(codec: str, colour: Colour) -> dict[str, str]:
    """
    >>> hdr10_parameters("hevc", Colour(light_levels=(1000, 400)))
    {'x265-params': 'max-cll=1000,400'}
    """
    if codec == "hevc":
        key, names, units = "x265-params", ("master-display", "max-cll"), (50_000, 10_000)
    elif codec == "av1":
        key, names, units = "svtav1-params", ("mastering-display", "content-light"), (1, 1)
    else:
        return {}
    parameters = []
    if colour.mastering:
        digits = 0 if codec == "hevc" else 5
        values = [f"{value * units[index >= 8]:.{digits}f}" for index, value in enumerate(colour.mastering)]
        parameters.append(names[0] + "=G({2},{3})B({4},{5})R({0},{1})WP({6},{7})L({9},{8})".format(*values))
    if colour.light_levels:
        parameters.append(names[1] + "={},{}".format(*colour.light_levels))
    return {key: ":".join(parameters)} if parameters else {}
