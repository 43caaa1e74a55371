"""Run a model over a clip."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from steadyframe.errors import option, require
from steadyframe.filter.strength import check_smooth
from steadyframe.image.pixels import Pixels
from steadyframe.kinds.choosing import check_kind
from steadyframe.kinds.kind import Kind
from steadyframe.media.clip import Clip
from steadyframe.media.clips import check_clip_output, clip_writer, open_clip
from steadyframe.media.frame import ClipFrame, check_size
from steadyframe.media.sampling import sample_frames
from steadyframe.models.model import Model
from steadyframe.models.placement import choose_device, memory_advice, working_copy
from steadyframe.models.probing import PROBED_FRAMES, check_comparable, outputs_of, probe_kind
from steadyframe.models.tiling import Tiled
from steadyframe.progress import OnProgress, ignore
from steadyframe.render.deflicker import smoothed
from steadyframe.render.pipeline import ahead
from steadyframe.render.presenting import Cutout, Presenter, check_cutout, side_by_side
from steadyframe.render.rendering import Rendered, render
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
    kind: str | None = None,
    smooth: float = 0.0,
    compare: nn.Module | None = None,
    cutout: bool = False,
    tile: int | None = None,
    codec: str | None = None,
    quality: int | None = None,
    fps: float | None = None,
    device: str | torch.device | None = None,
    force: bool = False,
    on_progress: OnProgress = ignore,
) -> Rendered:
    """Stream a video or a folder of frames through `model`, keeping its timing, colour and sound.

    An `output` with no suffix is a folder. `kind` says what the model's output means, where probing cannot tell.
    `smooth` (0 to 1) adds `deflicker`'s filter. The model `compare` is shown, unfiltered, on the left. `cutout` writes
    the source with a matte as its alpha. `tile` bounds the memory that a large frame needs.
    """
    check_smooth(smooth)
    check_kind(kind)
    source, output, place = Path(source), Path(output), choose_device(device)
    if cutout:
        require(kind in (None, "matte"), "kind", kind, f"matte for {option('cutout', True)}")
        check_cutout(output, codec)
    clip = open_clip(source, fps)
    models = [working_copy(one, place) for one in ([model] if compare is None else [model, compare])]
    check_clip_output(output, force=force, inputs=[source, *(file for one in models for file in one.files)])
    forwards = [one if tile is None else Tiled(one, tile, place) for one in models]

    with memory_advice(f"Try {option('tile', 512)}, or less."):
        found = _find_kind(clip, models, forwards, "matte" if cutout else kind)
        present = Cutout(found, not output.suffix, clip.info.linear) if cutout else Presenter(found, not output.suffix)
        info = present.info(clip.info, *map(models[0].geometry.scaled, (clip.info.width, clip.info.height)))
        info = replace(info, width=len(models) * info.width)
        check_size(output, info.width, info.height)
        write = clip_writer(output, info, codec, quality)
        budget = _CPU_BATCH_PIXELS if place.type == "cpu" else _GPU_BATCH_PIXELS
        batch_size = min(max(budget // (clip.info.width * clip.info.height), 1), _MOST_IN_BATCH)

        def outputs(frames: Iterator[ClipFrame]) -> Iterator[tuple[Pixels, Pixels, tuple[ClipFrame, list[Pixels]]]]:
            while batch := list(itertools.islice(frames, batch_size)):
                results = (outputs_of(forward, [frame.pixels for frame in batch], place) for forward in forwards)
                for frame, new, *old in zip(batch, *results, strict=True):
                    yield frame.pixels, new, (frame, old)

        with ahead(clip.frames(), depth=2 * batch_size) as frames:
            shown = (
                side_by_side(present(frame, old[0]), present(frame, new)) if old else present(frame, new)
                for new, (frame, old) in smoothed(outputs(frames), found, smooth, linear_source=clip.info.linear)
            )
            return render(shown, write, info, found, str(output), "Running", on_progress)


def _find_kind(
    clip: Clip, models: list[Model], forwards: Sequence[Callable[[Tensor], Tensor]], name: str | None
) -> Kind:
    """The first model's. One that is compared with it is checked, and is shown on the same scale."""
    frames = partial(sample_frames, clip, PROBED_FRAMES)
    kind = probe_kind(models[0], frames, name, linear=clip.info.linear, forward=forwards[0])
    for other, forward in zip(models[1:], forwards[1:], strict=True):
        check_comparable(other, models[0], same_channels=not kind.has_look)
        probe_kind(other, frames, kind.name, linear=clip.info.linear, forward=forward)
    return kind
