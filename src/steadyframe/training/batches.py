"""Stream batches from disk. The batch for a step depends on the seed and the step alone, so a run can resume."""

import itertools
import os
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from steadyframe.errors import SteadyframeError, warn
from steadyframe.image.tensors import to_batch
from steadyframe.training.cropping import Crop, Cropper
from steadyframe.training.examples import Example

# A round decodes this many images, cuts as many batches from them, and shows each batch twice under different
# perturbations. That spreads the cost of decoding and of the original's output.
_ROUND = 16
_SHOWINGS = 2
_MOST_READERS = 8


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
    examples: list[Example], cropper: Cropper, size: int, seed: tuple[int, int], first_step: int
) -> Generator[Batch, None, None]:
    readers = ThreadPoolExecutor(min(_MOST_READERS, max(1, (os.cpu_count() or 1) // 2)))
    skipped: set[str] = set()

    def cut(*key: int) -> list[Crop]:
        random = np.random.default_rng([*seed, *key])
        start = int(random.integers(len(examples)))
        for index in range(start, start + len(examples)):
            example = examples[index % len(examples)]
            try:
                whole = example.read()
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
