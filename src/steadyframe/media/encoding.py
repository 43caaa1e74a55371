"""Choose a codec, its options and a pixel format for an output video."""

from dataclasses import dataclass, field
from pathlib import Path

from steadyframe.errors import SteadyframeError, option, require, warn
from steadyframe.media.clip import ClipInfo


@dataclass(frozen=True)
class Codec:
    encoder: str
    layouts: tuple[str, ...]
    """Pixel formats, the most widely played first."""
    quality: int | None = None
    """The default constant rate factor, where the codec has one."""
    options: dict[str, str] = field(default_factory=dict)


_COMMON = ("yuv420p", "yuv444p", "yuv420p10le", "yuv444p10le")

CODECS = {
    "h264": Codec("libx264", _COMMON, 15, {"preset": "fast"}),
    "hevc": Codec("libx265", (*_COMMON, "yuv420p12le", "yuv444p12le"), 16, {"x265-params": "log-level=none"}),
    "vp9": Codec("libvpx-vp9", ("yuv420p", "yuv444p", "yuva420p"), 18, {"b": "0", "cpu-used": "4", "row-mt": "1"}),
    "prores": Codec("prores_ks", ("yuv422p10le", "yuv444p10le", "yuva444p10le")),
    "ffv1": Codec("ffv1", ("yuv444p", "yuva444p", "yuv444p10le", "yuva444p10le", "yuv444p16le", "yuva444p16le")),
}

CONTAINERS = {
    ".mp4": ("h264", "hevc", "vp9"),
    ".m4v": ("h264",),
    ".mov": ("h264", "hevc", "prores"),
    ".mkv": ("h264", "hevc", "vp9", "prores", "ffv1"),
    ".webm": ("vp9",),
}


@dataclass(frozen=True)
class Encoding:
    encoder: str
    layout: str
    options: dict[str, str]


def choose_encoding(path: Path, info: ClipInfo, codec: str | None, quality: int | None) -> Encoding:
    """The first choice that keeps the clip's alpha, depth and size. Whatever it cannot keep is warned of."""
    names = CONTAINERS.get(path.suffix.lower())
    if names is None:
        raise SteadyframeError(
            f"Cannot write a {path.suffix} file. End the output in {', '.join(CONTAINERS)}, "
            "or give it no suffix for a folder of frames."
        )
    require(codec is None or codec in names, "codec", codec, f"one of {', '.join(names)} for {path.suffix}")
    odd = bool(info.width % 2 or info.height % 2)

    def losses(name: str, layout: str) -> tuple[bool, ...]:
        return (
            odd and name in ("h264", "hevc") and "420" in layout,
            info.alpha and "yuva" not in layout,
            _bits(layout) < min(info.bits, 10),
            info.full_chroma and "444" not in layout,
        )

    choices = [(name, layout) for name in ([codec] if codec else names) for layout in CODECS[name].layouts]
    name, layout = min(choices, key=lambda choice: losses(*choice))
    # Depth past 10 bits is kept where the chosen codec has it, but is no reason to change codec.
    deeper = [x for x in CODECS[name].layouts if _bits(x) >= info.bits and losses(name, x) == losses(name, layout)]
    layout = deeper[0] if deeper else layout

    if info.alpha and "yuva" not in layout:
        warn(f"Alpha is dropped, as {name} has none. A .mov, .mkv or .webm file or a folder of frames keeps it.")
    if _bits(layout) < info.bits and not info.linear:
        warn(f"The depth falls from {info.bits} to {_bits(layout)} bits. {option('codec', 'ffv1')} in .mkv keeps it.")
    if odd and name in ("h264", "hevc") and not info.full_chroma:
        warn(f"{info.width}x{info.height} has an odd side, so the output is 4:4:4, which some players cannot show.")
    return Encoding(CODECS[name].encoder, layout, CODECS[name].options | _quality_options(name, quality))


def _quality_options(name: str, quality: int | None) -> dict[str, str]:
    default = CODECS[name].quality
    if default is None:
        require(quality is None, "quality", quality, f"left out for {name}, which has no such setting")
        return {}
    require(quality is None or 0 <= quality <= 51, "quality", quality, "from 0 (best) to 51")
    return {"crf": str(default if quality is None else quality)}


def _bits(layout: str) -> int:
    return int(layout[-4:-2]) if layout.endswith("le") else 8
