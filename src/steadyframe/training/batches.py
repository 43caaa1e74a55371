"""Cut crops and stream them as batches. A step's batch depends on the seed and the step alone, so a run can resume."""

import functools
import itertools
import math
import os
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from torch import Tensor

from steadyframe.errors import SteadyframeError
from steadyframe.image.pixels import Pixels, resized
from steadyframe.image.tensors import to_batch
from steadyframe.kinds.kind import Kind
from steadyframe.training.data import Example, Sample, Split

# A round decodes this many images, cuts as many batches from them, and shows each batch twice under different
# perturbations. That spreads the cost of decoding and of the original's output.
_ROUND, _SHOWINGS = 16, 2
_MOST_READERS = 8
_CACHED_PIXELS = 2**26  # of shrunk images, since finding a frame in a video can take longer than a step

_Crops = list[tuple[Example, Sample]]


class Batch(NamedTuple):
    images: Tensor
    targets: Tensor | None
    original: Tensor
    """The original model's output for the images."""


@dataclass(frozen=True)
class Cropper:
    size: tuple[int, int]
    """Height and width, as the model takes them."""
    short_side_px: tuple[int, int]
    """Images are first shrunk to a size in this range, which also hides their JPEG blocks."""
    scale: Fraction
    degraded: bool
    """The images are targets, so crops are cut at the output's size."""

    def prepared(self, whole: Sample) -> Sample:
        """No larger than any crop needs. Shrinking a pair would change the degradation that it shows."""
        image, target = whole
        factor = self.short_side_px[1] * self._magnification / min(image.shape[:2])
        if factor >= 1 or target is not None:
            return whole
        return Sample(resized(image, (round(image.shape[1] * factor), round(image.shape[0] * factor))))

    def random(self, example: Example, prepared: Sample, random: np.random.Generator) -> Sample:
        image, target = prepared
        if target is None:
            shortest = min(image.shape[:2])
            smallest = min(self.short_side_px[0] * self._magnification, shortest)
            zoom = math.exp(random.uniform(math.log(smallest / shortest), 0))
            height, width = (round(side * self._magnification) for side in self.size)
            window = (round(height / zoom), round(width / zoom))
            image = resized(_window(image, _corner(image, window, random, 1), window), (width, height))
        else:
            corner = _corner(image, self.size, random, self.scale.denominator)
            image, target = cut_pair(example, image, target, self.scale, corner, self.size)
        flip = -1 if random.random() < 0.5 else 1
        return Sample(image[:, ::flip].copy(), None if target is None else target[:, ::flip].copy())

    @property
    def most_pixels(self) -> int:
        """In a prepared image of a video's shape."""
        return round(2 * (self.short_side_px[1] * self._magnification) ** 2)

    @property
    def _magnification(self) -> float:
        return float(self.scale) if self.degraded else 1.0


@dataclass(frozen=True, kw_only=True)
class BatchStream:
    split: Split
    kind: Kind
    cropper: Cropper
    size: int
    seed: tuple[int, int]
    prepare: Callable[[Tensor, Tensor | None], Batch]
    """Moves images and targets to the device, and adds the original's output."""
    skip: Callable[[str], None]
    """Gets the reason for each image that is passed over."""

    def __call__(self, first_step: int) -> Generator[Batch, None, None]:
        readers = ThreadPoolExecutor(min(_MOST_READERS, max(1, (os.cpu_count() or 1) // 2)))
        training, bounds = self.split.training, np.cumsum(self.split.weights)

        @functools.lru_cache(maxsize=0 if training[0].target else _CACHED_PIXELS // self.cropper.most_pixels)
        def read(example: Example) -> Sample:
            return self.cropper.prepared(example.read(self.kind))

        def cut(*key: int) -> _Crops:
            random = np.random.default_rng([*self.seed, *key])
            start = int(np.searchsorted(bounds, random.uniform(0, bounds[-1])))
            for index in range(start, start + len(training)):
                example = training[index % len(training)]
                try:
                    whole = read(example)
                except SteadyframeError as error:
                    self.skip(str(error))
                    continue
                return [(example, self.cropper.random(example, whole, random)) for _ in range(self.size)]
            raise SteadyframeError("None of the training images could be read. Check the files named in the warnings.")

        def start_round(number: int) -> list[Future[_Crops]]:
            return [readers.submit(cut, number, slot) for slot in range(_ROUND)]

        first_round, shown = divmod(first_step, _ROUND * _SHOWINGS)
        try:
            coming = start_round(first_round)
            for number in itertools.count(first_round + 1):
                crops = [future.result() for future in coming]
                coming = start_round(number)
                yield from self._round(crops, shown)
                shown = 0
        finally:
            readers.shutdown(cancel_futures=True)

    def _round(self, crops: list[_Crops], shown: int) -> Iterator[Batch]:
        """Each batch takes a crop from several images. One that has no usable crop gives way to the next."""

        @functools.cache
        def batch_at(slot: int) -> Batch | None:
            return self._stacked([crops[(slot + k) % _ROUND][k] for k in range(self.size)])

        for step in range(shown, _ROUND * _SHOWINGS):
            if (batch := next(filter(None, (batch_at((step + k) % _ROUND) for k in range(_ROUND))), None)) is None:
                raise SteadyframeError("The model gives NaN or infinity for too many of the images. See the warnings.")
            yield batch

    def _stacked(self, crops: _Crops) -> Batch | None:
        """A crop on which the original is not finite would ruin the step, so the batch's others take its place."""
        targets = [crop.target for _, crop in crops if crop.target is not None]
        images = to_batch([crop.image for _, crop in crops]).contiguous()
        batch = self.prepare(images, to_batch(targets) if targets else None)
        usable = []
        for index, is_finite in enumerate(batch.original.isfinite().flatten(1).all(1).tolist()):
            if is_finite:
                usable.append(index)
            else:
                self.skip(not_finite(crops[index][0]))
        if len(usable) in (0, self.size):
            return batch if usable else None
        order = (usable * self.size)[: self.size]
        return Batch(
            batch.images[order], None if batch.targets is None else batch.targets[order], batch.original[order]
        )


def not_finite(example: Example) -> str:
    return f"The model gives NaN or infinity for {example.name}, or for part of it."


def cut_pair(
    example: Example, image: Pixels, target: Pixels, scale: Fraction, corner: tuple[int, ...], size: tuple[int, ...]
) -> tuple[Pixels, Pixels]:
    """A window of an image, and the same of its target, which may have spare rows if the image was rounded down."""
    height, width = (math.ceil(side * scale) for side in image.shape[:2])
    if not (0 <= target.shape[0] - height < max(scale, 1) and 0 <= target.shape[1] - width < max(scale, 1)):
        raise SteadyframeError(
            f"The target {example.target} is {target.shape[1]}x{target.shape[0]}, but the model's output for "
            f"{example.photo.path.name} is {width}x{height}. Give targets of the output's size."
        )
    at_output = tuple(int(at * scale) for at in corner), tuple(math.ceil(side * scale) for side in size)
    return _window(image, corner, size), _window(target[:height, :width], *at_output)


def _corner(image: Pixels, size: tuple[int, ...], random: np.random.Generator, grid: int) -> tuple[int, ...]:
    spare = (max(0, length - side) // grid for length, side in zip(image.shape[:2], size, strict=True))
    return tuple(grid * int(random.integers(steps + 1)) for steps in spare)


def _window(image: Pixels, corner: tuple[int, ...], size: tuple[int, ...]) -> Pixels:
    """An image smaller than the window is mirrored to fill it."""
    (top, left), (height, width) = corner, size
    part = image[top : top + height, left : left + width]
    return np.pad(part, ((0, height - part.shape[0]), (0, width - part.shape[1]), (0, 0)), mode="symmetric")
