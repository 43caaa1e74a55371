"""A term that keeps the shapes in a model's pattern, which local contrast cannot tell apart (Gatys et al. 2015)."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_weights

_STAGES = ("layer1", "layer2", "layer3")
_IMAGENET_MEAN, _IMAGENET_STD = 0.45, 0.225


class StyleLoss:
    """The relative difference between Gram matrices, summed over the first three stages of a ResNet-18.

    `weights` is that network's state dict, under torchvision's names. Images are grey or RGB, in 0..1.
    """

    def __init__(self, weights: Mapping[str, Tensor], device: torch.device) -> None:
        names = [key.removesuffix(".weight") for key, value in weights.items() if value.ndim == 4]
        self._layers = {name: _folded(weights, name, device) for name in names if name.startswith(("conv1", *_STAGES))}

    def __call__(self, output: Tensor, original: Tensor) -> Tensor:
        grams = zip(map(_gram, self.features(output)), map(_gram, self.features(original)), strict=True)
        return torch.stack([F.mse_loss(new, old) / (old.square().mean() + 1e-12) for new, old in grams]).sum()

    def features(self, image: Tensor) -> list[Tensor]:
        x = (image.expand(-1, 3, -1, -1) - _IMAGENET_MEAN) / _IMAGENET_STD
        stages = [F.max_pool2d(self._convolve(x, "conv1", stride=2).relu(), 3, 2, 1)]
        for stage in _STAGES:
            stages.append(self._block(self._block(stages[-1], f"{stage}.0"), f"{stage}.1"))
        return stages[1:]

    def _block(self, x: Tensor, name: str) -> Tensor:
        shrinks = f"{name}.downsample.0" in self._layers
        inner = self._convolve(x, f"{name}.conv1", stride=2 if shrinks else 1).relu()
        shortcut = self._convolve(x, f"{name}.downsample.0", stride=2) if shrinks else x
        return (self._convolve(inner, f"{name}.conv2") + shortcut).relu()

    def _convolve(self, x: Tensor, name: str, stride: int = 1) -> Tensor:
        weight, bias = self._layers[name]
        return F.conv2d(x, weight, bias, stride, padding=weight.shape[-1] // 2)


def _folded(weights: Mapping[str, Tensor], name: str, device: torch.device) -> tuple[Tensor, Tensor]:
    """A convolution with the batch norm that follows it."""
    norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
    mean, variance, gain, offset = (weights[f"{norm}.{x}"] for x in ("running_mean", "running_var", "weight", "bias"))
    weight, bias = fuse_conv_bn_weights(weights[f"{name}.weight"], None, mean, variance, 1e-5, gain, offset)
    return weight.detach().to(device, memory_format=torch.channels_last), bias.detach().to(device)


def _gram(features: Tensor) -> Tensor:
    rows = features.flatten(2)
    return rows @ rows.mT / rows.shape[2]
