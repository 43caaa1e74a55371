"""The sizes that a network takes and gives, and how to feed it a frame so that its output lies over that frame."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

Size = tuple[int, int]
"""Height and width."""

Call = Callable[[Tensor], Tensor]


@dataclass(frozen=True, kw_only=True)
class Requirements:
    """What a network asks of its input's size."""

    multiple: int = 1
    """Its sides must be multiples of this, or else the network fails or rounds them."""
    smallest: int = 1
    square: bool = False
    fixed_input: Size | None = None
    """The one size that it takes."""

    def side_for(self, side: int) -> int:
        return rounded_up(max(side, self.smallest), self.multiple)


class Trim(NamedTuple):
    """The input pixels that the output lacks at each end of one axis. It is negative where the output has extra."""

    start: Fraction = Fraction(0)
    end: Fraction = Fraction(0)


@dataclass(frozen=True, kw_only=True)
class Geometry(Requirements):
    in_channels: int
    out_channels: int
    batched: bool
    scale: Fraction = Fraction(1)
    trims: tuple[Trim, Trim] = (Trim(), Trim())
    fixed_output: bool = False
    """Whether the network sees each frame whole, at a size of its own. Its output is then resized to the frame."""

    def scaled(self, side: int) -> int:
        return math.ceil(side * self.scale)

    def input_size(self, size: Sequence[int]) -> Size:
        """The least that the network takes, and whose output covers a frame of this size."""
        height, width = (self.side_for(side + sum(margins)) for side, margins in zip(size, self.margins, strict=True))
        return self.fixed_input or ((max(height, width),) * 2 if self.square else (height, width))

    def output_size(self, size: Sequence[int]) -> Size:
        """For an input that the network takes as it is."""
        height, width = (int((side - sum(trim)) * self.scale) for side, trim in zip(size, self.trims, strict=True))
        return height, width

    @property
    def margins(self) -> list[tuple[int, int]]:
        """For each axis, the padding that makes up for the trim, and puts the frame's start between output pixels."""
        starts = (math.ceil(start) % (self.scale.denominator if start < 0 else math.inf) for start, _ in self.trims)
        return [(int(start), max(0, math.ceil(trim.end))) for start, trim in zip(starts, self.trims, strict=True)]

    def run_padded(self, call: Call, image: Tensor) -> Tensor:
        """At a scale such as 1/8, the last output pixels reach past the frame. `fitted` takes that out."""
        size = image.shape[2:]
        output = call(self._padded(image, self.input_size(size)))
        top, left = (
            round((margin - trim.start) * self.scale)
            for (margin, _), trim in zip(self.margins, self.trims, strict=True)
        )
        return output[..., top : top + self.scaled(size[0]), left : left + self.scaled(size[1])]

    def fitted(self, output: Tensor, size: Sequence[int]) -> Tensor:
        """The output of `run_padded`, stretched by under one pixel so that it ends where the frame does."""
        for axis, side in zip((2, 3), size, strict=True):
            if (count := output.shape[axis]) == side * self.scale:
                continue
            centres = (torch.arange(count, device=output.device) + 0.5) * float(side * self.scale / count)
            places = (centres - 0.5).clamp_min(0)
            places = places.round() if _holds_labels(output) else places
            low, high = (output.index_select(axis, index.long()) for index in (places.floor(), places.ceil()))
            output = low.lerp(high, places.frac().to(output.dtype).view(-1, *[1] * (3 - axis)))
        return output

    def run_resized(self, call: Call, image: Tensor) -> Tensor:
        """For `fixed_output`. Padding would shrink what the network sees, so only a square is reached by it."""
        height, width = image.shape[2:]
        if self.square:
            image = self._padded(image, (max(height, width),) * 2)
        size = self.input_size(image.shape[2:])
        inner = [side - sum(margins) for side, margins in zip(size, self.margins, strict=True)]
        output = call(self._padded(resized(image, inner), size))
        return resized_output(output, image.shape[2:])[..., :height, :width]

    def _padded(self, image: Tensor, size: Size) -> Tensor:
        (height, width), ((top, _), (left, _)) = image.shape[2:], self.margins
        padding = (left, size[1] - width - left, top, size[0] - height - top)
        if not any(padding):
            return image
        return F.pad(image, padding, mode="reflect" if max(padding) < min(height, width) else "replicate")


def rounded_up(side: int, multiple: int) -> int:
    return math.ceil(side / multiple) * multiple


def resized_output(output: Tensor, size: Sequence[int]) -> Tensor:
    return F.interpolate(output, size, mode="nearest-exact") if _holds_labels(output) else resized(output, size)


def resized(image: Tensor, size: Sequence[int]) -> Tensor:
    """Bilinear, and averaging when it shrinks."""
    if image.shape[2:] == tuple(size):
        return image
    shrinks = size[0] < image.shape[2] or size[1] < image.shape[3]
    if not (shrinks and image.requires_grad):
        return F.interpolate(image, size, mode="bilinear", antialias=shrinks)
    # The same as two matrices, since Apple's GPUs have no gradient for an antialiased resize.
    rows, columns = (
        resized(torch.eye(old)[None, None], (new, old))[0, 0].to(image)
        for old, new in zip(image.shape[2:], size, strict=True)
    )
    return (rows @ image @ columns.T).to(image.dtype)


def _holds_labels(output: Tensor) -> bool:
    """There is nothing between two labels, so they are never interpolated."""
    return output.shape[1] == 1 and torch.equal(output, output.round())
