"""A source and the clip that another tool made of it: do they line up, and which gives the timing?"""

import filecmp
import math
from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

from steadyframe.errors import SteadyframeError, warn
from steadyframe.media.clip import PIPE, ClipFrame, ClipInfo, Source
from steadyframe.media.inputs import open_clip
from steadyframe.media.video.reader import VideoFile
from steadyframe.render.job import ENDLESS, length_of
from steadyframe.render.offset import check_in_step
from steadyframe.render.pipeline import ahead

_ROUNDED_PX = 32
_MOST_STRETCH = 0.12
_MOST_LEFT_OUT = 32


@dataclass(frozen=True)
class Pair:
    source: Source | None
    processed: Source
    clock: Source
    """The one of them that gives the times and the sound."""
    length: int
    info: ClipInfo
    """The processed clip's, with the clock's timing."""

    @classmethod
    def open(cls, source_path: Path | None, processed_path: Path, fps: float | None) -> "Pair":
        if source_path is None:
            clip = open_clip(processed_path, fps)
            return cls(None, clip, clip, length_of(clip), clip.info)
        if source_path == processed_path == PIPE:
            raise SteadyframeError("Only one clip can come from standard input. Give the other as a file.")
        source, processed = open_clip(source_path, fps), open_clip(processed_path, fps)
        aspect = _pixel_aspect(source.info, processed.info)
        length, clock = _common_length(source, processed), _clock(source, processed)
        colour = processed.info.colour
        if processed_path.is_dir() and not colour.icc_profile:  # frames have no tags, and are in the source's colours
            colour = source.info.colour
        timing = {name: getattr(clock.info, name) for name in ("rate", "time_base", "sound")}
        return cls(
            source, processed, clock, length, replace(processed.info, pixel_aspect=aspect, colour=colour, **timing)
        )

    @property
    def clips(self) -> list[Source]:
        return [self.source, self.processed] if self.source else [self.processed]

    def frames(self, stretch: range) -> Generator[tuple[ClipFrame | None, ClipFrame], None, None]:
        """The source's frame, and the processed one at the clock's time. Each clip is read on its own thread."""
        with ExitStack() as stack:
            readers = [stack.enter_context(ahead(clip.frames(stretch.start))) for clip in self.clips]
            for index in range(stretch.start, min(stretch.stop, self.length)):
                frames = [next(reader, None) for reader in readers]
                if frames[0] is None or frames[-1] is None:  # a pipe has ended
                    if self.source:
                        _check_lengths(self.clips, [index if one is None else self.length for one in frames])
                    return
                time = self.clock.time_of(index)
                timed = replace(frames[-1], time_s=time, duration_s=self.clock.time_of(index + 1) - time)
                yield frames[0] if self.source else None, timed
            for clip, reader in zip(self.clips, readers, strict=True):
                if clip.info.path == PIPE and stretch.stop >= self.length and next(reader, None):
                    warn(f"Standard input goes on after the other clip's {self.length} frames. The rest is left out.")


def _common_length(source: Source, processed: Source) -> int:
    lengths = [length_of(source), length_of(processed)]
    check_in_step(source, processed, to_the_end=lengths[0] != lengths[1])
    if ENDLESS not in lengths:
        _check_lengths([source, processed], lengths)
    return min(lengths)


def _check_lengths(clips: list[Source], lengths: list[int]) -> None:
    """Tools that work on groups of frames drop the last few."""
    finding = f"The source {clips[0].info.path} has {lengths[0]} frames, but {clips[1].info.path} has {lengths[1]}."
    spare = max(lengths) - min(lengths)
    if spare > min(_MOST_LEFT_OUT, max(lengths) // 4):
        raise SteadyframeError(f"{finding} Give the clip that the result was made from, frame for frame.")
    if spare:
        warn(f"{finding} The last {spare} are left out.")


def _pixel_aspect(source: ClipInfo, processed: ClipInfo) -> Fraction:
    """A tool may have rounded the sides, and may have dropped the shape of the pixels or made them square."""
    stretch = processed.width * source.height / (processed.height * source.width)
    as_stored, as_shown = (abs(math.log(stretch * by)) for by in (1, processed.pixel_aspect / source.pixel_aspect))
    if min(as_stored, as_shown) > min(_MOST_STRETCH, _ROUNDED_PX / processed.width + _ROUNDED_PX / processed.height):
        raise SteadyframeError(
            f"The source {source.path} is {source.width}x{source.height}, but {processed.path} is "
            f"{processed.width}x{processed.height}, which is another shape. Crop or scale the source to match."
        )
    return source.pixel_aspect if as_stored < as_shown and processed.pixel_aspect == 1 else processed.pixel_aspect


def _clock(source: Source, processed: Source) -> Source:
    """The source, unless only the processed clip has sound, or is a file."""
    sounds = {clip.sound_checksum for clip in (source, processed) if isinstance(clip, VideoFile) and clip.info.sound}
    if len(sounds) > 1:
        warn(
            f"The output gets the sound of {source.info.path}. That of {processed.info.path} differs, and is left out."
        )
    return max(source, processed, key=lambda clip: (clip.info.sound, clip.info.path.is_file(), clip.info.path == PIPE))


def is_same_clip(one: Path, other: Path) -> bool:
    """The same file or folder, or a copy of it."""
    if one.is_dir() and other.is_dir():
        files, others = sorted(one.iterdir()), sorted(other.iterdir())
        return one.samefile(other) or (len(files) == len(others) and all(map(is_same_clip, files, others)))
    return one.is_file() and other.is_file() and (one.samefile(other) or filecmp.cmp(one, other, shallow=False))
