"""Measure a model's flicker on clips and stills, alone or against a baseline."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError, require, warn
from steadyframe.image.flow import guide_of
from steadyframe.image.tensors import to_batch
from steadyframe.media.clip import Clip
from steadyframe.media.clips import open_clip
from steadyframe.media.sources import Paths, clips_and_stills, spread
from steadyframe.media.stills import is_linear, read_still
from steadyframe.metrics import verdict
from steadyframe.metrics.equivariance import KINDS, every_kind
from steadyframe.metrics.fidelity import Comparison, Fidelity, mean_of_known, psnr_db, summarize
from steadyframe.metrics.measurement import ClipFigures, Flicker, Measurement
from steadyframe.metrics.perception import Signal
from steadyframe.metrics.smoothness import FastChange, smoothness
from steadyframe.metrics.unsteadiness import Unsteadiness, filmed, unsteadiness
from steadyframe.metrics.viewing import Viewer
from steadyframe.metrics.warping import FLOW_PIXELS, Correspondence, WarpingError, follow
from steadyframe.models.placement import choose_device, working_copy
from steadyframe.progress import OnProgress, Progress, ignore
from steadyframe.storage import PathLike

_MOST_STILLS = 12
_STILL_SIDE = 256


def measure(
    model: nn.Module,
    sources: Paths,
    *,
    baseline: nn.Module | None = None,
    reference: PathLike | None = None,
    frames: int = 60,
    device: str | torch.device | None = None,
    on_progress: OnProgress = ignore,
) -> Measurement:
    """Measure flicker on the first `frames` frames of each clip, or on stills under small made-up motions.

    With a `baseline`, usually the model before it was steadied, the result holds the net reduction and what was kept.
    `reference` is the true output for a single clip, for the paper's smoothness and for PSNR.
    """
    require(2 <= frames <= 2000, "frames", frames, "from 2 to 2000")
    place = choose_device(device)
    clips, stills = clips_and_stills(sources)
    viewers = [Viewer(working_copy(one, place)) for one in ([model] if baseline is None else [baseline, model])]
    _check_comparable(viewers)
    truth = None if reference is None else _open_reference(Path(reference), clips, viewers[0])

    samples = spread(stills, _MOST_STILLS)
    total = sum(min(clip.info.frames, frames) for clip in clips) + len(KINDS) * (len(samples) or len(clips))
    counter = itertools.count(1)

    def tick() -> None:
        on_progress(Progress("Measuring", min(1, next(counter) / total)))

    on_clips = [_on_clip(viewers, clip, truth, frames, tick) for clip in clips]
    crops = [(_middle(image), linear) for image, linear in _read_samples(samples, clips)]
    on_stills, by_kind = _on_stills(viewers, crops, tick, film=not clips)
    return _summarize(clips, on_clips, on_stills, by_kind, colorizes=viewers[-1].colorizes(crops))


@dataclass
class _Tally:
    """Sums over one clip, or one filmed still. Lists hold the baseline, if any, and then the model."""

    outputs: list[WarpingError]
    source: WarpingError = field(default_factory=WarpingError)
    fidelity: Fidelity = field(default_factory=Fidelity)
    smoothness: list[float] = field(default_factory=list)
    reference_psnr_db: list[float] = field(default_factory=list)
    frames: int = 0
    cuts: int = 0

    def add_frame(self, views: list[Tensor]) -> None:
        self.frames += 1
        if len(self.outputs) == 2:
            self.fidelity.add(views[1], views[2])

    def add_pair(self, earlier: list[Tensor], later: list[Tensor], motion: Correspondence) -> None:
        for index, error in enumerate([self.source, *self.outputs]):
            error.add(earlier[index], later[index], motion, by_band=index == 1 and len(self.outputs) == 2)

    def comparison(self) -> Comparison | None:
        return self.fidelity.compare(*self.outputs) if len(self.outputs) == 2 else None


def _views(viewers: list[Viewer], image: Tensor, linear: bool) -> list[Tensor]:
    """The source as the model sees it, and then each output."""
    return [viewers[-1].source(image, linear=linear), *(viewer(image, linear=linear) for viewer in viewers)]


def _on_clip(viewers: list[Viewer], clip: Clip, truth: Clip | None, limit: int, tick: Callable[[], None]) -> _Tally:
    tally, linear = _Tally([WarpingError() for _ in viewers]), clip.info.linear
    changes = [FastChange(float(clip.info.rate)) for _ in range(1 + len(viewers))]
    true_frames, true_errors = truth and truth.frames(), torch.zeros(len(viewers))
    previous = None
    for frame in itertools.islice(clip.frames(), limit):
        views = _views(viewers, to_batch([frame.pixels]), linear)
        guide = guide_of(frame.pixels, FLOW_PIXELS, linear=linear)
        motion = previous and follow(previous[0], guide)
        tally.add_frame(views)
        if previous and motion:
            tally.add_pair(previous[1], views, motion)
        elif previous:
            tally.cuts += 1
        true = views[0]
        if true_frames:
            true = (viewers[-1].signal or Signal.VALUES).perceived(to_batch([next(true_frames).pixels]).to(true))
            true_errors += torch.tensor([float((view - true).square().mean()) for view in views[1:]])
        for change, view in zip(changes, [true, *views[1:]], strict=True):
            change.add(view, new_shot=not motion)
        previous = guide, views
        tick()
    if tally.frames - tally.cuts < 2:
        raise SteadyframeError(
            f"{clip.info.path} has no two frames that follow on from each other. Give a longer shot."
        )
    tally.smoothness = [smoothness(changes[0], change) for change in changes[1:]]
    tally.reference_psnr_db = [psnr_db(float(error) / tally.frames) for error in true_errors] if truth else []
    return tally


def _on_stills(
    viewers: list[Viewer], stills: list[tuple[Tensor, bool]], tick: Callable[[], None], *, film: bool
) -> tuple[list[_Tally], list[dict[str, WarpingError]]]:
    """With `film`, each still also stands in for a clip."""
    tallies = []
    by_kind = [{kind: WarpingError() for kind in KINDS} for _ in viewers]
    generator = torch.Generator().manual_seed(0)
    for image, linear in stills:
        views, tally = _views(viewers, image, linear), _Tally([WarpingError() for _ in viewers])
        earlier, later, motion = filmed(image, generator)  # drawn either way, so that the twins below are the same
        if film:
            tally.add_frame(views)
            tally.add_pair(_views(viewers, earlier, linear), _views(viewers, later, linear), motion)
        tallies.append(tally)
        for kind, twin, motion in every_kind(image, generator):
            twin_views = _views(viewers, twin, linear)
            for errors, view, twin_view in zip(by_kind, views[1:], twin_views[1:], strict=True):
                errors[kind].add(view, twin_view, motion)
            tick()
    if not tallies:
        raise SteadyframeError("None of the images could be read. Check the files named in the warnings.")
    return tallies, by_kind


def _middle(image: Tensor) -> Tensor:
    """A copy, so that the whole image can be freed."""
    top, left = (max(0, side - _STILL_SIDE) // 2 for side in image.shape[2:])
    return image[..., top : top + _STILL_SIDE, left : left + _STILL_SIDE].clone()


def _read_samples(stills: list[Path], clips: list[Clip]) -> Iterator[tuple[Tensor, bool]]:
    for path in stills:
        try:
            yield to_batch([read_still(path).frame.pixels]), is_linear(path)
        except SteadyframeError as error:
            warn(f"Skipped: {error}")
    if not stills:
        yield from ((to_batch([next(clip.frames()).pixels]), clip.info.linear) for clip in clips)


def _summarize(
    clips: list[Clip],
    on_clips: list[_Tally],
    on_stills: list[_Tally],
    by_kind: list[dict[str, WarpingError]],
    *,
    colorizes: bool,
) -> Measurement:
    tallies = on_clips or on_stills

    def unsteadiness_of(index: int) -> Unsteadiness:
        shots = [(tally.source, tally.outputs[index]) for tally in tallies]
        return unsteadiness(shots, made_up=not clips, colorizes=colorizes)

    def flicker_of(index: int) -> Flicker:
        return Flicker(
            warping_error=unsteadiness_of(index).error if clips else None,
            times_source=unsteadiness_of(index).times_source,
            smoothness=mean_of_known([tally.smoothness[index] for tally in on_clips]),
            reference_psnr_db=mean_of_known([t.reference_psnr_db[index] for t in on_clips if t.reference_psnr_db]),
            equivariance_error={kind: error.mean for kind, error in by_kind[index].items()},
        )

    comparisons = [comparison for tally in tallies if (comparison := tally.comparison())]
    comparison = summarize(comparisons) if comparisons else None
    return Measurement(
        verdict=verdict.on_comparison(comparison) if comparison else verdict.on_flicker(unsteadiness_of(-1)),
        comparison=comparison,
        model=flicker_of(-1),
        baseline=flicker_of(0) if comparison else None,
        clips=tuple(
            ClipFigures(
                name=clip.info.path.resolve().name,
                frames=tally.frames,
                cuts=tally.cuts,
                warping_error=tally.outputs[-1].mean,
                comparison=tally.comparison(),
            )
            for clip, tally in zip(clips, on_clips, strict=True)
        ),
        stills=len(on_stills),
    )


def _check_comparable(viewers: list[Viewer]) -> None:
    old, new = (
        f"{v.model.geometry.out_channels} channels at scale {v.model.geometry.scale}" for v in (viewers * 2)[:2]
    )
    if old != new:
        raise SteadyframeError(f"The baseline gives {old}, but the model gives {new}. Compare two of the same kind.")


def _open_reference(path: Path, clips: list[Clip], viewer: Viewer) -> Clip:
    if len(clips) != 1:
        raise SteadyframeError(f"--reference goes with exactly one clip, but {len(clips)} were given.")
    truth, source, geometry = open_clip(path), clips[0].info, viewer.model.geometry
    require(
        geometry.out_channels in (1, 3), "The model's channel count", geometry.out_channels, "1 or 3 for --reference"
    )
    expected = f"{source.frames} frames of {geometry.scaled(source.width)}x{geometry.scaled(source.height)}"
    found = f"{truth.info.frames} frames of {truth.info.width}x{truth.info.height}"
    if expected != found:
        raise SteadyframeError(
            f"The reference {path} has {found}, but the output has {expected}. Give one that matches."
        )
    return truth
