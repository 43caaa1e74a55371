"""Go through clips, or stills in their place, and tally what the models make of them."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import nn

from steadyframe.errors import SteadyframeError
from steadyframe.image.correspondence import Follower, Nudge, filmed, nudged
from steadyframe.image.pixels import Pixels, shrunk
from steadyframe.kinds.comparison import Comparison, summarize
from steadyframe.media.clip import Clip
from steadyframe.media.inputs import Material, spread
from steadyframe.media.sampling import PROBED_FRAMES, Stretch, frames_of, has_content, stretches
from steadyframe.metrics import verdict
from steadyframe.metrics.reference import AgainstReference
from steadyframe.metrics.tally import Tally, Views
from steadyframe.metrics.verdict import Unsteadiness, unsteadiness
from steadyframe.metrics.warping import WarpingError
from steadyframe.models.runner import Runner, check_comparable
from steadyframe.models.working_copy import working_copy
from steadyframe.progress import OnProgress, Progress

DEFAULT_FRAMES = 60
STILL_PIXELS = 384 * 256
"""Stills are judged whole, since a model that recognizes things finds nothing in a crop, but at about this size."""

_STRETCH_FRAMES = 10
_MOST_STILLS = 12
_STILLS_OF_CLIPS = 4

NUDGES = {
    "pixel_shift": Nudge(shift_px=(1, 1)),  # needs no interpolation, so it has no floor
    "subpixel_shift": Nudge(shift_px=(0.5, 0.25)),
    "rotation": Nudge(rotation_deg=0.5),
    "zoom": Nudge(zoom=0.985),
    "noise": Nudge(noise_sigma=0.01),
}


@dataclass
class OnClip:
    clip: Clip
    tally: Tally
    reference: AgainstReference
    cuts: int = 0


@dataclass(frozen=True)
class Survey:
    """Clips count if there are any, and stills otherwise. In `runners` the baseline, if there is one, comes first."""

    runners: Sequence[Runner]
    stills: list[Pixels]
    colorizes: bool
    on_clips: list[OnClip] = field(default_factory=list)
    on_stills: list[Tally] = field(default_factory=list)

    @property
    def finds_nothing(self) -> bool:
        return all(tally.is_empty for tally in self._tallies)

    def unsteadiness(self, model: int = -1) -> Unsteadiness:
        shots = [(tally.source.change, tally.outputs[model].change) for tally in self._tallies]
        return unsteadiness(self.runners[0].kind, shots, synthetic=not self.on_clips, colorizes=self.colorizes)

    def comparison(self) -> Comparison | None:
        comparisons = [comparison for tally in self._tallies if (comparison := tally.comparison())]
        return summarize(comparisons) if comparisons else None

    def verdict(self) -> str:
        if self.finds_nothing:
            return verdict.FINDS_NOTHING
        comparison = self.comparison()
        return (
            verdict.on_comparison(comparison)
            if comparison
            else verdict.on_flicker(self.runners[0].kind, self.unsteadiness())
        )

    @property
    def _tallies(self) -> list[Tally]:
        every = [one.tally for one in self.on_clips] or self.on_stills
        return [tally for tally in every if not tally.is_empty] or every


def runners_for(
    models: Sequence[nn.Module],
    material: Material,
    kind: str | None,
    device: torch.device,
    frames: int = DEFAULT_FRAMES,
) -> list[Runner]:
    """All are judged as the first one is, since a later one may have been ruined past recognition.

    `frames` is the number that will be surveyed. A model for real frames only is probed on some of those.
    """
    first, *others = copies = [working_copy(model, device) for model in models]
    real_frames_only = any(model.real_frames_only for model in copies)
    if real_frames_only and not material.clips:
        raise SteadyframeError("A function is shown only real frames, so it cannot be measured on stills. Give a clip.")

    def probed() -> Iterable[Pixels]:
        if real_frames_only:
            return _some_surveyed(material.clips, frames)
        sample = material.sample(PROBED_FRAMES)
        return sample if material.clips else (shrunk(still, STILL_PIXELS) for still in sample)

    runner = Runner.probe(first, probed, kind, linear=material.linear)
    runners = [runner, *(replace(runner, model=other) for other in others)]
    for other in runners[1:]:
        other.fit(probed())
        check_comparable(first, other.model)
    return runners


def survey(
    runners: Sequence[Runner],
    material: Material,
    on_progress: OnProgress,
    *,
    frames: int = DEFAULT_FRAMES,
    reference: Clip | None = None,
) -> Survey:
    count = _STILLS_OF_CLIPS if material.clips else _MOST_STILLS
    stills = [shrunk(frame, STILL_PIXELS) for frame in material.sample(count)]
    result = Survey(runners, stills, runners[0].colorizes(spread(stills, _STILLS_OF_CLIPS)))
    steps = sum(min(clip.info.frames, frames) for clip in material.clips) or len(stills)
    counter, random = itertools.count(1), np.random.default_rng(0)

    def tick() -> None:
        on_progress(Progress("Measuring", min(1, next(counter) / steps)))

    result.on_clips.extend(_on_clip(runners, clip, reference, frames, tick) for clip in material.clips)
    for still in () if material.clips else stills:
        earlier, later, motion = filmed(still, random)
        views, tally = Views.of(earlier, runners), Tally(runners[0].kind, len(runners))
        tally.add_frame(views)
        tally.add_pair(views, Views.of(later, runners), motion)
        result.on_stills.append(tally)
        tick()
    return result


def _some_surveyed(clips: Sequence[Clip], frames: int) -> Iterator[Pixels]:
    every = [
        (clip, stretch.start + step)
        for clip in clips
        for stretch in stretches(clip, frames, _STRETCH_FRAMES)
        for step in range(0, stretch.length, _STRETCH_FRAMES)
    ]
    for clip, index in spread(every, PROBED_FRAMES):
        yield from (frame.pixels for frame in frames_of(clip, Stretch(index, 1)))


def _on_clip(
    runners: Sequence[Runner], clip: Clip, truth: Clip | None, frames: int, tick: Callable[[], None]
) -> OnClip:
    kind = runners[0].kind
    found = OnClip(clip, Tally(kind, len(runners)), AgainstReference(kind, len(runners), clip.info, truth))
    for stretch in stretches(clip, frames, _STRETCH_FRAMES):
        follow, previous = Follower(linear=clip.info.linear), None
        true_frames = truth and frames_of(truth, stretch)
        for frame in _unless_blank(clip, stretch):
            true_frame = next(true_frames) if true_frames else None
            tick()
            if frame is None:
                follow, previous = Follower(linear=clip.info.linear), None
                continue
            views, motion = Views.of(frame, runners), follow(frame)
            found.tally.add_frame(views)
            found.reference.add(views, true_frame, new_shot=not motion)
            if previous and motion:
                found.tally.add_pair(previous, views, motion)
            elif previous:
                found.cuts += 1
            previous = views
    if not found.tally.pairs:
        raise SteadyframeError(
            f"{clip.info.path} has no two frames that follow on from each other. Give a longer shot."
        )
    return found


def _unless_blank(clip: Clip, stretch: Stretch) -> Iterator[Pixels | None]:
    """A stretch starts on a blank frame only if the clip has no others."""
    began_full = False
    for index, frame in enumerate(frames_of(clip, stretch)):
        is_full = has_content(frame.pixels, linear=clip.info.linear)
        began_full = is_full if index == 0 else began_full
        yield None if index > 1 and began_full and not is_full else frame.pixels


def equivariance_errors(runner: Runner, stills: Iterable[Pixels]) -> dict[str, float]:
    if runner.model.real_frames_only:
        return {}
    errors, random = {name: WarpingError(runner.kind) for name in NUDGES}, np.random.default_rng(0)
    for still in stills:
        output = runner.judged(still)
        for name, error in errors.items():
            twin, motion = nudged(still, NUDGES[name], random)
            error.add(output, runner.judged(twin), motion)
    return {name: runner.kind.flicker(error.change) for name, error in errors.items()}
