"""Move a whole network from pixels to frames and back, without changing what it computes."""

import copy
import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from steadyframe.errors import SteadyframeError
from steadyframe.steerable.frame_conv import FrameConv2d
from steadyframe.steerable.frames import Frame


def to_frames(
    model: nn.Module, *, frame: str | Frame | Tensor | Sequence[str | Frame | Tensor] = "gaussian"
) -> nn.Module:
    """A copy of `model` with the same output, in which each `nn.Conv2d` is a `FrameConv2d`.

    Several frames alternate in the order of `model.modules()`. Section 4.1 uses `("gaussian", "framelet")`.

    A 1x1 convolution has nothing to gain and stays as it is. So does one that a swap would alter: a subclass of
    `nn.Conv2d`, or one whose weight is parametrized or is tied to another module's.

    >>> model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Conv2d(8, 8, 1), nn.Conv2d(8, 3, 5))
    >>> to_frames(model, frame=("gaussian", "framelet"))
    Sequential(
      (0): FrameConv2d(3, 8, kernel_size=(3, 3), frame='gaussian')
      (1): Conv2d(8, 8, kernel_size=(1, 1), stride=(1, 1))
      (2): FrameConv2d(8, 3, kernel_size=(5, 5), frame='framelet')
    )
    """
    frames = list(frame) if isinstance(frame, Sequence) and not isinstance(frame, str) else [frame]
    if not frames:
        raise SteadyframeError(f"to_frames needs at least one frame, such as 'gaussian', got {frame!r}.")
    owners = Counter(id(parameter) for module in model.modules() for parameter in module.parameters(recurse=False))
    turns = itertools.cycle(frames)
    swaps: dict[nn.Module, nn.Module] = {}
    for name, module in model.named_modules():
        if type(module) is nn.Conv2d and module.kernel_size != (1, 1) and owners[id(module.weight)] == 1:
            try:
                swaps[module] = FrameConv2d.from_conv2d(module, frame=next(turns))
            except SteadyframeError as error:
                raise SteadyframeError(f"Cannot convert {name or 'the layer'}, {module}. {error}") from None
    return _copy_with_swaps(model, swaps)


def to_pixels(model: nn.Module) -> nn.Module:
    """A copy of `model` with the same output, in which each `FrameConv2d` is a plain `nn.Conv2d`.

    After `to_frames` and any amount of training, its `state_dict` loads into the original network.
    """
    return _copy_with_swaps(model, {old: old.to_conv2d() for old in model.modules() if type(old) is FrameConv2d})


def _copy_with_swaps(model: nn.Module, swaps: dict[nn.Module, nn.Module]) -> nn.Module:
    # Seeding deepcopy's memo swaps every reference: a layer used twice, one kept in a plain list, the model itself.
    memo: dict[int, Any] = {id(old): new for old, new in swaps.items()}
    for module in model.modules():
        for value in vars(module).values():
            if isinstance(value, Tensor) and not value.is_leaf:  # left by weight_norm or pruning; deepcopy refuses it
                memo[id(value)] = value.detach().clone()
    for old, new in swaps.items():
        # Hooks and the user's own attributes are part of what the layer computes.
        for name, value in vars(old).items():
            if "hook" in name or not (name.startswith("_") or name in vars(new)):
                setattr(new, name, copy.deepcopy(value, memo))
        new.bias = copy.deepcopy(old.bias, memo)
    return copy.deepcopy(model, memo)
