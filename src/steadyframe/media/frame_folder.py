"""A folder of frames, read and written."""

import zlib
from collections.abc import Generator
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from steadyframe.errors import SteadyframeError
from steadyframe.media.alpha import as_described, with_alpha_checked
from steadyframe.media.clip import DEFAULT_RATE, ClipInfo, Source
from steadyframe.media.exr import write_exr
from steadyframe.media.frame import ClipFrame
from steadyframe.media.stills import colour_of_still, is_linear, read_still, write_labels, write_png

_SAMPLED_BYTES = 4096


class FrameFolder(Source):
    def __init__(self, folder: Path, paths: list[Path], rate: Fraction = DEFAULT_RATE) -> None:
        self.paths = [path.absolute() for path in paths]
        first, bits, palette = read_still(paths[0])
        height, width = first.pixels.shape[:2]
        self.info = ClipInfo(
            path=folder,
            frames=len(paths),
            width=width,
            height=height,
            rate=rate,
            time_base=1 / rate,
            bits=bits,
            linear=is_linear(paths[0]) or bits > 16,
            palette=palette,
            alpha=first.alpha is not None,
            emissive=first.alpha is not None and is_linear(paths[0]),
            colour=colour_of_still(paths[0]),
        )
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
            with path.open("rb") as file:
                size = path.stat().st_size
                file.seek(size // 2)
                checksum = zlib.crc32(ascii((path.name, size)).encode() + file.read(_SAMPLED_BYTES), checksum)
        return checksum


def frame_suffix(info: ClipInfo) -> str:
    return ".exr" if info.linear else ".png"


def write_frame(path: Path, frame: ClipFrame, info: ClipInfo) -> None:
    if info.linear:
        write_exr(path, frame, emissive=info.emissive)
    elif info.palette:
        write_labels(path, frame, info.palette)
    else:
        write_png(path, frame, 8 if info.bits <= 8 else 16, info.colour.icc_profile)
