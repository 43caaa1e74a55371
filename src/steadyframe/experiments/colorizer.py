"""A small colorizer of the usual kind, whose pooling makes it flicker."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from steadyframe.experiments.parts import block, random_crop
from steadyframe.models.model import luma
from steadyframe.progress import OnProgress, Progress, ignore

_CROP_PX = 64
_BATCH = 12


class Colorizer(nn.Module):
    """Luma in, RGB out. It predicts the two chroma channels, and the luma passes through."""

    def __init__(self) -> None:
        super().__init__()
        self.chroma = nn.Sequential(
            block(1, 16, stride=2),
            block(16, 32),
            nn.MaxPool2d(2),
            block(32, 64),
            nn.MaxPool2d(2),
            block(64, 64),
            block(64, 64),
            nn.Upsample(scale_factor=2),
            block(64, 32),
            nn.Conv2d(32, 2, 3, padding=1),
            nn.Upsample(scale_factor=4, mode="bilinear"),
        )

    def forward(self, grey: Tensor) -> Tensor:
        blue, red = (0.2 * self.chroma(2 * grey - 1)).chunk(2, dim=1)
        return torch.cat([grey + 1.402 * red, grey - 0.344 * blue - 0.714 * red, grey + 1.772 * blue], 1)


def train_colorizer(photos: Sequence[Tensor], steps: int, seed: int = 0, on_progress: OnProgress = ignore) -> Colorizer:
    """Plain training, with no thought for video. Each photo is (3, H, W)."""
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        model = Colorizer()
        optimizer = torch.optim.Adam(model.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=steps)
        for step in range(steps):
            colour = torch.stack(
                [random_crop(photos[index], _CROP_PX) for index in torch.randint(len(photos), (_BATCH,))]
            )
            optimizer.zero_grad()
            F.mse_loss(model(luma(colour)), colour).backward()
            optimizer.step()
            schedule.step()
            on_progress(Progress("Training a colorizer", (step + 1) / steps))
    return model.eval()
