"""Run a model over a clip."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError, warn
from steadyframe.filter.strength import check_smooth
from steadyframe.image.pixels import Pixels, as_rgb
from steadyframe.image.tensors import from_batch, to_batch
from steadyframe.media.clip import ClipInfo
from steadyframe.media.clips import check_clip_output, clip_writer, open_clip
from steadyframe.media.frame import ClipFrame, check_size
from steadyframe.metrics.viewing import as_picture, check_finite, judge_signal
from steadyframe.models.model import Model
from steadyframe.models.placement import choose_device, memory_advice, working_copy
from steadyframe.models.tiling import Tiled
from steadyframe.progress import OnProgress, ignore
from steadyframe.render.deflicker import smoothed
from steadyframe.render.pipeline import ahead
from steadyframe.render.rendering import Rendered, render, showing
from steadyframe.storage import PathLike

# Input pixels in a batch. A CPU gains only on small frames; past that, its cache is the limit.
_CPU_BATCH_PIXELS = 2**16
_GPU_BATCH_PIXELS = 2**21
_MOST_IN_BATCH = 8


def run(
    model: nn.Module,
    source: PathLike,
    output: PathLike,
    *,
    smooth: float = 0.0,
    compare: nn.Module | None = None,
    tile: int | None = None,
    codec: str | None = None,
    quality: int | None = None,
    fps: float | None = None,
    device: str | torch.device | None = None,
    force: bool = False,
    on_progress: OnProgress = ignore,
) -> Rendered:
    """Stream a video or a folder of frames through `model`, keeping its timing, colour and sound.

    An `output` with no suffix is a folder. `smooth` (0 to 1) adds `deflicker`'s filter. The model `compare` is shown,
    unfiltered, on the left. `tile` bounds the memory that a large frame needs.
    """
    check_smooth(smooth)
    source, output, place = Path(source), Path(output), choose_device(device)
    clip = open_clip(source, fps)
    models = [working_copy(one, place) for one in ([model] if compare is None else [model, compare])]
    check_clip_output(output, force=force, inputs=[source, *(file for one in models for file in one.files)])
    info = _output_info(clip.info, models, output)
    write = clip_writer(output, info, codec, quality)
    new, *old = (_Painter(one, clip.info, tile, place) for one in models)
    budget = _CPU_BATCH_PIXELS if place.type == "cpu" else _GPU_BATCH_PIXELS
    batch_size = min(max(budget // (clip.info.width * clip.info.height), 1), _MOST_IN_BATCH)
    left: deque[ClipFrame] = deque()

    def painted(frames: Iterator[ClipFrame]) -> Iterator[tuple[Pixels, ClipFrame]]:
        while batch := list(itertools.islice(frames, batch_size)):
            left.extend(old[0](batch) if old else ())
            yield from zip((frame.pixels for frame in batch), new(batch), strict=True)

    with ahead(clip.frames(), depth=2 * batch_size) as frames, memory_advice("Try --tile 512, or less."):
        results = smoothed(painted(frames), smooth, linear_source=clip.info.linear, linear=info.linear)
        shown = (_side_by_side(left.popleft(), frame) for frame in results) if old else results
        return render(shown, write, info, str(output), "Running", on_progress)


class _Painter:
    """Turns frames into the pictures that a model makes of them."""

    def __init__(self, model: Model, source: ClipInfo, tile: int | None, device: torch.device) -> None:
        self._model, self._device, self._linear_input = model, device, source.linear
        self._forward: Callable[[Tensor], Tensor] = model if tile is None else Tiled(model, tile, device)
        self._judged = False

    @torch.no_grad()
    def __call__(self, frames: list[ClipFrame]) -> list[ClipFrame]:
        output = check_finite(self._forward(to_batch([as_rgb(frame.pixels) for frame in frames]).to(self._device)))
        if not self._judged:
            judge_signal(self._model, output, linear_input=self._linear_input)
            self._judged = True
        picture = as_picture(output)
        if not self._model.conventions.gives_linear_light(self._linear_input):
            picture = picture.clamp(0, 1)
        return [showing(frame, pixels) for frame, pixels in zip(frames, from_batch(picture), strict=True)]


def _output_info(source: ClipInfo, models: list[Model], output: Path) -> ClipInfo:
    geometry = models[0].geometry
    if models[-1].geometry.scale != geometry.scale:
        raise SteadyframeError(
            f"The model scales by {geometry.scale} and the one to compare by {models[-1].geometry.scale}. "
            "Compare two of the same kind."
        )
    if geometry.out_channels not in (1, 3):
        warn(
            f"The model gives {geometry.out_channels} channels, so each pixel is painted by its largest one. "
            "If they are not classes, wrap the model so that it returns RGB."
        )
    width, height = len(models) * geometry.scaled(source.width), geometry.scaled(source.height)
    check_size(output, width, height)
    return replace(source, width=width, height=height, linear=models[0].conventions.gives_linear_light(source.linear))


def _side_by_side(left: ClipFrame, right: ClipFrame) -> ClipFrame:
    alpha = None if right.alpha is None else np.hstack([right.alpha, right.alpha])
    return replace(right, pixels=np.hstack([as_rgb(left.pixels), as_rgb(right.pixels)]), alpha=alpha)
