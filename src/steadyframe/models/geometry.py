"""Find the sizes that a network takes and gives, by trying them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import torch
from torch import Tensor

from steadyframe.errors import SteadyframeError

Size = tuple[int, int]

_SIDES = (64, 128, 256, 224, 384, 512)
_SIDES_IF_FIXED = (32, 96, 160, 192, 257, 288, 299, 320, 352, 416, 448, 513, 518, 640, 768, 1024)
_MULTIPLES = (1, 2, 4, 7, 8, 14, 16, 32, 64, 128)
_SMALLEST_MAP = 4


@dataclass(frozen=True, kw_only=True)
class Geometry:
    in_channels: int
    out_channels: int
    scale: Fraction = Fraction(1)
    multiple: int = 1
    """The input's sides must be multiples of this."""
    smallest: int = 1
    trim: int = 0
    """Input pixels that unpadded convolutions take from each edge."""
    batched: bool
    fixed_input: Size | None = None
    """The one (height, width) that the network takes. Frames are resized to it."""
    fixed_output: bool = False
    """Whether it gives one size for every frame. Its output is then resized to the frame's, times `scale`."""

    def padded(self, side: int) -> int:
        return math.ceil(max(side + 2 * self.trim, self.smallest) / self.multiple) * self.multiple

    def scaled(self, side: int) -> int:
        return math.ceil(side * self.scale)


def find_geometry(
    call: Callable[[Tensor], Tensor], device: torch.device, likely_channels: int, stated_size: Size | None = None
) -> Geometry:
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

    counts = list(dict.fromkeys([likely_channels, 3, 1]))
    sizes = (
        [[stated_size]] if stated_size else [[(side, side) for side in sides] for sides in (_SIDES, _SIDES_IF_FIXED)]
    )
    for channels, size in ((count, size) for some in sizes for count in counts for size in some):
        if first := attempt(1, channels, *size):
            break
    else:
        raise failures[0]
    if min(first[2:]) < _SMALLEST_MAP:
        raise SteadyframeError(
            f"The model gives {first[3]}x{first[2]} values for a {size[1]}x{size[0]} image, as a classifier does. "
            "steadyframe needs a model that gives a picture or a map."
        )

    side, batched = size[1], attempt(2, channels, *size) == (2, *first[1:])
    wide = None if stated_size else attempt(1, channels, side, 2 * side)
    if wide is None or wide[3] == first[3]:
        # An upscaler of tiles keeps its factor. A map that is merely coarse goes back to the frame's size.
        factor = first[3] // side if wide is None and first[2:] == tuple(n * (first[3] // side) for n in size) else 1
        multiple = next((m for m in _MULTIPLES if wide and attempt(1, channels, side + m, side + 3 * m)), side)
        return Geometry(
            in_channels=channels,
            out_channels=first[1],
            scale=Fraction(factor),
            multiple=multiple if wide else 1,
            smallest=side if wide else 1,
            batched=batched,
            fixed_input=None if wide else size,
            fixed_output=True,
        )
    scale = Fraction(wide[3] - first[3], side)
    lost = side * scale - first[3]

    def follows(height: int, width: int) -> bool:
        expected: tuple[Fraction | int, ...] = (1, first[1], height * scale - lost, width * scale - lost)
        return attempt(1, channels, height, width) == expected

    multiple = next((m for m in _MULTIPLES if side % m == 0 and follows(side + m, side + 3 * m)), side)
    return Geometry(
        in_channels=channels,
        out_channels=first[1],
        scale=scale,
        multiple=multiple,
        smallest=next((s for s in (8, 16, 32) if s % multiple == 0 and follows(s, s)), side),
        trim=max(0, math.ceil(lost / scale / 2)),
        batched=batched,
    )
