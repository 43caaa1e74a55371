"""A few seconds of each model's output, and where it flickers, small enough for a report."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError
from steadyframe.image.bands import chroma
from steadyframe.image.camera import drift
from steadyframe.image.flow import guide_of
from steadyframe.image.pixels import Pixels, as_rgb, resized, to_integers
from steadyframe.image.tensors import from_batch, to_batch
from steadyframe.media.clip import Clip
from steadyframe.media.sources import Paths, clips_and_stills
from steadyframe.media.stills import is_linear, read_still
from steadyframe.metrics.viewing import Viewer, as_picture
from steadyframe.metrics.warping import FLOW_PIXELS, follow
from steadyframe.models.placement import choose_device, working_copy
from steadyframe.progress import OnProgress, Progress

_FRAMES = 40
_LONGEST_SIDE = 640
_STILL_SIDE = 384


@dataclass(frozen=True)
class Panel:
    label: str
    frames: list[NDArray[np.uint8]]
    flicker: Pixels
    """(H, W): the RMS change along the source's motion. For a colorizer, of colour alone."""


@dataclass(frozen=True)
class Preview:
    source: str
    fps: float
    panels: list[Panel]


def make_preview(
    models: dict[str, nn.Module], sources: Paths, device: str | torch.device | None, on_progress: OnProgress
) -> Preview:
    """Of the first clip or, if there is none, of a made-up camera move over the first still."""
    clips, stills = clips_and_stills(sources)
    if clips:
        info = clips[0].info
        frames, name, fps, linear = _opening(clips[0]), info.path.name, info.rate, info.linear
    else:
        path, still = _first_readable(stills)
        frames, name, linear = _over_still(still), f"a made-up camera move over {path.name}", is_linear(path)
    viewers = [Viewer(working_copy(model, choose_device(device))) for model in models.values()]
    colorizes = all((one.model.geometry.in_channels, one.model.geometry.out_channels) == (1, 3) for one in viewers)

    pictures: list[list[NDArray[np.uint8]]] = [[] for _ in viewers]
    errors: list[Pixels | float] = [0.0 for _ in viewers]
    previous, pairs = None, 0
    for count, pixels in enumerate(frames, 1):
        guide = guide_of(pixels, FLOW_PIXELS, linear=linear)
        outputs = [viewer(to_batch([pixels]), linear=linear) for viewer in viewers]
        for shown, output in zip(pictures, outputs, strict=True):
            shown.append(to_integers(as_rgb(_small(as_picture(output))), 8).astype(np.uint8))
        if previous and (motion := follow(previous[0], guide)):
            pairs += 1
            for index, (earlier, later) in enumerate(zip(previous[1], outputs, strict=True)):
                change = motion.residual(earlier, later)[0]
                change = chroma(change) if colorizes else change
                errors[index] += _small(change.square().mean(1, keepdim=True))[..., 0]
        previous = guide, outputs
        on_progress(Progress("Drawing the report", count / _FRAMES))

    panels = [
        Panel(label, shown, np.sqrt(np.zeros(shown[0].shape[:2], np.float32) + error / max(pairs, 1)))
        for label, shown, error in zip(models, pictures, errors, strict=True)
    ]
    return Preview(name, float(fps) if clips else 25.0, panels)


def _opening(clip: Clip) -> Iterator[Pixels]:
    return (frame.pixels for frame in itertools.islice(clip.frames(), _FRAMES))


def _first_readable(stills: list[Path]) -> tuple[Path, Pixels]:
    for path in stills[:-1]:
        try:
            return path, read_still(path).frame.pixels
        except SteadyframeError:  # already warned of
            continue
    return stills[-1], read_still(stills[-1]).frame.pixels


def _over_still(pixels: Pixels) -> Iterator[Pixels]:
    return (from_batch(frame)[0] for frame in drift(to_batch([_fitted(pixels, _STILL_SIDE)]), _FRAMES))


def _small(image: Tensor) -> Pixels:
    return _fitted(from_batch(image)[0], _LONGEST_SIDE)


def _fitted(pixels: Pixels, longest_side: int) -> Pixels:
    height, width = pixels.shape[:2]
    scale = min(1, longest_side / max(height, width))
    return resized(pixels, (max(1, round(width * scale)), max(1, round(height * scale))))
