"""Stream batches from disk. The batch for a step depends on the seed and the step alone, so a run can resume."""

import functools
import itertools
import os
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from steadyframe.errors import SteadyframeError, warn
from steadyframe.image.tensors import to_batch
from steadyframe.kinds.kind import Kind
from steadyframe.training.cropping import Crop, Cropper
from steadyframe.training.examples import Example, Examples

# A round decodes this many images, cuts as many batches from them, and shows each batch twice under different
# perturbations. That spreads the cost of decoding and of the original's output.
_ROUND = 16
_SHOWINGS = 2
_MOST_READERS = 8
_CACHED_PIXELS = 2**26
"""Of images that have been shrunk, since finding a frame in a video can take longer than a step."""


@dataclass
class Batch:
    images: Tensor
    targets: Tensor | None
    original: Tensor | None = None
    """The original model's output, kept for the batch's next showing."""


def stack(crops: list[Crop]) -> Batch:
    targets = [target for _, target in crops if target is not None]
    return Batch(to_batch([image for image, _ in crops]).contiguous(), to_batch(targets) if targets else None)


def stream_batches(
    examples: Examples, kind: Kind, cropper: Cropper, size: int, seed: tuple[int, int], first_step: int
) -> Generator[Batch, None, None]:
    readers = ThreadPoolExecutor(min(_MOST_READERS, max(1, (os.cpu_count() or 1) // 2)))
    training, bounds = examples.training, np.cumsum(examples.weights)
    skipped: set[str] = set()

    @functools.lru_cache(maxsize=0 if training[0].target else _CACHED_PIXELS // cropper.most_pixels)
    def read(example: Example) -> Crop:
        return cropper.prepared(example.read(kind))

    def cut(*key: int) -> list[Crop]:
        random = np.random.default_rng([*seed, *key])
        start = int(np.searchsorted(bounds, random.uniform(0, bounds[-1])))
        for index in range(start, start + len(training)):
            example = training[index % len(training)]
            try:
                whole = read(example)
            except SteadyframeError as error:
                if str(error) not in skipped:
                    skipped.add(str(error))
                    warn(f"Skipped: {error}")
                continue
            return [cropper.random(example, whole, random) for _ in range(size)]
        raise SteadyframeError("None of the training images could be read. Check the files named in the warnings.")

    def start_round(number: int) -> list[Future[list[Crop]]]:
        return [readers.submit(cut, number, slot) for slot in range(_ROUND)]

    first_round, skip = divmod(first_step, _ROUND * _SHOWINGS)
    try:
        coming = start_round(first_round)
        for number in itertools.count(first_round + 1):
            crops = [future.result() for future in coming]
            coming = start_round(number)
            batches = [stack([crops[(slot + k) % _ROUND][k] for k in range(size)]) for slot in range(_ROUND)]
            yield from (batches * _SHOWINGS)[skip:]
            skip = 0
    finally:
        readers.shutdown(cancel_futures=True)
