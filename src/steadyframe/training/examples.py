"""The images to train on and to hold out. Only their names are kept in memory."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from steadyframe.errors import SteadyframeError, some, warn
from steadyframe.image.pixels import Pixels, as_rgb
from steadyframe.media.sources import Paths, find_sources, spread
from steadyframe.media.stills import STILL_SUFFIXES, find_files, is_linear, read_still
from steadyframe.storage import PathLike

_MOST_HELD_OUT = 16
_FRAMES_PER_VIDEO = 100


@dataclass(frozen=True)
class Example:
    path: Path
    target: Path | None = None
    read_frame: Callable[[], Pixels] | None = None

    def read(self) -> tuple[Pixels, Pixels | None]:
        pixels = self.read_frame() if self.read_frame else read_still(self.path).frame.pixels
        return as_rgb(pixels), read_still(self.target).frame.pixels if self.target else None


@dataclass(frozen=True)
class Examples:
    training: list[Example]
    held_out: list[Example]

    @property
    def linear(self) -> bool:
        """Whether the images are linear light. With targets, whether those are."""
        return all(is_linear(example.target or example.path) for example in self.held_out)

    @property
    def files(self) -> list[Path]:
        return [path for one in self.training + self.held_out for path in (one.path, one.target) if path]


def find_examples(sources: Paths, targets: PathLike | None) -> Examples:
    """A tenth is held out: images from all through the list, and the end of each video."""
    images, videos = find_sources(sources)
    if targets is not None and videos:
        raise SteadyframeError(f"--targets pairs images, but {videos[0]} is a video. Give its frames as a folder.")
    stills = [Example(path) for path in images] if targets is None else _paired(images, Path(targets))
    held_out = _readable(stills, min(_MOST_HELD_OUT, max(1, len(stills) // 10)))
    taken = set(held_out)
    training = [example for example in stills if example not in taken]
    for video in videos:
        frames = _frames_of(video)
        split = len(frames) - max(1, len(frames) // 10)
        training += frames[:split]
        held_out += spread(frames[split:], 4)
    if not held_out:
        raise SteadyframeError("None of the images could be read. Check the files named in the warnings.")
    if not training:
        raise SteadyframeError("There is only one image, and it is needed to check the result. Give at least two.")
    return Examples(training, spread(held_out, _MOST_HELD_OUT))


def _readable(examples: list[Example], count: int) -> list[Example]:
    found: list[Example] = []
    for example in dict.fromkeys([*spread(examples, count), *examples]):
        if len(found) == count:
            break
        try:
            example.read()
            found.append(example)
        except SteadyframeError as error:
            warn(f"Skipped: {error}")
    return found


def _frames_of(path: Path) -> list[Example]:
    from steadyframe.media.video_reader import VideoFile

    video = VideoFile(path)
    shares = np.linspace(0, 1, min(video.info.frames, _FRAMES_PER_VIDEO))
    return [Example(path, read_frame=partial(video.frame_near, share)) for share in shares]


def _paired(images: list[Path], folder: Path) -> list[Example]:
    """By stem. Where stems repeat across subfolders, the subfolder's name has to match too."""
    if not folder.is_dir():
        raise SteadyframeError(f"The --targets folder {folder} does not exist. Check the path.")
    targets = find_files(folder, STILL_SUFFIXES)
    inside = set(targets)
    images = [path for path in images if path not in inside] or images
    repeated = {stem for paths in (images, targets) for stem, n in Counter(p.stem for p in paths).items() if n > 1}

    def key(path: Path) -> str:
        return f"{path.parent.name}/{path.stem}" if path.stem in repeated else path.stem

    if unclear := [name for name, count in Counter(map(key, targets)).items() if count > 1]:
        raise SteadyframeError(f"{folder} has several targets named {some(unclear)}. Keep one of each.")
    partners, wanted = {key(path): path for path in targets}, set(map(key, images))
    unpaired = some([*(p for p in images if key(p) not in partners), *(p for p in targets if key(p) not in wanted)])
    if not wanted & partners.keys():
        raise SteadyframeError(f"No image has a target of the same name in {folder}: {unpaired}. Name them alike.")
    if unpaired:
        warn(f"Skipped for want of a partner with the same name: {unpaired}.")
    return [Example(path, partners[key(path)]) for path in images if key(path) in partners]
