"""Sort the paths that a user gives into videos and images."""

import itertools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from steadyframe.errors import SteadyframeError
from steadyframe.image.cuts import is_cut
from steadyframe.image.flow import estimate_flow, guide_of
from steadyframe.media.clip import VIDEO_SUFFIXES, Clip
from steadyframe.media.clips import check_exists, open_clip
from steadyframe.media.frame_folder import FrameFolder
from steadyframe.media.stills import STILL_SUFFIXES, find_files, read_still
from steadyframe.storage import PathLike

Paths = PathLike | Iterable[PathLike]
Item = TypeVar("Item")


class Files(NamedTuple):
    images: list[Path]
    videos: list[Path]


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]


def find_sources(paths: Paths) -> Files:
    found: list[Path] = []
    for path in as_paths(paths):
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
        (files.images if path.suffix.lower() in STILL_SUFFIXES else files.videos).append(path)
    return files


def clips_and_stills(paths: Paths) -> tuple[list[Clip], list[Path]]:
    """A folder's images are a clip if its first few follow on from each other, and photographs if not."""
    images, videos = find_sources(paths)
    clips: list[Clip] = [open_clip(video) for video in videos]
    stills = []
    folders: dict[Path, list[Path]] = {}
    for image in images:
        folders.setdefault(image.parent, []).append(image)
    for folder, members in folders.items():
        if _follow_on(members[:6]):
            clips.append(FrameFolder(folder, members))
        else:
            stills += members
    return clips, stills


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` items, evenly spaced.

    >>> spread(range(10), 2)
    [2, 7]
    """
    count = min(count, len(items))
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]


def _follow_on(paths: list[Path]) -> bool:
    shapes, guides = set(), []
    for path in paths:
        try:
            pixels, bits, _ = read_still(path)
        except SteadyframeError:  # reported later, as an error in a clip and as a warning among photographs
            continue
        shapes.add(pixels.pixels.shape[:2])
        guides.append(guide_of(pixels.pixels, 256 * 256, linear=pixels.pixels.max() > 1 or bits > 16))
    if len(guides) < 2 or len(shapes) > 1:
        return False
    cuts = [is_cut(later, earlier, estimate_flow(later, earlier)) for earlier, later in itertools.pairwise(guides)]
    return sum(cuts) <= len(cuts) / 2
