"""Run a model over a clip."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import nn

from steadyframe.errors import memory_advice, option
from steadyframe.image.pixels import Pixels
from steadyframe.kinds.kind import Kind
from steadyframe.media.clip import ClipFrame, Source
from steadyframe.media.inputs import open_clip
from steadyframe.media.sampling import sample_frames
from steadyframe.media.times import Time
from steadyframe.models.devices import gpus_to_share
from steadyframe.models.probing import PROBED_FRAMES, check_comparable, probe_kind
from steadyframe.progress import OnProgress, ignore
from steadyframe.render.job import Job, length_of
from steadyframe.render.model_runner import ModelRunner
from steadyframe.render.presenting import Cutout, Presenter, side_by_side
from steadyframe.render.rendering import Rendered, render
from steadyframe.render.run_options import RunOptions
from steadyframe.render.smoothing import smoothed, warm_up_for, without_pixels
from steadyframe.storage import PathLike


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
    start: Time | None = None,
    end: Time | None = None,
    height: int | None = None,
    codec: str | None = None,
    quality: int | None = None,
    fps: float | None = None,
    device: str | torch.device | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    on_progress: OnProgress = ignore,
) -> Rendered:
    """Stream a video or a folder of frames through `model`, keeping its timing, colour and sound.

    An `output` with no suffix is a folder, and "-" is a Y4M pipe. If the render is stopped, the same call goes on
    from where it was. `kind` says what the model's output means, where probing cannot tell. `smooth` (0 to 1) adds
    `deflicker`'s filter. The model `compare` is shown, unfiltered, on the left. `cutout` writes the source with a matte
    as its alpha. `tile` bounds the memory that a large frame needs. `start` and `end` are seconds or "HH:MM:SS".
    `height` scales the output. `workers` or `scheduler` shares the work over Dask.
    """
    options = RunOptions(
        source=Path(source),
        output=Path(output),
        kind=kind,
        smooth=smooth,
        cutout=cutout,
        tile=tile,
        start=start,
        end=end,
        height=height,
        codec=codec,
        quality=quality,
        fps=fps,
        device=None if device is None else str(device),
        workers=workers,
        scheduler=scheduler,
        force=force,
    )
    fewer = f", or fewer {option('workers')}" if workers else ""
    with memory_advice(f"Try {option('tile', max(32, tile // 2) if tile else 512)}{fewer}."):
        models = [model] if compare is None else [model, compare]
        runner = ModelRunner(models, options.device, tile, is_remote=bool(scheduler))
        return render(_job(runner, options), options, "Running", on_progress)


def _job(runner: ModelRunner, options: RunOptions) -> Job:
    files = [file for model in runner.models for file in model.files]
    options.check_output(files)
    clip = open_clip(options.source, options.fps)
    kind = _find_kind(clip, runner, "matte" if options.cutout else options.kind)
    present = (
        Cutout(kind, options.to_folder, clip.info.linear) if options.cutout else Presenter(kind, options.to_folder)
    )
    info = present.info(clip.info, *map(runner.models[0].geometry.scaled, (clip.info.width, clip.info.height)))
    return Job(
        frames=partial(_frames, runner, clip, present, options.smooth),
        length=length_of(clip),
        info=replace(info, width=len(runner.models) * info.width),
        kind=kind,
        clock=clip,
        clips=[clip],
        settings={"command": "run", "smooth": options.smooth, "cutout": options.cutout, **runner.settings()},
        sample=runner.sample(),
        files=[file.absolute() for file in files],
        warm_up=warm_up_for(options.smooth),
        gpus=gpus_to_share(options.device),
    )


def _find_kind(clip: Source, runner: ModelRunner, name: str | None) -> Kind:
    """The first model's. One that is compared with it is checked, and is shown on the same scale."""
    frames, (model, *others), linear = partial(sample_frames, clip, PROBED_FRAMES), runner.models, clip.info.linear
    kind = probe_kind(model, frames, name, linear=linear, forward=runner.forwards[0])
    for other, forward in zip(others, runner.forwards[1:], strict=True):
        check_comparable(other, model, same_channels=not kind.has_look)
        probe_kind(other, frames, kind.name, linear=linear, forward=forward)
    return kind


def _frames(
    runner: ModelRunner, clip: Source, present: Presenter, smooth: float, kind: Kind, stretch: range
) -> Generator[ClipFrame, None, None]:
    present = replace(present, kind=kind)

    def kept(frame: ClipFrame) -> ClipFrame:
        return frame if isinstance(present, Cutout) else without_pixels(frame)

    def read(wider: range) -> Generator[tuple[Pixels, Pixels, tuple[ClipFrame, list[Pixels]]], None, None]:
        with closing(runner.outputs(clip, kind, wider)) as made:
            yield from ((frame.pixels, new, (kept(frame), old)) for frame, (new, *old) in made)

    with closing(smoothed(read, stretch, kind, smooth, linear_source=clip.info.linear)) as steady:
        for new, (frame, old) in steady:
            yield side_by_side(present(frame, old[0]), present(frame, new)) if old else present(frame, new)
