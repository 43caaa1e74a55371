"""Cut training crops from an image, and from its target in step."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from steadyframe.errors import SteadyframeError
from steadyframe.image.pixels import Pixels, as_rgb, resized
from steadyframe.training.examples import Example

SHORT_SIDE_PX = (112, 720)
"""Photographs are shrunk to the sizes of video frames, which also hides their JPEG blocks."""

Crop = tuple[Pixels, Pixels | None]


@dataclass(frozen=True)
class Cropper:
    side_px: int
    scale: Fraction
    out_channels: int
    degraded: bool
    """The images are targets, so crops are cut at the output's size."""

    def random(self, example: Example, crop: Crop, random: np.random.Generator) -> Crop:
        low, high = SHORT_SIDE_PX
        largest = max(low, min(high, min(crop[0].shape[:2]) / self._magnification))
        short_side = math.exp(random.uniform(math.log(low), math.log(largest)))
        image, target = self._cut(example, crop, short_side, *random.random(2))
        flip = -1 if random.random() < 0.5 else 1
        return image[:, ::flip].copy(), None if target is None else target[:, ::flip].copy()

    def central(self, example: Example, crop: Crop) -> Crop:
        return self._cut(example, crop, 1.25 * self.side_px, 0.5, 0.5)

    @property
    def _magnification(self) -> float:
        return float(self.scale) if self.degraded else 1.0

    def _cut(self, example: Example, crop: Crop, short_side: float, down: float, across: float) -> Crop:
        image, target = crop
        side = round(self.side_px * self._magnification)
        if target is not None:  # shrinking a pair would change the degradation that it shows
            return self._cut_pair(example, image, target, down, across)
        smallest = min(image.shape[:2])
        window = max(side, min(smallest, round(self.side_px * smallest / short_side)))
        top, left = _corner(image, window, down, across, 1)
        return resized(_window(image, top, left, window), (side, side)), None

    def _cut_pair(self, example: Example, image: Pixels, target: Pixels, down: float, across: float) -> Crop:
        height, width = (math.ceil(side * self.scale) for side in image.shape[:2])
        if not (
            0 <= target.shape[0] - height < max(self.scale, 1) and 0 <= target.shape[1] - width < max(self.scale, 1)
        ):
            raise SteadyframeError(
                f"The target {example.target} is {target.shape[1]}x{target.shape[0]}, but the model's output for "
                f"{example.path.name} is {width}x{height}. Give targets of the output's size."
            )
        target = as_rgb(target) if self.out_channels == 3 else target.mean(2, keepdims=True)
        top, left = _corner(image, self.side_px, down, across, self.scale.denominator)
        window = (int(length * self.scale) for length in (top, left, self.side_px))
        return _window(image, top, left, self.side_px), _window(target[:height, :width], *window)


def _corner(image: Pixels, side: int, down: float, across: float, grid: int) -> tuple[int, int]:
    spare_rows, spare_columns = (max(0, length - side) // grid for length in image.shape[:2])
    return grid * int(down * (spare_rows + 1)), grid * int(across * (spare_columns + 1))


def _window(image: Pixels, top: int, left: int, side: int) -> Pixels:
    """An image smaller than the window is mirrored to fill it."""
    part = image[top : top + side, left : left + side]
    return np.pad(part, ((0, side - part.shape[0]), (0, side - part.shape[1]), (0, 0)), mode="symmetric")
