"""Open a clip of any form, and sort what a user gives into clips and photographs. PyAV is imported late."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from steadyframe.errors import SteadyframeError, require, warn
from steadyframe.image.arrays import check_is_sequence
from steadyframe.image.flow import estimate_flow, guide_of, is_cut
from steadyframe.image.pixels import Pixels
from steadyframe.media.arrays import NAME, ArrayClip, read_frame
from steadyframe.media.clip import PIPE, VIDEO_SUFFIXES, Clip, ClipFrame, ClipInfo, Source, frame_rate
from steadyframe.media.images.folder import FrameFolder
from steadyframe.media.images.sequences import one_sequence, sequences_in
from steadyframe.media.images.stills import STILL_SUFFIXES, find_files, is_animated, is_linear, read_still
from steadyframe.media.sampling import has_content, sample_frames
from steadyframe.media.video.encoding import choose_encoding
from steadyframe.storage import PathLike, staged

Paths = PathLike | Iterable[PathLike]
Sources = Paths | Iterable[Any]
"""Paths, or frames in memory."""
Item = TypeVar("Item")

_COMPARED_NEIGHBOURS = 5


def check_exists(path: Path) -> None:
    if not path.exists():
        raise SteadyframeError(f"{path} does not exist. Check the path.")


def check_clip(path: Path, fps: float | None) -> None:
    """Make the checks that need no reading of the clip."""
    if path != PIPE:
        check_exists(path)
    require(fps is None or 0.01 <= fps <= 1000, "fps", fps, "from 0.01 to 1000")
    require(fps is None or path.is_dir(), "fps", fps, "left out for a video file, which keeps its own timing")


def open_clip(path: Path, fps: float | None = None) -> Source:
    """`fps` is the rate of a folder of frames. A video has its own."""
    check_clip(path, fps)
    if path == PIPE:
        from steadyframe.media.video.y4m import PipedClip

        return PipedClip()
    if path.is_dir():
        paths = find_files(path, STILL_SUFFIXES, "*")
        if not paths:
            raise SteadyframeError(f"{path} holds no frames. Give a video, or the folder that the images lie in.")
        return FrameFolder(path, one_sequence(path, paths), frame_rate(fps))
    if path.suffix.lower() in STILL_SUFFIXES and not is_animated(path):
        raise SteadyframeError(f"{path} is one image. Give a video or a folder of frames.")
    from steadyframe.media.images.animation import AnimatedAvif, AnimatedWebp
    from steadyframe.media.video.reader import VideoFile

    readers: dict[str, Callable[[Path], Source]] = {".webp": AnimatedWebp, ".avif": AnimatedAvif}
    return readers.get(path.suffix.lower(), VideoFile)(path)


def write_video(path: Path, frames: Iterable[ClipFrame], info: ClipInfo, *, quality: int | None = None) -> None:
    """A short, silent clip at a constant rate. A render goes through `steadyframe.render`."""
    from steadyframe.media.video.writer import encoding_errors, join, write_segment

    encoding = choose_encoding(path, info, None, quality)
    with staged(path) as draft, encoding_errors(path):
        write_segment(segment := draft.with_suffix(".segment"), frames, info, encoding)
        join(draft, [(segment, info.frames)], info, encoding, lambda index: index / info.rate, None)


class Files(NamedTuple):
    images: list[Path]
    videos: list[Path]


@dataclass(frozen=True)
class Photo:
    path: Path
    read: Callable[[], Pixels]

    @classmethod
    def at(cls, path: Path) -> "Photo":
        return cls(path, partial(_read_pixels, path))


class Material(NamedTuple):
    clips: list[Clip]
    photos: list[Photo]

    @property
    def linear(self) -> bool:
        """Whether the clips are all linear light or, if there are none, the photographs."""
        return all([clip.info.linear for clip in self.clips] or [is_linear(photo.path) for photo in self.photos])

    def sample(self, count: int) -> Iterator[Pixels]:
        """Frames with content from all through the clips or, if there are none, the photographs."""
        clips = spread(self.clips, count)
        for clip in clips:
            yield from sample_frames(clip, count // len(clips))
        if not clips:
            yield from read_photos(spread(self.photos, count))


def find_material(sources: Sources) -> Material:
    """Images of one folder, or frames in memory, are a clip if they are consecutive frames of one scene."""
    given: Any = [sources] if isinstance(sources, str | os.PathLike) else sources
    given = given if hasattr(given, "shape") else list(given)
    if len(given) and not isinstance(given[0], str | os.PathLike):
        check_is_sequence(given)
        photos = [Photo(NAME, partial(read_frame, frame)) for frame in given]
        photos[0].read()
        return Material([ArrayClip(given)], []) if _are_consecutive(photos) else Material([], photos)

    images, videos = find_sources(given)
    material = Material([open_clip(video) for video in videos], [])
    folders: dict[Path, list[Path]] = {}
    for image in images:
        folders.setdefault(image.parent, []).append(image)
    for folder, members in folders.items():
        sequences = sequences_in(members)
        is_numbered = 2 * sum(len(sequence) for sequence in sequences if len(sequence) > 1) > len(members)
        for paths in sequences if is_numbered else [members]:
            if _are_consecutive(photos := [Photo.at(path) for path in paths]):
                material.clips.append(FrameFolder(folder, paths))
            else:
                material.photos.extend(photos)
    return material


def read_photos(photos: Iterable[Photo]) -> Iterator[Pixels]:
    for photo in photos:
        try:
            yield photo.read()
        except SteadyframeError as error:
            warn(f"Skipped: {error}")


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


def find_sources(paths: Paths) -> Files:
    found: list[Path] = []
    named = as_paths(paths)
    for path in named:
        check_exists(path)
        inside = find_files(path, STILL_SUFFIXES | VIDEO_SUFFIXES) if path.is_dir() else [path]
        if not inside:
            kinds = ", ".join(sorted(STILL_SUFFIXES))
            raise SteadyframeError(f"{path} holds no images or videos. Give a folder with videos or any of {kinds}.")
        found += inside
    if not found:
        raise SteadyframeError("No images or clips were given. Name a folder of images, or a video.")
    files = Files([], [])
    for path in dict.fromkeys(found):
        is_still = path.suffix.lower() in STILL_SUFFIXES and not (path in named and is_animated(path))
        (files.images if is_still else files.videos).append(path)
    return files


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` items, evenly spaced.

    >>> spread(range(10), 2)
    [2, 7]
    """
    count = min(count, len(items))
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]


def _read_pixels(path: Path) -> Pixels:
    return read_still(path).frame.pixels


def _are_consecutive(photos: list[Photo]) -> bool:
    """Whether most neighbouring images have no cut between them. Blank ones count only if all are blank."""
    cuts: list[tuple[bool, bool]] = []
    for pair in spread(list(itertools.pairwise(photos)), _COMPARED_NEIGHBOURS):
        try:
            earlier, later = (photo.read() for photo in pair)
        except SteadyframeError:  # reported later, as an error in a clip and as a warning among photographs
            continue
        if earlier.shape[:2] != later.shape[:2]:
            return False
        earlier, later = (guide_of(one, 256 * 256, linear=is_linear(pair[0].path)) for one in (earlier, later))
        cuts.append((has_content(later), is_cut(later, earlier, estimate_flow(later, earlier))))
    counted = [cut for is_full, cut in cuts if is_full] or [cut for _, cut in cuts]
    return bool(counted) and sum(counted) <= len(counted) / 2
