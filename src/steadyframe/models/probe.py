"""Find the sizes that a network takes and gives, by trying them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import torch
from torch import Tensor

from steadyframe.errors import SteadyframeError

_SIDES = (64, 128, 256, 224, 384, 512)
_MULTIPLES = (1, 2, 4, 7, 8, 14, 16, 32, 64, 128)


@dataclass(frozen=True, kw_only=True)
class Geometry:
    in_channels: int
    out_channels: int
    scale: Fraction
    multiple: int
    """The input's sides must be multiples of this."""
    smallest: int
    trim: int
    """Input pixels that unpadded convolutions take from each edge."""
    batched: bool

    def padded(self, side: int) -> int:
        return math.ceil(max(side + 2 * self.trim, self.smallest) / self.multiple) * self.multiple

    def scaled(self, side: int) -> int:
        return math.ceil(side * self.scale)


def probe(call: Callable[[Tensor], Tensor], device: torch.device, likely_channels: int) -> Geometry:
    """If no input at all works, the error from the likeliest one is raised as it came."""
    failures: list[Exception] = []

    def attempt(*shape: int) -> tuple[int, ...] | None:
        image = torch.rand(shape, generator=torch.Generator().manual_seed(0)).to(device)
        try:
            with torch.no_grad():
                return tuple(call(image).shape)
        except SteadyframeError:
            raise
        except Exception as failure:  # a network may refuse a shape with any kind of error
            failures.append(failure)
            return None

    for channels, side in ((c, s) for c in dict.fromkeys([likely_channels, 3, 1]) for s in _SIDES):
        if square := attempt(1, channels, side, side):
            break
    else:
        raise failures[0]

    wide = attempt(1, channels, side, 2 * side)
    if wide is None or wide[3] == square[3]:
        cause = f"fails on {2 * side}x{side} ({failures[-1]})" if wide is None else "gives one size for every input"
        raise SteadyframeError(
            f"The model takes a {side}x{side} image but {cause}. steadyframe needs a model whose output follows "
            "the input's size. If it was exported or traced, do that again with a dynamic height and width."
        )
    scale = Fraction(wide[3] - square[3], side)
    lost = side * scale - square[3]

    def follows(height: int, width: int, batch: int = 1) -> bool:
        expected: tuple[Fraction | int, ...] = (batch, square[1], height * scale - lost, width * scale - lost)
        return attempt(batch, channels, height, width) == expected

    multiple = next((m for m in _MULTIPLES if side % m == 0 and follows(side + m, side + 3 * m)), side)
    return Geometry(
        in_channels=channels,
        out_channels=square[1],
        scale=scale,
        multiple=multiple,
        smallest=next((s for s in (8, 16, 32) if s % multiple == 0 and follows(s, s)), side),
        trim=max(0, math.ceil(lost / scale / 2)),
        batched=follows(side, side, batch=2),
    )
