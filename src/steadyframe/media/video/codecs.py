"""Choose a codec, its options and a pixel format for an output video."""

from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path

from steadyframe.errors import SteadyframeError, option, require, warn
from steadyframe.media.clip import FULL_DEPTH, PIPE, ClipInfo
from steadyframe.media.colour import Colour


@dataclass(frozen=True)
class VideoCodec:
    encoder: str
    pixel_formats: tuple[str, ...]
    """Pixel formats, the most widely played first."""
    quality: int | None = None
    """The default constant rate factor, where the codec has one."""
    options: dict[str, str] = field(default_factory=dict)


_COMMON = ("yuv420p", "yuv444p", "yuv420p10le", "yuv444p10le")

# `stitchable` and `info` make every segment's header the same, whatever it shows and whichever machine made it.
CODECS = {
    "h264": VideoCodec("libx264", _COMMON, 15, {"preset": "fast", "x264-params": "stitchable=1"}),
    "hevc": VideoCodec(
        "libx265", (*_COMMON, "yuv420p12le", "yuv444p12le"), 16, {"x265-params": "log-level=none:info=0"}
    ),
    "vp9": VideoCodec("libvpx-vp9", ("yuv420p", "yuv444p", "yuva420p"), 18, {"b": "0", "cpu-used": "4", "row-mt": "1"}),
    "av1": VideoCodec("libsvtav1", ("yuv420p", "yuv420p10le"), 18, {"preset": "8"}),
    "prores": VideoCodec("prores_ks", ("yuv422p10le", "yuv444p10le", "yuva444p10le")),
    "ffv1": VideoCodec("ffv1", ("yuv444p", "yuva444p", "yuv444p10le", "yuva444p10le", "yuv444p16le", "yuva444p16le")),
}


@dataclass(frozen=True)
class ContainerFormat:
    muxer: str
    codecs: tuple[str, ...]
    """The default first."""
    with_alpha: tuple[str, ...] = ()
    audio_encoder: str = "aac"
    subtitle_encoder: str = "mov_text"
    """These two transcode the tracks that the container cannot hold as they are."""

    @property
    def is_matroska(self) -> bool:
        return self.muxer in ("matroska", "webm")


CONTAINERS = {
    ".mp4": ContainerFormat("mp4", ("h264", "hevc", "vp9", "av1")),
    ".m4v": ContainerFormat("ipod", ("h264",)),
    ".mov": ContainerFormat("mov", ("h264", "hevc", "prores"), ("prores",)),
    ".mkv": ContainerFormat("matroska", tuple(CODECS), ("vp9", "prores", "ffv1"), subtitle_encoder="ass"),
    ".webm": ContainerFormat("webm", ("vp9", "av1"), ("vp9",), "libopus", "webvtt"),
}


@dataclass(frozen=True)
class Encoding:
    container: ContainerFormat
    encoder: str
    pixel_format: str
    options: dict[str, str]
    width: int
    pixel_aspect: Fraction
    colour: Colour


def check_encoding(path: Path, codec: str | None, quality: int | None, *, to_folder: bool = False) -> None:
    """What can be refused without a look at the clip."""
    if to_folder or path == PIPE:
        for name, value in (("codec", codec), ("quality", quality)):
            require(value is None, name, value, f"left out for a {'pipe' if path == PIPE else 'folder'}")
        return
    if path.suffix.lower() not in CONTAINERS:
        raise SteadyframeError(
            f"Cannot write a {path.suffix} file. End the output in {', '.join(CONTAINERS)}, "
            "or for a folder of frames, give it no suffix or end it in a slash."
        )
    names = CONTAINERS[path.suffix.lower()].codecs
    require(codec is None or codec in names, "codec", codec, f"one of {', '.join(names)} for {path.suffix}")
    require(quality is None or 0 <= quality <= 51, "quality", quality, "from 0 (best) to 51")
    if codec:
        _quality_options(codec, quality)


def choose_encoding(path: Path, info: ClipInfo, codec: str | None, quality: int | None) -> Encoding:
    """The first choice that keeps the clip's alpha, depth and size. Whatever it cannot keep is warned of."""
    check_encoding(path, codec, quality)
    container = CONTAINERS[path.suffix.lower()]
    name, pixel_format = _best_fit(container, info, codec)
    # Decoders take all ProRes for limited range, whatever its tag.
    colour = replace(info.colour, full_range=False) if name == "prores" else info.colour
    options = CODECS[name].options | _quality_options(name, quality)
    for key, parameters in hdr10_parameters(name, colour).items():
        options[key] = ":".join(filter(None, [options.get(key), parameters]))
    width, aspect = info.width, info.pixel_aspect
    # PyAV cannot set Matroska's display size, and only these two codecs carry it themselves.
    if aspect != 1 and container.is_matroska and name not in ("h264", "hevc"):
        width, aspect = round(width * aspect), Fraction(1)
        warn(f"This format gets square pixels, so frames are stretched to {width}x{info.height} to keep their shape.")
    _warn_of_losses(path, info, name, pixel_format)
    return Encoding(container, CODECS[name].encoder, pixel_format, options, width, aspect, colour)


def _best_fit(container: ContainerFormat, info: ClipInfo, codec: str | None) -> tuple[str, str]:
    def losses(choice: tuple[str, str]) -> tuple[bool, ...]:
        name, pixel_format = choice
        return (
            _needs_full_chroma(name, info) and "420" in pixel_format,
            info.alpha != ("yuva" in pixel_format),
            _bits(pixel_format) < min(info.bits, 10),
            bool(info.colour.mastering or info.colour.light_levels) and name != "hevc",  # as HDR10 players expect
            info.full_chroma and "444" not in pixel_format,
        )

    choices = [
        (name, pixel_format)
        for name in ([codec] if codec else container.codecs)
        for pixel_format in CODECS[name].pixel_formats
        if "yuva" not in pixel_format or name in container.with_alpha
    ]
    best = min(choices, key=losses)
    # Depth past 10 bits is kept where the chosen codec has it, but is no reason to change codec.
    alike = [choice for choice in choices if choice[0] == best[0] and losses(choice) == losses(best)]
    return next((choice for choice in alike if _bits(choice[1]) >= min(info.bits, 16)), best)


def _warn_of_losses(path: Path, info: ClipInfo, name: str, pixel_format: str) -> None:
    if info.alpha and "yuva" not in pixel_format:
        warn(
            f"Alpha is dropped, as {name} in {path.suffix} has none. "
            "A .mov, .mkv or .webm file or a folder of frames keeps it."
        )
    if _bits(pixel_format) < info.bits < FULL_DEPTH and not info.linear:
        warn(
            f"The depth falls from {info.bits} to {_bits(pixel_format)} bits. "
            f"{option('codec', 'ffv1')} in .mkv keeps it."
        )
    if _needs_full_chroma(name, info) and not info.full_chroma:
        warn(f"{info.width}x{info.height} has an odd side, so the output is 4:4:4, which some players cannot show.")
    if (info.colour.mastering or info.colour.light_levels) and name not in ("hevc", "av1"):
        warn(f"The HDR10 mastering data and MaxCLL are dropped. {option('codec', 'hevc')} keeps them.")
    if info.colour.icc_profile:
        warn("The ICC profile is dropped, so colours may look different. A folder of frames keeps it.")


def _needs_full_chroma(name: str, info: ClipInfo) -> bool:
    return name in ("h264", "hevc") and bool(info.width % 2 or info.height % 2)


def _quality_options(name: str, quality: int | None) -> dict[str, str]:
    default = CODECS[name].quality
    if default is None:
        require(quality is None, "quality", quality, f"left out for {name}, which has no such setting")
        return {}
    return {"crf": str(max(default if quality is None else quality, int(name == "av1")))}  # to SVT-AV1, 0 is "unset"


def _bits(pixel_format: str) -> int:
    return int(pixel_format[-4:-2]) if pixel_format.endswith("le") else 8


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
