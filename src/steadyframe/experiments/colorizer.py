"""The network that opens the weights in a demo folder of version 0.1.0: a small colorizer."""

import torch
from torch import Tensor, nn

from steadyframe.experiments.regularization import conv_block


class Colorizer(nn.Module):
    """Luma in, RGB out. It predicts the two chroma channels, and the luma passes through."""

    def __init__(self) -> None:
        super().__init__()
        self.chroma = nn.Sequential(
            conv_block(1, 16, stride=2),
            conv_block(16, 32),
            nn.MaxPool2d(2),
            conv_block(32, 64),
            nn.MaxPool2d(2),
            conv_block(64, 64),
            conv_block(64, 64),
            nn.Upsample(scale_factor=2),
            conv_block(64, 32),
            nn.Conv2d(32, 2, 3, padding=1),
            nn.Upsample(scale_factor=4, mode="bilinear"),
        )

    def forward(self, grey: Tensor) -> Tensor:
        blue, red = (0.2 * self.chroma(2 * grey - 1)).chunk(2, dim=1)
        return torch.cat([grey + 1.402 * red, grey - 0.344 * blue - 0.714 * red, grey + 1.772 * blue], 1)
