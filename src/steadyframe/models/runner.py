"""Run a model on frames. A runner knows the kind of the model's output, which it finds by probing."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError, option
from steadyframe.image.pixels import Pixels, as_grey, as_rgb, shrunk
from steadyframe.image.tensors import from_batch, to_batch
from steadyframe.kinds.detect import detect_kind
from steadyframe.kinds.evidence import Evidence
from steadyframe.kinds.kind import Kind
from steadyframe.kinds.light import perceived
from steadyframe.kinds.picture import chroma
from steadyframe.models.devices import choose_device
from steadyframe.models.load import rebuilder
from steadyframe.models.model import Model, device_of
from steadyframe.models.tiling import Tiled
from steadyframe.models.working_copy import working_copy

_QUICK_PIXELS = 384 * 384
_KEPT_VALUES = 2**20
_COLOUR_TEST_PIXELS = 192 * 128
_LEAST_INVENTED_COLOUR = 2 / 255
_MOST_CACHED_BYTES = 2**29
# Input pixels in a batch. A CPU gains only on small frames; past that, its cache is the limit.
_CPU_BATCH_PIXELS = 2**16
_GPU_BATCH_PIXELS = 2**21
_MOST_IN_BATCH = 8


@dataclass(frozen=True)
class Runner:
    """Takes frames, and gives outputs as their kind takes them. Unpickled, it builds its model again."""

    model: Model
    kind: Kind
    linear: bool = False
    """Whether the frames are linear light."""
    tiles: Tiled | None = None
    device_name: str | None = None
    """The device that the user asked for, which a worker looks for among its own."""

    @classmethod
    def probe(
        cls,
        model: Model,
        frames: Callable[[], Iterable[Pixels]],
        kind: str | None = None,
        *,
        linear: bool = False,
        tile: int | None = None,
    ) -> "Runner":
        """Find the kind of a working copy's output on these frames, or check the one that is named.

        Small frames are enough for a picture. Raw values depend on the frame's size, so they are read again in full.
        """
        tiles = None if tile is None else Tiled(model, tile, device_of(model))
        small = [shrunk(frame, _QUICK_PIXELS) for frame in frames()]
        seen = _evidence(model, None, small, linear)
        if not kind and seen.channels == 1 and not seen.values.any():  # it may find nothing in frames this small
            seen = _evidence(model, tiles, frames(), linear)
        found = detect_kind(seen, kind)
        if found.raw and any(frame.shape[0] * frame.shape[1] > 0.9 * _QUICK_PIXELS for frame in small):
            found = found.fitted(_evidence(model, tiles, frames(), linear))
        return cls(model, found, linear, tiles)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (
            rebuilder(self.model),
            self.kind,
            self.linear,
            self.tiles and self.tiles.tile,
            self.device_name,
        )

    def unchecked_outputs(self, frames: Sequence[Pixels]) -> list[Pixels]:
        """In one batch. For a caller that checks each output itself, and can name its frame."""
        return _run(self.model, self.tiles, frames, raw=self.kind.raw)

    def output(self, frame: Pixels) -> Pixels:
        return _finite(self.unchecked_outputs([frame])[0])

    def judged(self, frame: Pixels) -> Pixels:
        """The output, on the scale on which differences count."""
        return self.kind.judged(self.output(frame))

    def source(self, frame: Pixels) -> Pixels:
        """The frame with the channels that the model sees, on the scale on which differences count."""
        seen = as_grey(frame) if self.model.geometry.in_channels == 1 else as_rgb(frame)
        return perceived(seen) if self.linear else seen

    def batch_size(self, width: int, height: int) -> int:
        budget = _CPU_BATCH_PIXELS if device_of(self.model).type == "cpu" else _GPU_BATCH_PIXELS
        return min(max(budget // (width * height), 1), _MOST_IN_BATCH)

    def colorizes(self, frames: Iterable[Pixels]) -> bool:
        """Whether its pictures get about the same colours from a grey source."""
        geometry = self.model.geometry
        if not self.kind.has_look or geometry.out_channels == 1 or geometry.in_channels == 1:
            return self.kind.has_look and geometry.out_channels > 1
        energies = []
        for frame in (shrunk(frame, _COLOUR_TEST_PIXELS) for frame in frames):
            colour, from_grey = (chroma(self.judged(one)) for one in (frame, as_grey(frame)))
            energies.append([np.square(colour).mean(), np.square(colour - from_grey).mean()])
        whole, owed_to_source = np.sqrt(np.mean(energies, axis=0))
        return bool(whole > _LEAST_INVENTED_COLOUR and owed_to_source < whole / 3)


@dataclass(frozen=True)
class CachingRunner(Runner):
    """For a model that is shown the same frames again and again. Its weights must not change."""

    _known: dict[bytes, Pixels] = field(default_factory=dict)

    @classmethod
    def of(cls, runner: Runner) -> "CachingRunner":
        return cls(**vars(runner))

    def judged(self, frame: Pixels) -> Pixels:
        key = repr(frame.shape).encode() + hashlib.sha256(np.ascontiguousarray(frame).data).digest()
        if key in self._known:
            return self._known[key]
        output = super().judged(frame)
        if sum(one.nbytes for one in [output, *self._known.values()]) <= _MOST_CACHED_BYTES:
            self._known[key] = output
        return output


def check_comparable(old: Model, new: Model, *, same_channels: bool = True) -> None:
    before, after = old.geometry, new.geometry
    if before.scale != after.scale or (same_channels and before.out_channels != after.out_channels):
        one, other = (f"{each.out_channels} channels at scale {each.scale}" for each in (before, after))
        raise SteadyframeError(f"The old model gives {one}, but the new one gives {other}. Compare two of one kind.")


@torch.no_grad()
def _run(model: Model, tiles: Tiled | None, frames: Sequence[Pixels], *, raw: bool) -> list[Pixels]:
    if not frames:
        return []
    batch: Tensor = to_batch([as_rgb(frame) for frame in frames]).to(device_of(model))
    return from_batch((tiles or model)(batch, raw=raw))


def _finite(output: Pixels) -> Pixels:
    if not np.isfinite(output).all():
        raise SteadyframeError(f"The model's output holds NaN or infinity. Check its weights and {option('range')}.")
    return output


def _evidence(model: Model, tiles: Tiled | None, frames: Iterable[Pixels], linear: bool) -> Evidence:
    """A frame on which the model fails is passed over, so that the work can name it when it gets there."""
    sources, outputs, failure = [], [], None
    for frame in frames:
        try:
            output = _finite(_run(model, tiles, [frame], raw=True)[0])
        except SteadyframeError as error:
            failure = error
            continue
        step = int(np.ceil(np.sqrt(output.size / _KEPT_VALUES)))
        sources.append(shrunk(frame, _QUICK_PIXELS))
        outputs.append(output[::step, ::step].copy())
    if not outputs:
        raise failure or SteadyframeError("None of the images could be read. Check the files named in the warnings.")
    conventions = model.conventions
    return Evidence(
        outputs, sources, conventions.output_range or conventions.range, linear and not conventions.output_range
    )


def _rebuilt(build: Callable[[], nn.Module], kind: Kind, linear: bool, tile: int | None, device: str | None) -> Runner:
    model = working_copy(build(), choose_device(device))
    runner = Runner(model, kind, linear, device_name=device)
    return runner if tile is None else replace(runner, tiles=Tiled(model, tile, device_of(model)))
