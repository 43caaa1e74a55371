"""One picture, and the limit on its size."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from steadyframe.errors import SteadyframeError

Pixels = NDArray[np.float32]

MAX_PIXELS = 8192 * 8192


@dataclass(frozen=True)
class Frame:
    pixels: Pixels
    alpha: Pixels | None = None
    time_s: Fraction = Fraction(0)
    duration_s: Fraction = Fraction(0)


def check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise SteadyframeError(f"{path} is {width}x{height}, past the limit of {MAX_PIXELS:,} pixels. Scale it down.")


def to_batch(pictures: list[Pixels]) -> Tensor:
    """(B, C, H, W), left channels-last in memory: the layout that convolutions are fastest in."""
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2)


def from_batch(batch: Tensor) -> list[Pixels]:
    return list(batch.permute(0, 2, 3, 1).float().contiguous().cpu().numpy())


def as_rgb(pixels: Pixels) -> Pixels:
    return np.repeat(pixels, 3, axis=2) if pixels.shape[2] == 1 else pixels


def to_integers(pixels: Pixels, bits: int) -> NDArray[np.uint8] | NDArray[np.uint16]:
    scaled = np.clip(pixels, 0, 1) * (2**bits - 1) + 0.5
    return scaled.astype(np.uint8) if bits == 8 else scaled.astype(np.uint16)
