"""Videos in the layout of the Cambridge Hand-Gesture data, or generated ones in their place."""

import functools
import itertools
import math
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from steadyframe.errors import SteadyframeError
from steadyframe.image.pixels import as_rgb, resized
from steadyframe.image.tensors import to_batch
from steadyframe.image.warp import rest_positions
from steadyframe.media.images.stills import STILL_SUFFIXES, find_files, read_still

_GENERATED_FRAMES = 24
_GENERATED_SETS = 9
_MOTIONS = {"left": (-1, 0), "right": (1, 0), "open": (0, 1), "close": (0, -1)}
"""The ways in which the hand turns and its fingers part."""
_TURN_RAD, _PARTING_RAD = 0.8, 0.4


class Video(NamedTuple):
    set: str
    label: str
    frames: tuple[Path, ...] = ()
    """Empty if the video is generated."""
    seed: int = 0


def find_videos(folder: Path) -> list[Video]:
    paths = find_files(folder, STILL_SUFFIXES, "Set*/*/*/*")
    by_folder = itertools.groupby(paths, lambda path: path.parent)
    videos = [Video(*parent.parts[-3:-1], tuple(frames)) for parent, frames in by_folder]  # type: ignore[call-arg]
    if len({video.set for video in videos}) < 2 or len({video.label for video in videos}) < 2:
        raise SteadyframeError(
            f"{folder} is not in the Cambridge layout, with two or more sets and classes. Frames go in "
            "SetN/CLASS/VIDEO, as in Set1/0000/0000/frame-0000.jpg."
        )
    return videos


def generated_videos(takes: int) -> list[Video]:
    """`takes` of each motion in each set."""
    choices = itertools.product(range(takes), range(_GENERATED_SETS), _MOTIONS)
    return [Video(str(number), label, seed=seed) for seed, (_, number, label) in enumerate(choices)]


@functools.lru_cache(maxsize=1024)
def read_video(video: Video, side_px: int) -> Tensor:
    """(T, 3, side, side), in 8 bits so that a whole data set fits in memory."""
    if video.frames:
        clip = to_batch([resized(as_rgb(read_still(path).frame.pixels), (side_px, side_px)) for path in video.frames])
    else:
        clip = _hand(video, side_px)
    return (255 * clip).round().byte()


def _hand(video: Video, side_px: int) -> Tensor:
    """Three fingers at any tilt, with a size, place, spread and colours of their own, so that a still tells little."""
    generator = torch.Generator().manual_seed(video.seed)

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(shape, generator=generator)

    # Time counts from near the end, where a classifier looks last, so that the classes look alike there.
    (turn, part), time = _MOTIONS[video.label], torch.linspace(-0.7, 0.3, _GENERATED_FRAMES)[:, None, None]
    heading, gap = uniform(0, 2 * math.pi) + _TURN_RAD * turn * time, uniform(0.5, 1.1) + _PARTING_RAD * part * time
    right, down = (rest_positions((side_px, side_px)) - uniform(-0.3, 0.3, 2)).unbind(-1)
    length, cover = uniform(0.55, 0.85), torch.zeros(())
    for angle in (heading - gap, heading, heading + gap):
        along, across = right * angle.sin() - down * angle.cos(), right * angle.cos() + down * angle.sin()
        distance = torch.hypot(across, along - along.clamp_min(0).minimum(length))
        cover = cover.maximum(((length / 10 - distance) * side_px / 2 + 0.5).clamp(0, 1))
    return torch.lerp(uniform(0, 0.4, 3, 1, 1), uniform(0.5, 1, 3, 1, 1), cover[:, None])
