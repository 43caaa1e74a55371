"""Everything that is found out about a model, or refused, before a plan is made."""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import nn

from steadyframe.errors import SteadyframeError, option, warn
from steadyframe.image.pixels import Pixels, as_rgb, shrunk
from steadyframe.image.tensors import to_batch
from steadyframe.kinds.kind import Layers
from steadyframe.losses.single_frame_loss import ImageFunction
from steadyframe.media.inputs import Material, Photo, spread
from steadyframe.media.sampling import PROBED_FRAMES
from steadyframe.metrics.survey import DEFAULT_FRAMES, STILL_PIXELS, runners_for, survey
from steadyframe.models.load import check_trainable, copy_of
from steadyframe.models.model import Model
from steadyframe.models.runner import Runner
from steadyframe.progress import OnProgress, Progress
from steadyframe.training.cropping import matching_target
from steadyframe.training.data import Data
from steadyframe.training.degrading import checked, in_whole_blocks, input_for
from steadyframe.training.examples import Example, Examples, split
from steadyframe.training.judge import Judge, Trial
from steadyframe.training.plan import Findings
from steadyframe.training.scene import find_scene_px
from steadyframe.training.trainability import bfloat16_is_safe, enter_training_mode

_MOST_SURVEYED_CLIPS = 4
_JUDGED_OF_THE_CLIP = 6
_SCALED_FRAMES = 6
_MOST_JUDGED_OUTPUT = 4 * STILL_PIXELS


@dataclass(frozen=True)
class Inspection:
    findings: Findings
    original: Runner
    student: Model
    degrade: ImageFunction | None
    examples: Examples
    judges: list[Judge]
    """On the held-out images and on frames of the clip, where the model finds something in them."""


def inspect(
    model: nn.Module,
    data: Data,
    degrade: ImageFunction | None,
    kind: str | None,
    device: torch.device,
    on_progress: OnProgress,
) -> Inspection:
    check_trainable(model)
    has_targets = bool(degrade) or any(one.target for one in data.candidates.photos)
    shown = data.clip or _inputs(data, degrade, has_targets)
    (original,) = runners_for([model], shown, kind, device)
    degrade = degrade and checked(degrade, original.model)
    student = copy_of(original.model)
    assert isinstance(student, Model)
    sample = to_batch([as_rgb(shrunk(next(shown.sample(PROBED_FRAMES)), STILL_PIXELS // 4))]).to(device)
    tensors_trained, tensors = enter_training_mode(student, sample)
    before = survey(
        [original], shown, on_progress, frames=DEFAULT_FRAMES // (1 if data.clip else len(shown.clips) or 1)
    )

    candidates = data.candidates
    if not original.kind.has_look and not degrade:
        on_progress(Progress("Finding images with something in them", 0))
        candidates = candidates.surveyed(partial(_found_in, original))
    examples = split(candidates, original.kind)
    held_out = [_trial(one, original, degrade) for one in examples.held_out]
    of_clip = (
        [Trial(_judged_size(frame, original)) for frame in data.clip.sample(_JUDGED_OF_THE_CLIP)] if data.clip else []
    )
    judges = _with_something_to_judge([Judge(original, trials) for trials in (held_out, of_clip) if trials])

    # Texture is local, and looks alike at any scale. A model that recognizes things needs the whole scene.
    is_texture = original.kind.has_look and not student.geometry.fixed_output
    full_size = [shrunk(one.photo.read(), _MOST_JUDGED_OUTPUT) for one in spread(examples.held_out, _SCALED_FRAMES)]
    findings = Findings(
        kind=original.kind,
        geometry=student.geometry,
        verdict=before.verdict(),
        flickers=before.finds_nothing or before.unsteadiness().flickers,
        colorizes=before.colorizes,
        has_targets=has_targets,
        scene_px=None if is_texture else find_scene_px(original, full_size, shown),
        tensors_trained=tensors_trained,
        tensors=tensors,
        training_images=len(examples.training),
        held_out_images=len(examples.held_out),
        device=str(device),
        bfloat16_is_safe=bfloat16_is_safe(original.model, sample, original.kind, judges[0].change_before.mean),
    )
    return Inspection(findings, original, student, degrade, examples, judges)


def _inputs(data: Data, degrade: ImageFunction | None, has_targets: bool) -> Material:
    """What `measure` would be given."""
    if not has_targets:
        return data.material._replace(clips=spread(data.material.clips, _MOST_SURVEYED_CLIPS))
    candidates = data.candidates
    photos = [one.photo for one in [*candidates.photos, *(frame for frames in candidates.clips for frame in frames)]]
    return Material(
        [], [Photo(one.path, partial(_degraded_photo, one, degrade)) for one in photos] if degrade else photos
    )


def _degraded_photo(photo: Photo, degrade: ImageFunction) -> Pixels:
    return input_for(shrunk(photo.read(), _MOST_JUDGED_OUTPUT), degrade)


def _found_in(runner: Runner, example: Example) -> float | None:
    try:
        frame = example.photo.read()
    except SteadyframeError:  # warned of when it is drawn
        return None
    return runner.kind.found(runner.judged(shrunk(frame, STILL_PIXELS)))


def _trial(example: Example, original: Runner, degrade: ImageFunction | None) -> Trial:
    (image, target), scale = example.read(original.kind), original.model.geometry.scale
    if degrade:
        image = in_whole_blocks(shrunk(image, min(_MOST_JUDGED_OUTPUT, round(STILL_PIXELS * scale**2))))
        return Trial(input_for(image, degrade), original.kind.true_output(Layers(image), 8))
    if target is None:
        return Trial(_judged_size(image, original))
    # A pair is cut and not shrunk, as in training.
    target, (height, width) = matching_target(example, image, target, scale), _judged_size(image, original).shape[:2]
    top, left = (
        (whole - side) // 2 // scale.denominator * scale.denominator
        for whole, side in zip(image.shape, (height, width), strict=False)
    )
    rows, columns = (
        slice(int(at * scale), int(at * scale) + math.ceil(side * scale)) for at, side in ((top, height), (left, width))
    )
    return Trial(image[top : top + height, left : left + width], target[rows, columns])


def _judged_size(frame: Pixels, runner: Runner) -> Pixels:
    return shrunk(frame, min(STILL_PIXELS, int(_MOST_JUDGED_OUTPUT / runner.model.geometry.scale**2)))


def _with_something_to_judge(judges: list[Judge]) -> list[Judge]:
    able = [judge for judge in judges if not judge.finds_nothing]
    if not able:
        raise SteadyframeError(
            "The model finds nothing in the held-out images, so training could neither keep nor check its work. Give "
            f"images or videos that show its subject, or such a {option('clip')}."
        )
    if able[0] is not judges[0]:
        warn(
            "The model finds nothing in the held-out images, so only the clip can judge it. Add images of its subject."
        )
    return able
