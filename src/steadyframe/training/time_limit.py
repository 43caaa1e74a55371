"""Say at once, before the slow parts of setting up, if the minutes given are too few to gain anything."""

import math
import time

import torch
from torch import Tensor, nn

from steadyframe.errors import option, warn
from steadyframe.models.model import Model, device_of
from steadyframe.training.plan import step_shape
from steadyframe.training.settings import Settings

_USUAL_SCENE_PX = 256
_WHOLE_STEP = 1.4  # times the model's own passes: the rest is the original's, the loss and the optimizer
_SLOW_IMAGE_S = 2.0
_LEAST_STEPS = 250
"""The time of so many steps goes to setting up, to the checks, and to the 150 or so before which few models gain."""


def steps_in_time(student: Model, is_texture: bool, settings: Settings) -> int:
    """About how many steps the whole wait has room for. It warns if they are too few."""
    crop, batch = step_shape(None if is_texture else _USUAL_SCENE_PX, settings)
    for count in (1, 2 * batch):  # the first warms up, unless it is slow enough to judge by
        images, began = torch.rand(count, 3, *crop, device=device_of(student)), time.perf_counter()
        forward_and_backward(student, images)
        if (image_s := (time.perf_counter() - began) / count) > _SLOW_IMAGE_S:
            break
    step_s = _WHOLE_STEP * 2 * batch * image_s
    if (steps := settings.allowed_s / step_s) < _LEAST_STEPS:
        warn(
            f"A step takes about {step_s:.2g} seconds here, so {settings.allowed_s / 60:g} minutes are unlikely to "
            f"gain anything. Give at least {option('minutes', math.ceil(_LEAST_STEPS * step_s / 60))}, use a faster "
            "device, or filter the output instead: steadyframe run MODEL CLIP -o OUT --smooth"
        )
    return math.ceil(steps)


def forward_and_backward(model: nn.Module, images: Tensor) -> None:
    output = model(images)
    output.sum().backward()
    model.zero_grad()
    output.flatten()[0].item()  # waits for a GPU
