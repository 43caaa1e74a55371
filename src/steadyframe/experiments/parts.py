"""What several of the small networks here are built and fed with."""

import torch
from torch import Tensor, nn


def block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


def random_crop(image: Tensor, side_px: int) -> Tensor:
    """From (C, H, W), and mirrored half the time."""
    top, left = (int(torch.randint(length - side_px + 1, ())) for length in image.shape[1:])
    crop = image[:, top : top + side_px, left : left + side_px]
    return crop.flip(2) if torch.rand(()) < 0.5 else crop
