"""Faster forms of three layers that torch runs slowly on a CPU. The user's network is not edited, and only its
rounding changes."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

_MOST_THIN_CHANNELS = 4
_LEAST_TALL_KERNEL = 5


class CpuKernels(TorchFunctionMode):
    """A context in which each call takes the faster form if it has one."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        form = _FORMS.get(func)
        result = form(*args, **kwargs or {}) if form else None
        return func(*args, **kwargs or {}) if result is None else result


def _instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor | None:
    """Batch norm of each image by itself. torch's own copies channels-last activations to the other layout, and
    group norm, which does not, loses the variance of a nearly flat image to rounding."""
    if not (_is_cpu_batch(input) and use_input_stats and running_mean is None and not input.is_contiguous()):
        return None
    return torch.cat([F.batch_norm(image, None, None, weight, bias, True, 0, eps) for image in input.split(1)])


def _thin_convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor | None:
    """A large kernel with three outputs fills 3 of a vector's 16 lanes. So each of its rows becomes an output of
    its own, and the rows are summed afterwards."""
    if not _is_cpu_batch(input):
        return None
    outputs, inputs, rows, _ = weight.shape
    plain = groups == 1 and stride in (1, (1, 1)) and dilation in (1, (1, 1)) and not isinstance(padding, str)
    if not (plain and outputs <= _MOST_THIN_CHANNELS < inputs and rows >= _LEAST_TALL_KERNEL):
        return None
    by_row = weight.permute(2, 0, 1, 3).flatten(0, 1)[:, :, None]
    parts = F.conv2d(input, by_row, padding=padding).contiguous().split(outputs, 1)
    height = parts[0].shape[2] - rows + 1
    if height < 1:  # torch has the message for an image that is too small
        return None
    total = torch.stack([part[:, :, row : row + height] for row, part in enumerate(parts)]).sum(0)
    return total if bias is None else (total + bias[:, None, None]).to(total.dtype)


def _pad(input: Tensor, *args: Any, **kwargs: Any) -> Tensor | None:
    """Padding only copies, yet autocast takes a reflected image to float32, for the next layer to bring back."""
    if not (_is_cpu_batch(input) and input.dtype == torch.bfloat16):
        return None
    with torch.autocast("cpu", enabled=False):
        return F.pad(input, *args, **kwargs)


def _is_cpu_batch(images: Tensor) -> bool:
    return images.device.type == "cpu" and images.ndim == 4


_FORMS: dict[Any, Callable[..., Tensor | None]] = {
    F.instance_norm: _instance_norm,
    F.conv2d: _thin_convolution,
    F.pad: _pad,
}
