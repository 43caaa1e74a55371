"""Try the model on the data, to find what the plan needs and to refuse what would fail later."""

import functools
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError, option, warn
from steadyframe.image.pixels import Pixels, as_rgb, resized, shrunk
from steadyframe.image.tensors import from_batch, to_batch
from steadyframe.kinds.kind import Change, Kind, Layers
from steadyframe.losses.single_frame_loss import ImageFunction
from steadyframe.media.inputs import Material, Photo, spread
from steadyframe.media.sampling import PROBED_FRAMES
from steadyframe.metrics.survey import DEFAULT_FRAMES, STILL_PIXELS, runners_for, survey
from steadyframe.models.devices import has_bfloat16
from steadyframe.models.load import check_trainable, copy_of
from steadyframe.models.model import Model
from steadyframe.models.runner import Runner
from steadyframe.progress import OnProgress, Progress
from steadyframe.training.batches import cut_pair, not_finite
from steadyframe.training.data import Data, Example, Sample, Split, spread_usable
from steadyframe.training.judge import Judge
from steadyframe.training.plan import Traits
from steadyframe.training.settings import Settings
from steadyframe.training.time_limit import steps_in_time

_MOST_SURVEYED_CLIPS = 4
_JUDGED_OF_THE_CLIP = 6
_SCALED_FRAMES = 6
_MOST_JUDGED_OUTPUT = 4 * STILL_PIXELS

_RANDOM_LAYERS = ("Dropout", "DropPath", "StochasticDepth", "RReLU")
"""Parts of the names of their classes, in torch, timm and torchvision."""
_TOLERABLE_ROUNDING = 0.03

_SIDES = (128, 192, 256, 320, 384)  # in larger frames, a step costs more than it teaches
_NO_CHANGE = Change(0, 0, np.zeros(0))


@dataclass(frozen=True)
class Probed:
    traits: Traits
    original: Runner
    student: Model
    degrade: ImageFunction | None
    split: Split
    judges: list[Judge]
    """On the held-out images and on frames of the clip, where the model finds something in them."""
    skip: Callable[[str], None]
    """Warns that an image is passed over, once for each reason."""
    most_steps: int
    """Those asked for, or about as many as there is time for."""
    check_s: float
    survey_s: float
    """How long it took to run the judges once, and to measure the original."""


def probe(
    model: nn.Module,
    data: Data,
    degrade: ImageFunction | None,
    settings: Settings,
    device: torch.device,
    on_progress: OnProgress,
) -> Probed:
    check_trainable(model)
    has_targets = bool(degrade or data.targets)
    trained_on = data.material._replace(clips=spread(data.material.clips, _MOST_SURVEYED_CLIPS))
    shown = data.clip or (_as_inputs(data.examples, degrade) if has_targets else trained_on)
    (original,) = runners_for([model], shown, settings.kind, device)
    skip = functools.cache(lambda reason: warn(f"Skipped: {reason}"))
    is_usable = functools.cache(partial(_is_usable, original, degrade, skip))

    student = copy_of(original.model)
    assert isinstance(student, Model)
    small = [as_rgb(shrunk(frame, STILL_PIXELS // 4)) for frame in shown.sample(PROBED_FRAMES)]
    images = to_batch([next((frame for frame in small if _is_finite_on(original, frame)), small[0])]).to(device)
    tensors_trained, tensors = _enter_training_mode(student, images)
    # Texture is local, and looks alike at any scale. A model that recognizes things needs the whole scene.
    is_texture = original.kind.has_look and not student.geometry.fixed_output
    most_steps = settings.steps or steps_in_time(student, is_texture, settings)

    began = time.monotonic()
    try:
        frames = DEFAULT_FRAMES // (1 if data.clip else len(shown.clips) or 1)
        before = survey([original], shown, on_progress, frames=frames)
    except SteadyframeError:  # a training image can be passed over, but the clip that judges the run has to work
        if data.clip or not (usable := spread_usable(data.examples, PROBED_FRAMES, is_usable)):
            raise
        before = survey([original], _as_inputs(usable, degrade), on_progress)
    survey_s = time.monotonic() - began

    if not original.kind.has_look and not degrade:
        on_progress(Progress("Finding images with something in them", 0))
        data = data.surveyed(partial(_found_in, original))
    split = data.split(is_usable)
    held_out = [_as_judged(one, one.read(original.kind), original, degrade) for one in split.held_out]
    of_clip = (
        [Sample(_judged_size(one, original)) for one in data.clip.sample(_JUDGED_OF_THE_CLIP)] if data.clip else []
    )
    began = time.monotonic()
    judges = _with_something_to_judge([Judge(original, samples) for samples in (held_out, of_clip) if samples])
    check_s = time.monotonic() - began

    traits = Traits(
        kind=original.kind,
        geometry=student.geometry,
        verdict=before.verdict(),
        flickers=before.finds_nothing or before.unsteadiness().flickers,
        colorizes=before.colorizes,
        has_targets=has_targets,
        scene_px=None if is_texture else _find_scene_px(original, split.held_out, shown),
        tensors_trained=tensors_trained,
        tensors=tensors,
        training_images=len(split.training),
        held_out_images=len(split.held_out),
        device=str(device),
        bfloat16_is_safe=_bfloat16_is_safe(original.model, images, original.kind, judges[0].change_before.mean),
    )
    degrade = degrade and _checked(degrade, original.model)
    return Probed(traits, original, student, degrade, split, judges, skip, most_steps, check_s, survey_s)


def _is_usable(original: Runner, degrade: ImageFunction | None, skip: Callable[[str], None], example: Example) -> bool:
    try:
        whole = example.read(original.kind)
    except SteadyframeError as error:
        skip(str(error))
        return False
    if not (is_finite := _is_finite_on(original, _as_judged(example, whole, original, degrade).image)):
        skip(not_finite(example))
    return is_finite


def _is_finite_on(runner: Runner, frame: Pixels) -> bool:
    return bool(np.isfinite(runner.unchecked_outputs([frame])[0]).all())


def _found_in(runner: Runner, example: Example) -> float | None:
    if not runner.kind.finds_things:
        return 1.0
    try:
        return runner.kind.found(runner.judged(shrunk(example.photo.read(), STILL_PIXELS)))
    except SteadyframeError:  # warned of when it is drawn
        return None


def _as_judged(example: Example, whole: Sample, original: Runner, degrade: ImageFunction | None) -> Sample:
    (image, target), scale = whole, original.model.geometry.scale
    if degrade:
        image = _in_whole_blocks(shrunk(image, min(_MOST_JUDGED_OUTPUT, round(STILL_PIXELS * scale**2))))
        return Sample(_input_for(image, _checked(degrade, original.model)), original.kind.true_output(Layers(image), 8))
    if target is None:
        return Sample(_judged_size(image, original))
    size, grid = _judged_size(image, original).shape[:2], scale.denominator  # a pair is cut, as in training
    corner = tuple((length - side) // 2 // grid * grid for length, side in zip(image.shape[:2], size, strict=True))
    return Sample(*cut_pair(example, image, target, scale, corner, size))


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


def _enter_training_mode(model: Model, images: Tensor) -> tuple[int, int]:
    """Leave the model in the mode to train in, and return how many of its tensors get gradients, out of how many.

    That is eval mode, so that statistics and dropout stay frozen, unless the model folds its branches there.
    """
    weights = [weight for weight in model.parameters() if weight.is_floating_point()]
    if not any(weight.requires_grad for weight in weights):  # frozen for inference, not on purpose
        for weight in weights:
            weight.requires_grad_()
    trainable = sum(weight.requires_grad for weight in weights)
    expected, reached = _output_and_reach(model.eval(), images)
    buffers = [buffer.clone() for buffer in model.buffers()]
    with torch.no_grad():
        again = model(images)
    if not all(torch.allclose(a, b, equal_nan=True) for a, b in zip(buffers, model.buffers(), strict=True)):
        raise SteadyframeError("The model updates its statistics even in eval mode. Export it again after .eval().")
    if not torch.allclose(again, expected, atol=1e-4, rtol=1e-3):
        warn("The model gives different outputs for one image. Training may not remove flicker that is random.")
    if reached < trainable:
        reached = _try_train_mode(model, images, expected, reached)
    if not reached:
        raise SteadyframeError(
            "No weight of the model gets a gradient, so it cannot be trained. Remove any no_grad, detach or argmax "
            f"from its forward, or filter its output: run it with {option('smooth', 0.8)}."
        )
    return reached, len(weights)


def _bfloat16_is_safe(model: Model, images: Tensor, kind: Kind, flicker: float) -> bool:
    """Whether the device is faster in bfloat16, and its rounding is small beside the flicker to be removed."""
    if not has_bfloat16(images.device) or isinstance(model.network, torch.jit.ScriptModule):
        return False
    with torch.no_grad():
        exact = model(images, raw=kind.raw)
        try:
            with torch.autocast(images.device.type, torch.bfloat16):
                rounded = model(images, raw=kind.raw)
        except (RuntimeError, TypeError):  # it has an operation with no bfloat16 form
            return False
    return bool((kind.trained(rounded) - kind.trained(exact)).square().mean() <= _TOLERABLE_ROUNDING * flicker)


def _try_train_mode(model: Model, images: Tensor, expected: Tensor, reached: int) -> int:
    state = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    model.train()
    for layer in model.modules():
        is_random = any(part in kind.__name__ for kind in type(layer).__mro__ for part in _RANDOM_LAYERS)
        if hasattr(layer, "track_running_stats") or (is_random and not any(layer.children())):
            layer.eval()
    try:
        output, more = _output_and_reach(model, images)
    except Exception:  # in train mode it wants labels, or returns something else; eval mode has worked
        output, more = expected, 0
    if more > reached and output.shape == expected.shape and torch.allclose(output, expected, atol=1e-3, rtol=1e-3):
        return more
    model.eval().load_state_dict(state)
    return reached


@torch.enable_grad()
def _output_and_reach(model: Model, images: Tensor) -> tuple[Tensor, int]:
    """The output, and how many tensors its gradient reaches."""
    output = model(images)
    if not output.requires_grad:
        return output, 0
    gradients = torch.autograd.grad(output.sum(), [w for w in model.parameters() if w.requires_grad], allow_unused=True)
    return output.detach(), sum(gradient is not None for gradient in gradients)


def _find_scene_px(runner: Runner, held_out: list[Example], shown: Material) -> int:
    """The short side to train at: that of the user's clips if it is small, or where the output depends least on it."""
    frames = [shrunk(one.photo.read(), _MOST_JUDGED_OUTPUT) for one in spread(held_out, _SCALED_FRAMES)]
    own_size = runner.model.geometry.fixed_input
    of_clips = [min(clip.info.width, clip.info.height) for clip in shown.clips]
    largest = min(own_size) if own_size else int(np.median(of_clips or [min(frame.shape[:2]) for frame in frames]))
    sides = [side for side in _SIDES if side <= largest]
    if runner.model.geometry.fixed_output or len(sides) < 3 or (of_clips and largest <= _SIDES[-1]):
        return min(max(32, largest // 16 * 16), _SIDES[-1])
    outputs = [[_output_at(runner, frame, side) for frame in frames] for side in sides]
    with_next = [_agreement(runner, *pair) for pair in itertools.pairwise(outputs)]
    return sides[1 + int(np.argmax(np.convolve(with_next, [1, 1], "valid")))]


def _output_at(runner: Runner, frame: Pixels, short_side: int) -> Pixels:
    """Brought to one small size, whatever size the model saw."""

    def size_at(side: int) -> tuple[int, int]:
        height, width = (round(length * side / min(frame.shape[:2])) for length in frame.shape[:2])
        return width, height

    output = runner.judged(resized(frame, size_at(short_side)))
    return np.atleast_3d(
        np.asarray(cv2.resize(output[..., :3], size_at(_SIDES[0]), interpolation=cv2.INTER_NEAREST_EXACT))
    )


def _agreement(runner: Runner, these: list[Pixels], those: list[Pixels]) -> float:
    likeness = np.sum([runner.kind.likeness(*pair) for pair in zip(these, those, strict=True)], axis=0)
    return runner.kind.compare(likeness, _NO_CHANGE, _NO_CHANGE).agreement


def _as_inputs(examples: list[Example], degrade: ImageFunction | None) -> Material:
    """As photographs, and as the model will see them."""

    def read(photo: Photo) -> Pixels:
        return _input_for(shrunk(photo.read(), _MOST_JUDGED_OUTPUT), degrade) if degrade else photo.read()

    return Material([], [Photo(one.photo.path, partial(read, one.photo)) for one in examples])


def _input_for(target: Pixels, degrade: ImageFunction) -> Pixels:
    image = degrade(to_batch([_in_whole_blocks(as_rgb(target))]))
    if not isinstance(image, Tensor) or image.ndim != 4 or image.shape[1] not in (1, 3):
        raise SteadyframeError(
            "The degrade function must return the model's input: a (B, 1 or 3, H, W) tensor in 0..1."
        )
    return from_batch(image)[0]


def _checked(degrade: ImageFunction, model: Model) -> ImageFunction:
    """The same function, kept from writing to its batch, and refused if its result is not this model's input."""

    def degraded(target: Tensor) -> Tensor:
        image = degrade(target.clone())
        sides = tuple(round(side / model.geometry.scale) for side in target.shape[2:])
        if not isinstance(image, Tensor) or image.shape not in [(len(target), c, *sides) for c in (1, 3)]:
            found = tuple(image.shape) if isinstance(image, Tensor) else f"a {type(image).__name__}"
            raise SteadyframeError(
                f"The degrade function turned targets of shape {tuple(target.shape)} into {found}. It must return "
                f"the model's input: a tensor of shape ({len(target)}, 1 or 3, {sides[0]}, {sides[1]}), in 0..1."
            )
        return image.float()

    return degraded


def _in_whole_blocks(image: Pixels) -> Pixels:
    """With sides that any usual scale divides."""
    height, width = (max(24, side // 24 * 24) for side in image.shape[:2])
    return resized(image, (width, height))
