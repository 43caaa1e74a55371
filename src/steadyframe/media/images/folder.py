"""A folder of frames: which of its images make up the clip, and reading and writing them."""

import itertools
import re
import statistics
import zlib
from collections import Counter
from collections.abc import Callable, Generator, Hashable
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from steadyframe.errors import SteadyframeError, some, warn
from steadyframe.media.clip import DEFAULT_RATE, ClipFrame, ClipInfo, Source, as_described, with_alpha_checked
from steadyframe.media.images.exr import write_exr
from steadyframe.media.images.stills import colour_of_still, is_linear, read_still, write_labels, write_png

_SAMPLED_BYTES = 4096


class FrameFolder(Source):
    def __init__(self, folder: Path, paths: list[Path], rate: Fraction = DEFAULT_RATE) -> None:
        self.paths = [path.absolute() for path in paths]
        self._checksums: dict[Path, int] = {}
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
            premultiplied=first.alpha is not None and is_linear(paths[0]),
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


def frame_suffix(info: ClipInfo) -> str:
    return ".exr" if info.linear else ".png"


def write_frame(path: Path, frame: ClipFrame, info: ClipInfo) -> None:
    if info.linear:
        write_exr(path, frame, premultiplied=info.premultiplied)
    elif info.palette:
        write_labels(path, frame, info.palette)
    else:
        write_png(path, frame, 8 if info.bits <= 8 else 16, info.colour.icc_profile)


def sequences_in(paths: list[Path]) -> list[list[Path]]:
    """Split images, in natural order, into numbered sequences. One that belongs to none is a sequence by itself.

    >>> names = "cam1_08.png cam1_09.png cam2_08.png cam2_09.png poster.jpg"
    >>> [len(sequence) for sequence in sequences_in([Path(name) for name in names.split()])]
    [2, 2, 1]
    """
    openings = [re.match(r"(\D*)(\d+)", path.stem) for path in paths]
    if len({one[1] for one in openings if one}) == 1 and len({int(one[2]) for one in openings if one}) == len(paths):
        return [paths]  # the first number counts them, whatever follows it
    by_suffix = len({path.stem for path in paths}) < len(paths)  # as where a camera saves each frame twice
    alike = _grouped(paths, lambda path: (re.sub(r"\d+", "#", path.stem.casefold()), by_suffix and path.suffix))
    return [take for group in alike for take in _takes(group)]


def one_sequence(folder: Path, paths: list[Path]) -> list[Path]:
    """The clip in a folder. Gaps and strays are named."""
    sequences = [sequence for sequence in sequences_in(paths) if len(sequence) > 1]
    if 2 * sum(map(len, sequences)) <= len(paths):  # the names follow no pattern
        if twins := [stem for stem, count in Counter(path.stem for path in paths).items() if count > 1]:
            raise SteadyframeError(f"{folder} holds {some(twins)} in two formats. Keep one of each.")
        return paths
    if len(sequences) > 1:
        spans = some(f"{sequence[0].name} to {sequence[-1].name}" for sequence in sequences)
        raise SteadyframeError(f"{folder} holds {len(sequences)} sequences ({spans}). Give each a folder of its own.")
    frames = sequences[0]
    if strays := sorted(path.name for path in set(paths) - set(frames)):
        warn(f"{folder} holds images that are not numbered like its frames, and are passed over: {some(strays)}.")
    if gaps := _gaps(frames):
        warn(f"{folder} lacks frames {some(gaps)}. The clip runs on without them.")
    return frames


def _takes(paths: list[Path]) -> list[list[Path]]:
    """Where two numbers vary, the first may name a take. But it may be a date, and then the last does not count up."""
    fields = _varying_fields(paths)
    if len(fields) < 2:
        return [paths]
    takes = _grouped(paths, lambda path: tuple(_numbers(path)[field] for field in fields[:-1]))
    steps = [_steps(take, fields[-1]) for take in takes]
    return takes if all(one and statistics.median(one) == 1 for one in steps) else [paths]


def _gaps(paths: list[Path]) -> list[str]:
    fields = _varying_fields(paths)
    if len(fields) != 1:
        return []
    steps = _steps(paths, fields[0])
    usual = min(steps)
    if 2 * steps.count(usual) < len(steps):  # times, not counts
        return []
    pairs = zip(itertools.pairwise(paths), steps, strict=True)
    return [f"between {before.name} and {after.name}" for (before, after), step in pairs if step > usual]


def _varying_fields(paths: list[Path]) -> list[int]:
    return [field for field, values in enumerate(zip(*map(_numbers, paths), strict=False)) if len(set(values)) > 1]


def _steps(paths: list[Path], field: int) -> list[int]:
    return [after - before for before, after in itertools.pairwise(_numbers(path)[field] for path in paths)]


def _numbers(path: Path) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", path.stem)]


def _grouped(paths: list[Path], key: Callable[[Path], Hashable]) -> list[list[Path]]:
    groups: dict[Hashable, list[Path]] = {}
    for path in paths:
        groups.setdefault(key(path), []).append(path)
    return list(groups.values())
