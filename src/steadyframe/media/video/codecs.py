"""The containers and codecs that can be written, in software and in hardware."""

from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

from steadyframe.errors import SteadyframeError, option, require
from steadyframe.media.clip import MAX_SIDE, PIPE
from steadyframe.media.images.folder import FRAME_CODECS

Options = dict[str, str]


@dataclass(frozen=True)
class VideoCodec:
    encoder: str
    pixel_formats: tuple[str, ...]
    """The most widely played first."""
    quality: int | None = None
    """The default constant rate factor, where the codec has one."""
    options: Options = field(default_factory=dict)
    at_quality: Callable[[int], Options] = lambda quality: {"crf": str(quality)}
    least_size: tuple[int, int] = (1, 1)
    most_size: tuple[int, int] = (MAX_SIDE, MAX_SIDE)

    def takes(self, width: int, height: int) -> bool:
        return self.least_size[0] <= width <= self.most_size[0] and self.least_size[1] <= height <= self.most_size[1]


_COMMON = ("yuv420p", "yuv444p", "yuv420p10le", "yuv444p10le")

# `stitchable` and `info` make every segment's header the same, whatever it shows and whichever machine made it.
CODECS = {
    "h264": VideoCodec(
        "libx264", _COMMON, 15, {"preset": "fast", "x264-params": "stitchable=1"}, most_size=(16_384, 16_384)
    ),
    "hevc": VideoCodec(
        "libx265",
        (*_COMMON, "yuv420p12le", "yuv444p12le"),
        16,
        {"x265-params": "log-level=none:info=0"},
        least_size=(64, 16),  # x265 corrupts the heap on some narrower frames
    ),
    "vp9": VideoCodec("libvpx-vp9", ("yuv420p", "yuv444p", "yuva420p"), 18, {"b": "0", "cpu-used": "4", "row-mt": "1"}),
    "av1": VideoCodec(
        "libsvtav1",
        ("yuv420p", "yuv420p10le"),
        18,
        {"preset": "8"},
        lambda quality: {"crf": str(max(quality, 1))},  # 0 means "unset"
        least_size=(4, 4),
        most_size=(16_384, 8704),
    ),
    "prores": VideoCodec("prores_ks", ("yuv422p10le", "yuv444p10le", "yuva444p10le")),
    "ffv1": VideoCodec("ffv1", ("yuv444p", "yuva444p", "yuv444p10le", "yuva444p10le", "yuv444p16le", "yuva444p16le")),
}
_GIF = VideoCodec("ffv1", ("bgra",))
"""Its segments are lossless, since the palette is chosen once all the frames are known."""


def _hardware_codec(family: str, maker: str) -> VideoCodec:
    """In each maker's mode of constant quality, and with no B-frames, whose delay `join` would have to know."""

    def at_quality(quality: int) -> Options:
        level = max(quality, 1)  # 0 means "unset"
        if maker == "nvenc":
            return {"rc": "vbr", "cq": str(level), "b": "0"}
        if maker == "amf":
            quantizer = str(level * 5 if family == "av1" else level)  # AV1's run to 255
            return {"rc": "cqp", "qp_i": quantizer, "qp_p": quantizer}
        if maker == "qsv":
            return {"global_quality": str(level)}
        return {"flags": "+qscale", "global_quality": str(118 * max(1, 101 - 2 * level))}  # 1 to 100, in lambda units

    pixel_formats = ("nv12",) if family == "h264" else ("nv12", "p010le")
    return VideoCodec(f"{family}_{maker}", pixel_formats, CODECS[family].quality, {"bf": "0"}, at_quality)


HARDWARE_CODECS = {
    f"{family}_{maker}": _hardware_codec(family, maker)
    for family in ("h264", "hevc", "av1")
    for maker in ("nvenc", "qsv", "amf", "videotoolbox")
    if (family, maker) != ("av1", "videotoolbox")
}
ALL_CODECS = CODECS | HARDWARE_CODECS | {"gif": _GIF}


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

    @property
    def is_quicktime(self) -> bool:
        return self.muxer in ("mp4", "ipod", "mov")


CONTAINERS = {
    ".mp4": ContainerFormat("mp4", ("h264", "hevc", "vp9", "av1")),
    ".m4v": ContainerFormat("ipod", ("h264",)),
    ".mov": ContainerFormat("mov", ("h264", "hevc", "prores"), ("prores",)),
    ".mkv": ContainerFormat("matroska", tuple(CODECS), ("vp9", "prores", "ffv1"), subtitle_encoder="ass"),
    ".webm": ContainerFormat("webm", ("vp9", "av1"), ("vp9",), "libopus", "webvtt"),
    ".gif": ContainerFormat("gif", ("gif",), ("gif",)),
}


def family_of(codec: str) -> str:
    """
    >>> family_of("hevc_nvenc"), family_of("hevc")
    ('hevc', 'hevc')
    """
    return codec.partition("_")[0]


def check_encoding(path: Path, codec: str | None, quality: int | None, *, to_folder: bool = False) -> None:
    """Make the checks that need no look at the clip."""
    if to_folder or path == PIPE:
        allowed = f"{' or '.join(FRAME_CODECS)} for a folder, or left out" if to_folder else "left out for a pipe"
        require(codec is None or (to_folder and codec in FRAME_CODECS), "codec", codec, allowed)
        require(quality is None, "quality", quality, f"left out for a {'folder' if to_folder else 'pipe'}")
        return
    if path.suffix.lower() not in CONTAINERS:
        raise SteadyframeError(
            f"Cannot write a {path.suffix} file. End the output in {', '.join(CONTAINERS)}, "
            "or for a folder of frames, give it no suffix or end it in a slash."
        )
    names = CONTAINERS[path.suffix.lower()].codecs
    hardware = [name for name in HARDWARE_CODECS if family_of(name) in names]
    allowed = f"one of {', '.join(names)} for {path.suffix}" + f", or in hardware {', '.join(hardware)}" * bool(
        hardware
    )
    require(codec in (None, *names, *hardware), "codec", codec, allowed)
    require(quality is None or 0 <= quality <= 51, "quality", quality, "from 0 (best) to 51")
    options = encoder_options(codec or names[0], quality)
    if codec in hardware:
        _check_opens(codec, options)


def encoder_options(name: str, quality: int | None) -> Options:
    codec = ALL_CODECS[name]
    if codec.quality is None:
        require(quality is None, "quality", quality, f"left out for {name}, which has no such setting")
        return dict(codec.options)
    return codec.options | codec.at_quality(codec.quality if quality is None else quality)


def _check_opens(name: str, options: Options) -> None:
    """FFmpeg lists a hardware encoder whether or not the machine has the hardware."""
    import av

    try:
        encoder = av.CodecContext.create(ALL_CODECS[name].encoder, "w")
        assert isinstance(encoder, av.VideoCodecContext)
        encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = 640, 480, "nv12", Fraction(1, 25)
        encoder.options = dict(options)
        encoder.open()
    except (av.FFmpegError, av.codec.codec.UnknownCodecError) as error:
        raise SteadyframeError(
            f"The encoder {name} cannot be opened: this machine lacks its hardware or its driver, or it is busy. "
            f"Pass {option('codec', family_of(name))} to encode in software."
        ) from error
