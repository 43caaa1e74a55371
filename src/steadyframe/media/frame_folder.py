"""A folder of frames, read and written."""

from collections.abc import Generator, Iterable
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from steadyframe.errors import SteadyframeError, some
from steadyframe.media.clip import ClipInfo
from steadyframe.media.frame import ClipFrame
from steadyframe.media.stills import is_linear, read_still, write_exr, write_labels, write_png
from steadyframe.storage import staged, write_errors

DEFAULT_RATE = Fraction(25)


class FrameFolder:
    def __init__(self, folder: Path, paths: list[Path], rate: Fraction = DEFAULT_RATE) -> None:
        self.paths = paths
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
        )

    def frames(self, start: int = 0) -> Generator[ClipFrame, None, None]:
        info = self.info
        for index, path in enumerate(self.paths[start:], start):
            frame = read_still(path).frame
            height, width = frame.pixels.shape[:2]
            if (width, height) != (info.width, info.height):
                raise SteadyframeError(
                    f"{path} is {width}x{height}, but {self.paths[0].name} is {info.width}x{info.height}. "
                    "The frames of a clip must have one size."
                )
            yield replace(frame, time_s=index / info.rate, duration_s=1 / info.rate)


def check_replaceable(folder: Path) -> None:
    """Only a folder of numbered frames is ever replaced, so that --force cannot wipe someone's documents."""
    if not folder.is_dir():
        return
    others = [
        path.name
        for path in sorted(folder.iterdir())
        if not (path.stem.isdigit() and path.suffix in (".png", ".exr")) and path.name != ".DS_Store"
    ]
    if others:
        raise SteadyframeError(f"{folder} holds more than frames ({some(others)}). Choose another output folder.")


def write_frames(folder: Path, frames: Iterable[ClipFrame], info: ClipInfo) -> None:
    digits = max(6, len(str(info.frames)))
    with staged(folder) as draft:
        draft.mkdir()
        for index, frame in enumerate(frames):
            with write_errors(folder):
                if info.linear:
                    write_exr(draft / f"{index:0{digits}}.exr", frame)
                elif info.palette:
                    write_labels(draft / f"{index:0{digits}}.png", frame, info.palette)
                else:
                    write_png(draft / f"{index:0{digits}}.png", frame, 8 if info.bits <= 8 else 16)
