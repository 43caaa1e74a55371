"""The images to train on and to hold out. Only their names are kept in memory."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from steadyframe.errors import SteadyframeError, option, warn
from steadyframe.image.pixels import Pixels, as_rgb
from steadyframe.kinds.kind import Kind, Layers
from steadyframe.media.clip import Clip
from steadyframe.media.images.stills import read_still
from steadyframe.media.inputs import Material, Photo, spread
from steadyframe.metrics.tally import LEAST_FOUND
from steadyframe.training.targets import with_targets

_MOST_HELD_OUT = 16
_HELD_OUT_OF_A_CLIP = 4
_FRAMES_OF_A_CLIP = 100
_MOST_SURVEYED = 240
_SHARE_OF_CLIPS = 0.75
_PLENTY_FOUND, _WEIGHT_IF_EMPTY = 0.1, 0.01


@dataclass(frozen=True)
class Example:
    photo: Photo
    target: Path | None = None
    found: float | None = None
    """The share of it in which the model finds something, where that was tried."""

    def read(self, kind: Kind) -> tuple[Pixels, Pixels | None]:
        pixels = as_rgb(self.photo.read())
        if self.target is None:
            return pixels, None
        still = read_still(self.target)
        return pixels, kind.true_output(Layers(still.frame.pixels, still.frame.alpha, still.frame.labels), still.bits)

    @property
    def is_empty(self) -> bool:
        return self.found is not None and self.found < LEAST_FOUND


@dataclass(frozen=True)
class Candidates:
    photos: list[Example]
    clips: list[list[Example]]
    """Frames in order, from all through each."""

    @classmethod
    def of(cls, material: Material, images: list[Path], targets: Path | None) -> "Candidates":
        if targets is None:
            return cls([Example(photo) for photo in material.photos], [_frames_of(clip) for clip in material.clips])
        if not images or any(clip.info.path.is_file() for clip in material.clips):
            raise SteadyframeError(
                f"{option('targets')} pairs image files by name. Give the inputs as a folder of them."
            )
        return cls([Example(Photo.at(image), target) for image, target in with_targets(images, targets)], [])

    def surveyed(self, found_in: Callable[[Example], float | None]) -> "Candidates":
        """With `found` filled in: for some photographs, and for each frame from the nearest that was tried."""
        tried = set(spread(self.photos, _MOST_SURVEYED))
        photos = [replace(one, found=found_in(one)) if one in tried else one for one in self.photos]
        clips = []
        for frames in self.clips:
            step = max(1, len(frames) * len(self.clips) // _MOST_SURVEYED, len(frames) // 12)
            found = [found_in(frame) for frame in frames[::step]]
            nearest = (min(round(index / step), len(found) - 1) for index in range(len(frames)))
            clips.append([replace(frame, found=found[near]) for frame, near in zip(frames, nearest, strict=True)])
        return Candidates(photos, clips)


@dataclass(frozen=True)
class Examples:
    training: list[Example]
    weights: list[float]
    """How often each is drawn."""
    held_out: list[Example]


def split(candidates: Candidates, kind: Kind) -> Examples:
    """A tenth is held out, where the model finds something: photographs from all through, and a stretch of each clip.

    Clips get most of the draws, in equal shares, since they show what the model will meet.
    """
    photos = candidates.photos
    full = [one for one in photos if one.found is not None and not one.is_empty] or photos
    held_out = _readable(full, min(_MOST_HELD_OUT, max(1, min(len(photos) // 10, len(full) // 3))), kind)
    taken = set(held_out)
    photos, clips = [one for one in photos if one not in taken], []
    for frames in candidates.clips:
        rest, stretch = _without_a_stretch(frames)
        clips += [rest] if rest else []
        held_out += spread(stretch, _HELD_OUT_OF_A_CLIP)
    if not held_out:
        raise SteadyframeError("None of the images could be read. Check the files named in the warnings.")
    if not (photos or clips):
        raise SteadyframeError("There is only one image, and it is needed to check the result. Give at least two.")
    frame_count = sum(map(len, clips))
    of_clips = max(_SHARE_OF_CLIPS, frame_count / (frame_count + len(photos))) if clips else 0
    weights = _weights(photos, 1 - of_clips) + [w for rest in clips for w in _weights(rest, of_clips / len(clips))]
    return Examples([*photos, *itertools.chain(*clips)], weights, spread(held_out, _MOST_HELD_OUT))


def _weights(examples: Sequence[Example], total: float) -> list[float]:
    known = [min(one.found, _PLENTY_FOUND) for one in examples if one.found is not None]
    usual = sum(known) / len(known) if known else 0
    each = [_WEIGHT_IF_EMPTY + (usual if one.found is None else min(one.found, _PLENTY_FOUND)) for one in examples]
    scale = total / sum(each) if each else 0
    return [scale * weight for weight in each]


def _without_a_stretch(frames: list[Example]) -> tuple[list[Example], list[Example]]:
    """The last tenth that shows something is taken. Its neighbours are too like it to train on."""
    length, gap = max(1, len(frames) // 10), len(frames) // 30
    ends = range(len(frames), length - 1, -length)
    end = max(ends, key=lambda end: sum(not frame.is_empty for frame in frames[end - length : end]))
    return frames[: max(0, end - length - gap)] + frames[end + gap :], frames[end - length : end]


def _readable(examples: list[Example], count: int, kind: Kind) -> list[Example]:
    found: list[Example] = []
    for example in dict.fromkeys([*spread(examples, count), *examples]):
        if len(found) == count:
            break
        try:
            example.read(kind)
            found.append(example)
        except SteadyframeError as error:
            warn(f"Skipped: {error}")
    return found


def _frames_of(clip: Clip) -> list[Example]:
    count = clip.info.frames
    indices = np.linspace(0, count - 1, min(count, _FRAMES_OF_A_CLIP)).round().astype(int).tolist()
    return [Example(Photo(clip.info.path, partial(_read_frame, clip, index))) for index in indices]


def _read_frame(clip: Clip, index: int) -> Pixels:
    with clip.reading() as read:
        return read(index).pixels
