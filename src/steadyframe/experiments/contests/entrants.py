"""The kinds of network that compete. They differ in their convolutions, and in whether their data is augmented."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from steadyframe.steerable import DynamicSteerableConv2d, Frame, FrameConv2d, Pose

Layer = Callable[[int, int, int], nn.Module]
"""From the channels in and out, and the kernel's size."""


@dataclass(frozen=True)
class Entrant:
    layer: Layer
    augmented: bool


def plain(inputs: int, outputs: int, kernel_px: int) -> nn.Module:
    return nn.Conv2d(inputs, outputs, kernel_px, padding=kernel_px // 2, bias=False)


def static_frame(inputs: int, outputs: int, kernel_px: int) -> nn.Module:
    """The dynamic layer's atoms and its centre pixel, never steered."""
    atoms = DynamicSteerableConv2d(1, 1, kernel_px, pose="supplied").atoms
    centre = torch.zeros_like(atoms[:1])
    centre[0, kernel_px // 2, kernel_px // 2] = 1
    frame = Frame(torch.cat([atoms / atoms.norm(dim=(1, 2), keepdim=True), centre]))
    return FrameConv2d(inputs, outputs, kernel_px, padding=kernel_px // 2, bias=False, frame=frame)


dynamic = functools.partial(DynamicSteerableConv2d, bias=False)

PLAIN, AUGMENTED, STATIC = "plain", "plain, augmented", "static frame, augmented"
CONTROLS = {
    PLAIN: Entrant(plain, augmented=False),
    AUGMENTED: Entrant(plain, augmented=True),
    STATIC: Entrant(static_frame, augmented=True),
}
TURNING = {
    "dynamic, augmented": Entrant(dynamic, augmented=True),
    "equivariant": Entrant(functools.partial(dynamic, pose="equivariant"), augmented=False),
}


class Block(nn.Module):
    """A convolution, batch norm and ReLU."""

    def __init__(self, layer: Layer, inputs: int, outputs: int, kernel_px: int = 5) -> None:
        super().__init__()
        self.convolution, self.norm = layer(inputs, outputs, kernel_px), nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor, pose: Pose | None = None) -> Tensor:
        """The pose goes to a layer that predicts none of its own."""
        takes_pose = isinstance(self.convolution, DynamicSteerableConv2d) and self.convolution.pose_network is None
        return self.norm(self.convolution(x, pose) if takes_pose else self.convolution(x)).relu()


class PixelNetwork(nn.Module):
    """Blocks at full resolution, and then one number for each pixel."""

    def __init__(self, layer: Layer, width: int, depth: int, kernel_px: int = 5) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(layer, width if level else 1, width, kernel_px) for level in range(depth))
        self.last = nn.Conv2d(width, 1, 1)

    def forward(self, x: Tensor, pose: Pose | None = None) -> Tensor:
        for block in self.blocks:
            x = block(x, pose)
        return self.last(x)


def turned_by_quarters(batch: Tensor) -> Tensor:
    return torch.stack([image.rot90(int(torch.randint(4, ())), (1, 2)) for image in batch])
