"""One picture, and the limit on its size."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from steadyframe.errors import SteadyframeError
from steadyframe.image.pixels import Pixels

MAX_PIXELS = 8192 * 8192


@dataclass(frozen=True)
class ClipFrame:
    pixels: Pixels
    alpha: Pixels | None = None
    time_s: Fraction = Fraction(0)
    duration_s: Fraction = Fraction(0)
    labels: Pixels | None = None
    """(H, W, 1): whole numbers, which an indexed PNG holds in place of `pixels`."""


def check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise SteadyframeError(f"{path} is {width}x{height}, past the limit of {MAX_PIXELS:,} pixels. Scale it down.")
