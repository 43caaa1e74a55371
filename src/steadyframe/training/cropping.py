"""Cut training crops from an image, and from its target in step."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from steadyframe.errors import SteadyframeError
from steadyframe.image.pixels import Pixels, resized
from steadyframe.training.examples import Example

Crop = tuple[Pixels, Pixels | None]


@dataclass(frozen=True)
class Cropper:
    size: tuple[int, int]
    """Height and width, as the model takes them."""
    short_side_px: tuple[int, int]
    """Images are first shrunk to a size in this range, which also hides their JPEG blocks."""
    scale: Fraction
    degraded: bool
    """The images are targets, so crops are cut at the output's size."""

    def prepared(self, whole: Crop) -> Crop:
        """No larger than any crop needs. Shrinking a pair would change the degradation that it shows."""
        image, target = whole
        factor = self.short_side_px[1] * self._magnification / min(image.shape[:2])
        if factor >= 1 or target is not None:
            return whole
        return resized(image, (round(image.shape[1] * factor), round(image.shape[0] * factor))), None

    def random(self, example: Example, prepared: Crop, random: np.random.Generator) -> Crop:
        image, target = prepared
        if target is None:
            shortest = min(image.shape[:2])
            smallest = min(self.short_side_px[0] * self._magnification, shortest)
            zoom = math.exp(random.uniform(math.log(smallest / shortest), 0))
            height, width = (round(side * self._magnification) for side in self.size)
            window = (round(height / zoom), round(width / zoom))
            image = resized(_window(image, _corner(image, window, random, 1), window), (width, height))
        else:
            image, target = self._cut_pair(example, image, target, random)
        flip = -1 if random.random() < 0.5 else 1
        return image[:, ::flip].copy(), None if target is None else target[:, ::flip].copy()

    @property
    def most_pixels(self) -> int:
        """In a prepared image of a video's shape."""
        return round(2 * (self.short_side_px[1] * self._magnification) ** 2)

    @property
    def _magnification(self) -> float:
        return float(self.scale) if self.degraded else 1.0

    def _cut_pair(self, example: Example, image: Pixels, target: Pixels, random: np.random.Generator) -> Crop:
        top, left = _corner(image, self.size, random, self.scale.denominator)
        at_output = [int(length * self.scale) for length in (top, left, *self.size)]
        target = matching_target(example, image, target, self.scale)
        return _window(image, (top, left), self.size), _window(target, tuple(at_output[:2]), tuple(at_output[2:]))


def matching_target(example: Example, image: Pixels, target: Pixels, scale: Fraction) -> Pixels:
    """Without the spare rows and columns that an input rounded down has left it."""
    height, width = (math.ceil(side * scale) for side in image.shape[:2])
    if not (0 <= target.shape[0] - height < max(scale, 1) and 0 <= target.shape[1] - width < max(scale, 1)):
        raise SteadyframeError(
            f"The target {example.target} is {target.shape[1]}x{target.shape[0]}, but the model's output for "
            f"{example.photo.path.name} is {width}x{height}. Give targets of the output's size."
        )
    return target[:height, :width]


def _corner(image: Pixels, size: tuple[int, ...], random: np.random.Generator, grid: int) -> tuple[int, ...]:
    spare = (max(0, length - side) // grid for length, side in zip(image.shape[:2], size, strict=True))
    return tuple(grid * int(random.integers(steps + 1)) for steps in spare)


def _window(image: Pixels, corner: tuple[int, ...], size: tuple[int, ...]) -> Pixels:
    """An image smaller than the window is mirrored to fill it."""
    (top, left), (height, width) = corner, size
    part = image[top : top + height, left : left + width]
    return np.pad(part, ((0, height - part.shape[0]), (0, width - part.shape[1]), (0, 0)), mode="symmetric")
