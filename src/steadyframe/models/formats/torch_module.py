"""A `torch.nn.Module` in memory, with its own weights or those of a file."""

import copy
import warnings
from typing import TypeVar

import torch
from torch import nn

from steadyframe.models.formats.base import Loaded, LoadOptions, ModelInfo
from steadyframe.models.formats.weights import plain_weights, read_weights

Module = TypeVar("Module", bound=nn.Module)


def detect(model: object) -> bool:
    return isinstance(model, nn.Module)


def load(model: nn.Module, options: LoadOptions) -> Loaded:
    return with_weights(copy_of(model), options)


def with_weights(network: nn.Module, options: LoadOptions) -> Loaded:
    info = ModelInfo()
    if options.weights is not None:
        info = ModelInfo(container=read_weights(options.weights, network.float()), files=(options.weights,))
    elif any(weight.dtype != torch.float32 for weight in network.parameters()):
        info = ModelInfo(container=plain_weights(network))  # remembers the precision to save in
    return Loaded(network, options.conventions, info)


def copy_of(module: Module) -> Module:
    # The older weight_norm and spectral_norm keep their last result with its graph, which torch refuses to copy.
    results = {
        id(value): value.detach().clone()
        for layer in module.modules()
        for value in vars(layer).values()
        if isinstance(value, torch.Tensor) and not value.is_leaf
    }
    with torch.no_grad(), warnings.catch_warnings():  # with gradients, a TorchScript parameter's copy is no leaf
        warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)  # torch's own, on copying an exported program
        duplicate = copy.deepcopy(module, results)
    for original, copied in zip(module.parameters(), duplicate.parameters(), strict=True):
        copied.requires_grad_(original.requires_grad)
    return duplicate
