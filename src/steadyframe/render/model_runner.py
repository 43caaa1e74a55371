"""Run one or two models over stretches of a clip, here or on a worker."""

import itertools
from collections.abc import Callable, Generator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError, option
from steadyframe.image.pixels import Pixels, as_rgb, resized
from steadyframe.image.tensors import from_batch, to_batch
from steadyframe.kinds.kind import Kind
from steadyframe.media.clip import ClipFrame, Source
from steadyframe.media.times import clock
from steadyframe.models.devices import local_device
from steadyframe.models.load import rebuilder
from steadyframe.models.model import fingerprint_weights
from steadyframe.models.tiling import Tiled
from steadyframe.models.working_copy import working_copy
from steadyframe.render.pipeline import ahead

# Input pixels in a batch. A CPU gains only on small frames; past that, its cache is the limit.
_CPU_BATCH_PIXELS = 2**16
_GPU_BATCH_PIXELS = 2**21
_MOST_IN_BATCH = 8


class ModelRunner:
    """Unpickled on a worker, it builds the models again, on that worker's device."""

    def __init__(
        self, models: Sequence[nn.Module], device: str | None, tile: int | None, *, is_remote: bool = False
    ) -> None:
        self._originals, self._device_name, self._tile = models, device, tile
        self.device = local_device(device, is_remote=is_remote)
        self.models = [working_copy(model, self.device) for model in models]
        self.forwards: list[Callable[[Tensor], Tensor]] = [
            model if tile is None else Tiled(model, tile, self.device) for model in self.models
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (list(map(rebuilder, self._originals)), self._device_name, self._tile)

    def outputs(
        self, clip: Source, kind: Kind, stretch: range
    ) -> Generator[tuple[ClipFrame, list[Pixels]], None, None]:
        """Each frame, with every model's output. A frame that repeats the one before reuses its outputs."""
        for model in self.models:
            model.raw = kind.raw
        budget = _CPU_BATCH_PIXELS if self.device.type == "cpu" else _GPU_BATCH_PIXELS
        size = min(max(budget // (clip.info.width * clip.info.height), 1), _MOST_IN_BATCH)
        last: Pixels | None = None
        with ahead(clip.frames(stretch.start), depth=2 * size) as frames:
            numbered = zip(stretch, frames, strict=False)
            while batch := list(itertools.islice(numbered, size)):
                pictures = [frame.pixels for _, frame in batch]
                are_new = [not _same(*pair) for pair in itertools.pairwise([last, *pictures])]
                made, last = iter(self._run(list(itertools.compress(pictures, are_new)))), pictures[-1]
                for (index, frame), is_new in zip(batch, are_new, strict=True):
                    if is_new:
                        outputs = _finite(next(made), clip, index)
                    yield frame, outputs

    def settings(self) -> dict[str, object]:
        weights, conventions = fingerprint_weights(*self.models), asdict(self.models[0].conventions)
        return {"model": weights, "compare": len(self.models) > 1, "tile": self._tile, **conventions}

    def sample(self) -> list[float]:
        """A few outputs for one fixed picture. Empty if the models do not give the same twice."""
        picture = resized(np.random.default_rng(0).random((6, 6, 3), np.float32), (48, 48))
        one, other = (
            np.concatenate([resized(output[..., :3].copy(), (3, 3)).ravel() for output in self._run([picture])[0]])
            for _ in range(2)
        )
        return one.tolist() if np.allclose(one, other, rtol=1e-3) else []

    @torch.no_grad()
    def _run(self, pictures: list[Pixels]) -> list[list[Pixels]]:
        if not pictures:
            return []
        results = (from_batch(one(to_batch(list(map(as_rgb, pictures))).to(self.device))) for one in self.forwards)
        return [list(outputs) for outputs in zip(*results, strict=True)]


def _rebuilt(builders: list[Callable[[], nn.Module]], device: str | None, tile: int | None) -> ModelRunner:
    return ModelRunner([build() for build in builders], device, tile)


def _same(one: Pixels | None, other: Pixels | None) -> bool:
    if one is None or other is None:
        return False
    return np.array_equal(one[::16], other[::16]) and np.array_equal(one, other)  # a few rows settle most cases


def _finite(outputs: list[Pixels], clip: Source, index: int) -> list[Pixels]:
    if not all(np.isfinite(output).all() for output in outputs):
        raise SteadyframeError(
            f"The model's output holds NaN or infinity for frame {index} ({clip.name_of(index)}, at "
            f"{clock(clip.time_of(index))}). Check {option('range')}, or pass its output through torch.nan_to_num."
        )
    return outputs
