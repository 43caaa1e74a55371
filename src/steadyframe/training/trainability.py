"""Find how a model can be trained: in which mode, at what precision, and how much of it."""

import torch
from torch import Tensor

from steadyframe.errors import SteadyframeError, option, warn
from steadyframe.kinds.kind import Kind
from steadyframe.models.devices import has_bfloat16
from steadyframe.models.model import Model

_RANDOM_LAYERS = ("Dropout", "DropPath", "StochasticDepth", "RReLU")
"""Parts of the names of their classes, in torch, timm and torchvision."""
_TOLERABLE_ROUNDING = 0.03


def enter_training_mode(model: Model, images: Tensor) -> tuple[int, int]:
    """Leave the model in the mode to train in, and return how many of its tensors get gradients, out of how many.

    That is eval mode, so that statistics and dropout stay frozen, unless the model folds its branches there.
    """
    weights = [weight for weight in model.parameters() if weight.is_floating_point()]
    if not any(weight.requires_grad for weight in weights):  # frozen for inference, not on purpose
        for weight in weights:
            weight.requires_grad_()
    trainable = sum(weight.requires_grad for weight in weights)
    expected, reached = _trial(model.eval(), images)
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


def bfloat16_is_safe(model: Model, images: Tensor, kind: Kind, flicker: float) -> bool:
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
        output, more = _trial(model, images)
    except Exception:  # in train mode it wants labels, or returns something else; eval mode has worked
        output, more = expected, 0
    if more > reached and output.shape == expected.shape and torch.allclose(output, expected, atol=1e-3, rtol=1e-3):
        return more
    model.eval().load_state_dict(state)
    return reached


@torch.enable_grad()
def _trial(model: Model, images: Tensor) -> tuple[Tensor, int]:
    output = model(images)
    if not output.requires_grad:
        return output, 0
    gradients = torch.autograd.grad(output.sum(), [w for w in model.parameters() if w.requires_grad], allow_unused=True)
    return output.detach(), sum(gradient is not None for gradient in gradients)
