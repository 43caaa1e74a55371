"""Read and write a folder of frames."""

import zlib
from collections.abc import Generator
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from steadyframe.errors import SteadyframeError, option, some, warn
from steadyframe.media.clip import DEFAULT_RATE, ClipFrame, ClipInfo, Source, as_described, with_alpha_checked
from steadyframe.media.colour import Colour
from steadyframe.media.images.exr import write_exr
from steadyframe.media.images.png import write_labels, write_png
from steadyframe.media.images.stills import is_linear, read_still
from steadyframe.media.images.tiff import write_tiff

FRAME_CODECS = {"dpx": ".dpx", "tiff": ".tif"}
"""With no codec, a folder gets PNG, or EXR for linear values."""

_SAMPLED_BYTES = 4096


class FrameFolder(Source):
    def __init__(self, folder: Path, paths: list[Path], rate: Fraction = DEFAULT_RATE) -> None:
        self.paths = [path.absolute() for path in paths]
        self._checksums: dict[Path, int] = {}
        first, bits, header = read_still(paths[0])
        height, width = first.pixels.shape[:2]
        info = ClipInfo(
            path=folder,
            frames=len(paths),
            width=width,
            height=height,
            rate=rate,
            time_base=1 / rate,
            bits=bits,
            linear=is_linear(paths[0]) or bits > 16,
            alpha=first.alpha is not None,
            files=self.paths,
        )
        self.info = replace(info, **header)
        self.info = with_alpha_checked(self)

    def frames(self, start: int = 0) -> Generator[ClipFrame, None, None]:
        info = self.info
        for index in range(start, info.frames):
            frame = read_still(self.paths[index]).frame
            height, width = frame.pixels.shape[:2]
            if (width, height) != (info.width, info.height):
                raise SteadyframeError(
                    f"{self.paths[index]} is {width}x{height}, but {self.paths[0].name} is {info.width}x{info.height}. "
                    "The frames of a clip must have one size."
                )
            yield as_described(replace(frame, time_s=self.time_of(index), duration_s=1 / info.rate), info)

    def time_of(self, index: int) -> Fraction:
        return index / self.info.rate

    def name_of(self, index: int) -> str:
        return self.paths[index].stem

    def checksum(self, frames: range) -> int:
        checksum = 0
        for path in self.paths[frames.start : frames.stop]:
            if path not in self._checksums:
                self._checksums[path] = zlib.crc32(path.read_bytes())
            checksum = zlib.crc32(ascii((path.name, self._checksums[path])).encode(), checksum)
        return checksum

    def sampled_checksum(self, frames: range) -> int:
        checksum = 0
        for path in self.paths[frames.start : frames.stop]:
            with path.open("rb") as file:
                size = path.stat().st_size
                file.seek(size // 2)
                checksum = zlib.crc32(ascii((path.name, size)).encode() + file.read(_SAMPLED_BYTES), checksum)
        return checksum


def frame_suffix(info: ClipInfo, codec: str | None) -> str:
    return FRAME_CODECS[codec] if codec else ".exr" if info.linear else ".png"


def check_frame_format(info: ClipInfo, codec: str | None) -> None:
    """Refuse a codec that cannot hold the frames, and warn of what their files will not keep."""
    if codec and (info.palette or (info.linear and codec == "dpx")):
        held, default = ("labels", "indexed PNG") if info.palette else ("floating-point values", "EXR")
        raise SteadyframeError(f"{option('codec', codec)} cannot hold {held}. Leave it out, to get {default}.")
    if codec and (info.colour.is_wide or (codec == "dpx" and info.colour.icc_profile)):
        warn(f"{option('codec', codec)} drops the tags for HDR and the colour space. Leave it out to keep them.")
    if codec and info.linear and info.files and _states_primaries(info.files[0]):
        warn(f"{option('codec', codec)} drops the primaries of {info.path}. Leave it out to keep them.")
    if info.passes:
        original = _original(info, 0, frame_suffix(info, codec))
        if not original or read_still(original).frame.pixels.shape[:2] != (info.height, info.width):
            warn_of_passes(info)


def warn_of_passes(info: ClipInfo) -> None:
    is_exr = info.files and info.files[0].suffix.lower() == ".exr"
    keeper = "A folder of EXR" if is_exr else f"A folder with {option('codec', 'tiff')}"
    warn(f"The other channels of {info.path} are dropped: {some(info.passes)}. {keeper} keeps them, at the same size.")


def write_frame(path: Path, index: int, frame: ClipFrame, info: ClipInfo) -> None:
    """In the format of its suffix. The input frame's own file, if it is of that format, gives what else it held."""
    original = _original(info, index, path.suffix)
    if path.suffix == ".exr":
        write_exr(path, frame, info, original)
    elif path.suffix == ".tif":
        write_tiff(path, frame, info, original)
    elif path.suffix == ".dpx":
        from steadyframe.media.images.dpx import write_dpx  # PyAV is imported late

        write_dpx(path, frame, info, original)
    elif info.palette:
        write_labels(path, frame, info.palette)
    else:
        write_png(path, frame, 8 if info.bits <= 8 else 16, info.colour)


def _states_primaries(path: Path) -> bool:
    return bool(read_still(path).header.get("colour", Colour()).chromaticities)


def _original(info: ClipInfo, index: int, suffix: str) -> Path | None:
    return info.files[index] if info.files and info.files[index].suffix.lower().startswith(suffix) else None
