"""Run a model over a clip."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from steadyframe.errors import SteadyframeError, memory_advice, option, require
from steadyframe.filter.strength import check_smooth
from steadyframe.image.pixels import Pixels
from steadyframe.media.arrays import ArrayClip
from steadyframe.media.clip import Time
from steadyframe.media.inputs import spread
from steadyframe.media.sampling import PROBED_FRAMES, sample_frames
from steadyframe.models.spec import ModelSpec, check_device
from steadyframe.progress import OnProgress, ignore
from steadyframe.render.batch import is_batch, render_each
from steadyframe.render.every_nth import MOST_EVERY, EveryNth
from steadyframe.render.job import Job, RenderOptions
from steadyframe.render.pair import Pair, check_clips, is_path
from steadyframe.render.render import render, render_in_memory
from steadyframe.render.stages import FromModel, Smoothed
from steadyframe.render.views import AsKind, Cutout
from steadyframe.storage import PathLike

if TYPE_CHECKING:
    import torch
    from torch import nn

    from steadyframe.models.load import AnyModel


def run(
    model: "AnyModel | ModelSpec",
    source: Any,
    output: PathLike | None = None,
    *,
    kind: str | None = None,
    smooth: float = 0.0,
    compare: "AnyModel | ModelSpec | None" = None,
    every: int = 1,
    cutout: bool = False,
    tile: int | None = None,
    depth_range: str | tuple[float, float] | None = None,
    start: Time | None = None,
    end: Time | None = None,
    height: int | None = None,
    codec: str | None = None,
    quality: int | None = None,
    fps: float | None = None,
    device: "str | torch.device | None" = None,
    workers: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    on_progress: OnProgress = ignore,
) -> Any:
    """Stream a video, a folder or frames in memory through `model`, keeping the timing, colour and sound.

    An `output` with no suffix is a folder, and "-" is a Y4M pipe. If the render is stopped, the same call goes on
    from where it was. Given frames in memory and no `output`, it returns the outputs as floats. With "{name}" in
    `output`, `source` may be a list of clips, and each is a job of its own.

    `kind` says what the model's output means, where probing cannot tell. `smooth` (0 to 1) adds `deflicker`'s filter.
    With `every`, the model sees one frame in so many, and more where the motion cannot be followed. The model
    `compare` is shown, unfiltered, on the left. `cutout` writes the source with a matte as its alpha. `tile` bounds
    the memory that a large frame needs. `start` and `end` are seconds or "HH:MM:SS". `height` scales the output.
    `depth_range` fixes the values that a video shows as black and white.
    `workers` or `scheduler` shares the work over Dask.
    """
    options = RenderOptions(
        output=output,
        kind=kind,
        cutout=cutout,
        compare=compare is not None,
        depth_range=depth_range,
        start=start,
        end=end,
        height=height,
        codec=codec,
        quality=quality,
        workers=workers,
        scheduler=scheduler,
        force=force,
    )
    device = None if device is None else str(device)
    check_smooth(smooth)
    check_device(device)
    require(tile is None or tile >= 32, "tile", tile, "32 or more")
    require(every in range(1, MOST_EVERY + 1), "every", every, f"a whole number from 1 to {MOST_EVERY}")
    if output is None and is_path(source):
        raise SteadyframeError("A clip that is given as a path needs an output to write.")

    @cache
    def models() -> list["nn.Module"]:
        """Loaded once, and only when the options have passed, since torch takes seconds to import."""
        from steadyframe.models.load import as_module

        return [as_module(one, on_progress) for one in (model, compare) if one is not None]

    def run_one(clip: Any, options: RenderOptions, on_progress: OnProgress) -> Any:
        options.check(check_clips([clip], fps))
        fewer = f", or fewer {option('workers')}" if workers else ""
        with memory_advice(f"Try {option('tile', max(32, tile // 2) if tile else 512)}{fewer}."):
            pair = Pair.open(clip, None, fps, may_be_linear=kind == "light")
            job = _job(from_models(models(), pair, options, tile, device), options, smooth, int(every), device)
            if output is not None:
                return render(job, on_progress)
            assert isinstance(pair.source, ArrayClip)
            frames = (frame.output for frame in render_in_memory(job, on_progress))
            return pair.source.like_these(frames, len(job.span.frames), as_floats=True)

    if is_batch(source, output):
        return render_each(source, options, run_one, on_progress, before_any=models)
    return run_one(source, options, on_progress)


def _job(outputs: FromModel, options: RenderOptions, smooth: float, every: int, device: str | None) -> Job:
    from steadyframe.models.devices import gpus_to_share

    info = outputs.pair.info
    width, height = map(outputs.runner.model.geometry.scaled, (info.width, info.height))
    shown = AsKind(replace(info, width=width, height=height), options.to_folder)
    view = Cutout(info, options.to_folder) if options.cutout else shown
    carried = outputs if every == 1 else EveryNth(outputs, every, shares_flow=smooth > 0)
    steady = Smoothed(carried, smooth, keeps_source=options.cutout)
    return Job.of("run", steady, view, options, outputs.files, gpus_to_share(device))


def from_models(
    models: list["nn.Module"], pair: Pair, options: RenderOptions, tile: int | None, device: str | None
) -> FromModel:
    """The kind is the first model's. One that is compared with it is checked, and is shown on the same scale."""
    from steadyframe.models.devices import local_device
    from steadyframe.models.identity import fingerprint_the_rest, fingerprint_weights
    from steadyframe.models.runner import Runner, check_comparable
    from steadyframe.models.working_copy import working_copy

    copies = [working_copy(model, local_device(device, is_remote=bool(options.scheduler))) for model in models]
    options.check_output([file for model in copies for file in model.files])
    fingerprints = {"model": fingerprint_weights(*copies), **fingerprint_the_rest(*models)}
    frames = partial(sample_frames, pair.clock, PROBED_FRAMES)
    if any(model.real_frames_only for model in copies):
        frames = partial(_frames_to_render, pair, options)
    probe = partial(Runner.probe, frames=frames, linear=pair.linear_source, tile=tile)
    runner = replace(probe(copies[0], kind="matte" if options.cutout else options.kind), device_name=device)
    compared = None
    if len(copies) > 1:
        replace(runner, model=copies[1]).fit(frames())
        check_comparable(copies[1], copies[0], same_channels=not runner.kind.has_look)
        compared = replace(probe(copies[1], kind=runner.kind.name), kind=runner.kind, device_name=device)
    return FromModel(pair, runner, compared, fingerprints)


def _frames_to_render(pair: Pair, options: RenderOptions) -> Iterator[Pixels]:
    """A few to probe with, for a model whose calls must not be wasted. Of a pipe, only the first are at hand."""
    span, at_hand = pair.span(options.start, options.end).frames, range(pair.clock.info.frames)
    if (wanted := at_hand[span.start : span.stop]) == at_hand or not wanted:
        yield from sample_frames(pair.clock, PROBED_FRAMES)
        return
    with pair.clock.reading() as read:
        yield from (read(index).pixels for index in spread(wanted, PROBED_FRAMES))
