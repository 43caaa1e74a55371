"""Put a model on a device, in the form that is fastest there."""

import math
import timeit
from collections.abc import Callable

import torch
from torch import nn

from steadyframe.models.load import copy_of
from steadyframe.models.model import Model, as_model

_TIMINGS = 3
_NEGLIGIBLE_SHARE = 1e-12


def working_copy(model: nn.Module, device: torch.device) -> Model:
    """A float32 copy in eval mode, so that the caller's model is never moved or changed."""
    working = as_model(copy_of(model).float()).eval().to(device)
    zero_negligible_weights(working)
    has_filters = any(weight.ndim == 4 for weight in working.parameters())
    # Except on a CPU, instance norm has no channels-last form: it would copy every activation twice.
    may_gain = device.type == "cpu" or not any(isinstance(layer, nn.InstanceNorm2d) for layer in working.modules())
    if has_filters and may_gain and not working.info.geometry:  # one that is too dear to probe is too dear to try
        _set_layout(working, torch.channels_last)
        try:
            with torch.no_grad():
                working(torch.zeros(2, 3, 64, 64, device=device))  # a view can pass for one image, or a 1x1 map
        except RuntimeError:  # the network calls .view, which needs the default layout
            _set_layout(working, torch.contiguous_format)
    return working


@torch.no_grad()
def zero_negligible_weights(network: nn.Module) -> None:
    """Weight decay leaves dead filters with values such as 1e-40. They cannot move a float32 sum, but subnormal
    arithmetic makes a network many times slower on Intel processors."""
    for weight in network.parameters():
        if weight.is_floating_point() and weight.numel():
            size = weight.abs()
            weight.masked_fill_(size < _NEGLIGIBLE_SHARE * size.max().clamp_max(1), 0)


def use_fastest_layout(model: Model, work: Callable[[], object]) -> None:
    """Time `work` in both memory layouts, and keep the faster. Which that is depends on the network and the processor.

    The layouts round differently, so this is not for results that must repeat bit for bit.
    """

    def seconds_in(layout: torch.memory_format) -> float:
        _set_layout(model, layout)
        try:
            return min(timeit.repeat(work, number=1, repeat=_TIMINGS))
        except RuntimeError:
            if layout == torch.contiguous_format:
                raise
            return math.inf  # the network calls .view

    _set_layout(model, min((torch.contiguous_format, torch.channels_last), key=seconds_in))


def _set_layout(model: Model, layout: torch.memory_format) -> None:
    for weight in model.parameters():
        if weight.ndim == 4:
            weight.data = weight.data.clone(memory_format=layout)
