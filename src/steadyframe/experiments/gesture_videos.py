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
from steadyframe.media.stills import STILL_SUFFIXES, find_files, read_still

_GENERATED_FRAMES = 24
_GENERATED_SETS = 9


class Video(NamedTuple):
    set: str
    label: str
    frames: tuple[Path, ...] = ()
    """Empty if the video is generated."""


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


def generated_videos() -> list[Video]:
    return [Video(str(number), label) for number in range(_GENERATED_SETS) for label in ("left", "right", "close")]


@functools.lru_cache(maxsize=1024)
def read_video(video: Video, side_px: int) -> Tensor:
    """(T, 3, side, side), in 8 bits so that a whole data set fits in memory."""
    if video.frames:
        clip = to_batch([resized(as_rgb(read_still(path).frame.pixels), (side_px, side_px)) for path in video.frames])
    else:
        clip = _hand(video, side_px)
    return (255 * clip).round().byte()


def _hand(video: Video, side_px: int) -> Tensor:
    """Three fingers that swing left, swing right or close. Each set has its own colours, place and tilt."""
    skin, ground, (x, y, tilt) = torch.rand(3, 3, generator=torch.Generator().manual_seed(int(video.set)))
    time = torch.linspace(0, 1, _GENERATED_FRAMES)[:, None, None]
    swing = {"left": -1, "right": 1, "close": 0}[video.label] * time * math.pi / 3 + tilt - 0.5
    length = 1.1 * (1 - 0.6 * time * (video.label == "close"))
    right, down = (rest_positions((side_px, side_px)) - torch.stack([0.6 * x - 0.3, 0.3 + 0.4 * y])).unbind(-1)
    cover = torch.zeros(())
    for angle in (swing - 0.4, swing, swing + 0.4):
        along, across = right * angle.sin() - down * angle.cos(), right * angle.cos() + down * angle.sin()
        distance = torch.hypot(across, along - along.clamp_min(0).minimum(length))
        cover = cover.maximum(((0.1 - distance) * side_px / 2 + 0.5).clamp(0, 1))
    return torch.lerp(0.4 * ground[:, None, None], 0.5 + 0.5 * skin[:, None, None], cover[:, None])
