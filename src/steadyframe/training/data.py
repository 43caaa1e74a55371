"""What a run trains on and is judged by: found, paired with targets, and split. Images are read only when needed."""

import itertools
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from steadyframe.errors import SteadyframeError, option, some, warn
from steadyframe.image.pixels import Pixels, as_rgb
from steadyframe.kinds.kind import Kind, Layers
from steadyframe.media.clip import Clip
from steadyframe.media.images.stills import STILL_SUFFIXES, find_files, read_still
from steadyframe.media.inputs import Files, Material, Photo, Sources, find_material, find_sources, spread
from steadyframe.metrics.tally import LEAST_FOUND
from steadyframe.storage import PathLike

_MOST_HELD_OUT = 16
_HELD_OUT_OF_A_CLIP = 4
_FRAMES_OF_A_CLIP = 100
_MOST_SURVEYED = 240
_SHARE_OF_CLIPS = 0.75
_PLENTY_FOUND, _WEIGHT_IF_EMPTY = 0.1, 0.01


class Sample(NamedTuple):
    """An image, and the true output for it if there is one."""

    image: Pixels
    target: Pixels | None = None


@dataclass(frozen=True)
class Example:
    """A photograph or a frame of a clip."""

    photo: Photo
    name: str
    target: Path | None = None
    found: float | None = None
    """The share of it in which the model finds something, where that was tried."""

    def read(self, kind: Kind) -> Sample:
        image = as_rgb(self.photo.read())
        if self.target is None:
            return Sample(image)
        still = read_still(self.target)
        layers = Layers(still.frame.pixels, still.frame.alpha, still.frame.labels)
        return Sample(image, kind.true_output(layers, still.bits))

    @property
    def is_empty(self) -> bool:
        return self.found is not None and self.found < LEAST_FOUND


class Split(NamedTuple):
    training: list[Example]
    weights: list[float]
    """How often each is drawn."""
    held_out: list[Example]


@dataclass(frozen=True)
class Data:
    material: Material
    files: Files
    """Empty for frames in memory."""
    photos: list[Example]
    frames: list[list[Example]]
    """Of each clip that is trained on: in order, and from all through it."""
    clip: Material | None
    """To judge by."""
    clip_files: Files

    @classmethod
    def find(cls, images: Sources, targets: PathLike | None = None, clip: Sources | None = None) -> "Data":
        material, files = _opened(images)
        if targets is None:
            photos = [
                Example(photo, str(photo.path) if files.images else f"image {index}")
                for index, photo in enumerate(material.photos)
            ]
            frames = [_frames_of(one) for one in material.clips]
        elif files.videos or not files.images:
            raise SteadyframeError(
                f"{option('targets')} pairs image files by name. Give the inputs as a folder of them."
            )
        else:
            pairs = _with_targets(files.images, Path(targets))
            photos, frames = [Example(Photo.at(image), str(image), target) for image, target in pairs], []
        return cls(material, files, photos, frames, *((None, Files([], [])) if clip is None else _opened(clip)))

    @property
    def examples(self) -> list[Example]:
        return [*self.photos, *itertools.chain(*self.frames)]

    @property
    def targets(self) -> list[Path]:
        return [one.target for one in self.photos if one.target]

    def surveyed(self, found_in: Callable[[Example], float | None]) -> "Data":
        """With `found` filled in: for some photographs, and for each frame from the nearest that was tried."""
        tried = set(spread(self.photos, _MOST_SURVEYED))
        photos = [replace(one, found=found_in(one)) if one in tried else one for one in self.photos]
        clips = []
        for frames in self.frames:
            step = max(1, len(frames) * len(self.frames) // _MOST_SURVEYED, len(frames) // 12)
            found = [found_in(frame) for frame in frames[::step]]
            nearest = (min(round(index / step), len(found) - 1) for index in range(len(frames)))
            clips.append([replace(frame, found=found[near]) for frame, near in zip(frames, nearest, strict=True)])
        return replace(self, photos=photos, frames=clips)

    def split(self, is_usable: Callable[[Example], bool]) -> Split:
        """Hold out a tenth, where the model finds something: photographs from all through, and a stretch of each clip.

        Clips get most of the draws, in equal shares, since they show what the model will meet.
        """
        full = [one for one in self.photos if one.found is not None and not one.is_empty] or self.photos
        count = min(_MOST_HELD_OUT, max(1, min(len(self.photos) // 10, len(full) // 3)))
        held_out = spread_usable(full, count, is_usable)
        taken = set(held_out)
        photos, clips = [one for one in self.photos if one not in taken], []
        for frames in self.frames:
            rest, stretch = _without_a_stretch(frames, is_usable)
            clips += [rest] if rest else []
            held_out += stretch
        if not held_out:
            raise SteadyframeError("None of the images could be used. Check the files named in the warnings.")
        if not (photos or clips):
            raise SteadyframeError("There is only one image, and it is needed to check the result. Give at least two.")
        frame_count = sum(map(len, clips))
        of_clips = max(_SHARE_OF_CLIPS, frame_count / (frame_count + len(photos))) if clips else 0
        weights = _weights(photos, 1 - of_clips) + [w for rest in clips for w in _weights(rest, of_clips / len(clips))]
        return Split([*photos, *itertools.chain(*clips)], weights, spread(held_out, _MOST_HELD_OUT))


def spread_usable(examples: list[Example], count: int, is_usable: Callable[[Example], bool]) -> list[Example]:
    """Up to `count`, evenly spaced, with others in place of those that cannot be used."""
    return list(itertools.islice(filter(is_usable, dict.fromkeys([*spread(examples, count), *examples])), count))


def _opened(sources: Sources) -> tuple[Material, Files]:
    if isinstance(sources, str | os.PathLike):
        sources = [sources]
    given = sources if hasattr(sources, "shape") else list(sources)
    material = find_material(given)
    return material, find_sources(given) if isinstance(next(iter(given)), str | os.PathLike) else Files([], [])


def _frames_of(clip: Clip) -> list[Example]:
    path, count = clip.info.path, clip.info.frames
    indices = np.linspace(0, count - 1, min(count, _FRAMES_OF_A_CLIP)).round().astype(int).tolist()
    return [Example(Photo(path, partial(_read_frame, clip, index)), f"frame {index} of {path}") for index in indices]


def _read_frame(clip: Clip, index: int) -> Pixels:
    with clip.reading() as read:
        return read(index).pixels


def _with_targets(images: list[Path], folder: Path) -> list[tuple[Path, Path]]:
    """Paired by stem. Where stems repeat across subfolders, the subfolder's name has to match too."""
    if not folder.is_dir():
        raise SteadyframeError(f"The folder of targets {folder} does not exist. Check the path.")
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
    return [(path, partners[key(path)]) for path in images if key(path) in partners]


def _weights(examples: Sequence[Example], total: float) -> list[float]:
    """Shares of `total`, larger where the model finds more."""
    known = [min(one.found, _PLENTY_FOUND) for one in examples if one.found is not None]
    usual = sum(known) / len(known) if known else 0
    each = [_WEIGHT_IF_EMPTY + (usual if one.found is None else min(one.found, _PLENTY_FOUND)) for one in examples]
    scale = total / sum(each) if each else 0
    return [scale * weight for weight in each]


def _without_a_stretch(
    frames: list[Example], is_usable: Callable[[Example], bool]
) -> tuple[list[Example], list[Example]]:
    """The frames to train on, and some from the last tenth that shows something. Those beside it are too like it."""
    length, gap = max(1, len(frames) // 10), len(frames) // 30
    ends = range(len(frames), length - 1, -length)
    for end in sorted(ends, key=lambda end: sum(frame.is_empty for frame in frames[end - length : end])):
        if held_out := spread_usable(frames[end - length : end], _HELD_OUT_OF_A_CLIP, is_usable):
            return frames[: max(0, end - length - gap)] + frames[end + gap :], held_out
    return frames, []
