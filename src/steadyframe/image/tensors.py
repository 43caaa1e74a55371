"""Between arrays, which are channels-last, and batches of tensors."""

import numpy as np
import torch
from torch import Tensor

from steadyframe.image.pixels import Pixels


def to_batch(pictures: list[Pixels]) -> Tensor:
    """(B, C, H, W), left channels-last in memory: the layout that convolutions are fastest in."""
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2)


def from_batch(batch: Tensor) -> list[Pixels]:
    return list(batch.permute(0, 2, 3, 1).float().contiguous().cpu().numpy())
