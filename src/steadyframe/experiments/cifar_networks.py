"""The networks of the second paper's Table 2, on pixels."""

import itertools
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_CLASSES = 10
_GROWTH = 12


def resnet(depth: int) -> nn.Module:
    """Pre-activation, without bottlenecks (He et al. 2016)."""
    widths = [16] + [width for width in (16, 32, 64) for _ in range((depth - 2) // 6)]
    return _classifier([_Residual(inputs, outputs) for inputs, outputs in itertools.pairwise(widths)], 64)


def densenet(depth: int) -> nn.Module:
    """With a growth rate of 12, and neither bottlenecks nor compression (Huang et al. 2016)."""
    layers: list[nn.Module] = []
    width = 16
    for block in range(3):
        if block:
            layers += [_unit(width, width, size=1), nn.AvgPool2d(2)]
        for _ in range((depth - 4) // 3):
            layers.append(_Dense(width))
            width += _GROWTH
    return _classifier(layers, width)


NETWORKS: dict[str, Callable[[], nn.Module]] = {
    **{f"ResNet-{depth}": partial(resnet, depth) for depth in (20, 56, 110)},
    **{f"DenseNet-{depth}": partial(densenet, depth) for depth in (40, 100)},
}


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.added, self.stride = outputs - inputs, outputs // inputs
        self.branch = nn.Sequential(_unit(inputs, outputs, stride=self.stride), _unit(outputs, outputs))

    def forward(self, x: Tensor) -> Tensor:
        shortcut = F.pad(F.avg_pool2d(x, self.stride), (0, 0, 0, 0, 0, self.added)) if self.added else x
        return self.branch(x) + shortcut


class _Dense(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.branch = _unit(inputs, _GROWTH)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.branch(x)], 1)


def _classifier(body: list[nn.Module], width: int) -> nn.Module:
    head = [nn.BatchNorm2d(width), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, _CLASSES)]
    return nn.Sequential(_convolution(3, 16, 3, 1), *body, *head)


def _unit(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU(inplace=True), _convolution(inputs, outputs, size, stride))


def _convolution(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
    return convolution
