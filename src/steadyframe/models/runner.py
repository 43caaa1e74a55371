"""Run a model on frames. A runner knows the kind of the model's output, which it finds by probing."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError, option
from steadyframe.image.pixels import Pixels, as_grey, as_rgb, is_grey, linear_to_srgb, resized, shrunk
from steadyframe.image.tensors import from_batch, to_batch
from steadyframe.kinds.classes import Classes
from steadyframe.kinds.detect import detect_kind
from steadyframe.kinds.evidence import Evidence
from steadyframe.kinds.kind import Kind
from steadyframe.kinds.light import perceived
from steadyframe.kinds.picture import Picture, chroma
from steadyframe.models.devices import choose_device
from steadyframe.models.load import rebuilder
from steadyframe.models.model import Model, device_of
from steadyframe.models.tiling import Tiling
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
    tile: int | None = None
    """The side that the user asked for."""
    tiling: Tiling | None = None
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
        tiling = None if tile is None else Tiling.asked_for(tile, model, model.geometry, device_of(model))
        runner, kind = cls(model, Picture(), linear, tile, tiling), kind or model.info.kind
        if model.real_frames_only:
            real = list(frames())
            runner.fit(real)
            return replace(runner, kind=detect_kind(runner._evidence(real), kind))
        small = [shrunk(frame, _QUICK_PIXELS) for frame in frames()]
        if model.info.geometry and model.geometry.fixed_output:  # it resizes frames itself, so one pass will do
            seen, small = runner._evidence(small if model.info.labels else frames()), []
        else:
            seen = replace(runner, tiling=None)._evidence(small)
        if not kind and seen.channels == 1 and not seen.values.any():  # it may find nothing in frames this small
            seen = runner._evidence(frames())
        found = detect_kind(seen, kind)
        if found.raw and any(frame.shape[0] * frame.shape[1] > 0.9 * _QUICK_PIXELS for frame in small):
            found = found.fitted(runner._evidence(frames()))
        return replace(runner, kind=replace(found, names=model.info.labels) if isinstance(found, Classes) else found)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (rebuilder(self.model), self.kind, self.linear, self.tile, self.tiling, self.device_name)

    def fit(self, frames: Iterable[Pixels]) -> None:
        """See `Model.fit`."""
        self.model.fit(self._batch([frame]) for frame in frames)

    def identity(self) -> dict[str, object]:
        """The options that decide its outputs."""
        return {"tile": self.tile, **asdict(self.model.conventions)}

    def sample(self) -> list[float]:
        """A few outputs for one made picture, which show a change that no fingerprint sees, as in a library.

        Empty if the model does not give the same twice, or must not be shown it.
        """
        if self.model.real_frames_only:
            return []
        picture = resized(np.random.default_rng(0).random((6, 6, 3), np.float32), (48, 48))
        one, other = (resized(self.unchecked_outputs([picture])[0][..., :3].copy(), (3, 3)).ravel() for _ in range(2))
        return one.tolist() if np.allclose(one, other, rtol=1e-3) else []

    def unchecked_outputs(self, frames: Sequence[Pixels]) -> list[Pixels]:
        """In one batch. For a caller that checks each output itself, and can name its frame."""
        return self._run(frames, raw=self.kind.raw)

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
        if self.model.real_frames_only:  # or a failure would lose the outputs before it
            return 1
        budget = _CPU_BATCH_PIXELS if device_of(self.model).type == "cpu" else _GPU_BATCH_PIXELS
        return min(max(budget // (width * height), 1), _MOST_IN_BATCH)

    def colorizes(self, frames: Iterable[Pixels]) -> bool:
        """Whether its pictures get about the same colours from a grey source."""
        geometry = self.model.geometry
        if not self.kind.has_look or geometry.out_channels == 1 or geometry.in_channels == 1:
            return self.kind.has_look and geometry.out_channels > 1
        if self.model.real_frames_only:
            return all(is_grey(as_rgb(frame)) for frame in frames)
        energies = []
        for frame in (shrunk(frame, _COLOUR_TEST_PIXELS) for frame in frames):
            colour, from_grey = (chroma(self.judged(one)) for one in (frame, as_grey(frame)))
            energies.append([np.square(colour).mean(), np.square(colour - from_grey).mean()])
        whole, owed_to_source = np.sqrt(np.mean(energies, axis=0))
        return bool(whole > _LEAST_INVENTED_COLOUR and owed_to_source < whole / 3)

    def _batch(self, frames: Sequence[Pixels]) -> Tensor:
        encoded = map(linear_to_srgb, frames) if self.linear and self.model.info.takes_srgb else frames
        return to_batch([as_rgb(frame) for frame in encoded]).to(device_of(self.model))

    @torch.no_grad()
    def _run(self, frames: Sequence[Pixels], *, raw: bool) -> list[Pixels]:
        return from_batch(self.model(self._batch(frames), raw=raw, tiling=self.tiling)) if frames else []

    def _evidence(self, frames: Iterable[Pixels]) -> Evidence:
        """A frame on which the model fails is passed over, so that the work can name it when it gets there."""
        sources, outputs, failure = [], [], None
        for frame in frames:
            try:
                output = _finite(self._run([frame], raw=True)[0])
            except SteadyframeError as error:
                failure = error
                continue
            step = int(np.ceil(np.sqrt(output.size / _KEPT_VALUES)))
            sources.append(shrunk(frame, _QUICK_PIXELS))
            outputs.append(output[::step, ::step].copy())
        if not outputs:
            raise failure or SteadyframeError(
                "None of the images could be read. Check the files named in the warnings."
            )
        stated = self.model.conventions.output_range
        return Evidence(outputs, sources, stated or self.model.conventions.range, self.linear and not stated)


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


def _finite(output: Pixels) -> Pixels:
    if not np.isfinite(output).all():
        raise SteadyframeError(f"The model's output holds NaN or infinity. Check its weights and {option('range')}.")
    return output


def _rebuilt(
    build: Callable[[], nn.Module],
    kind: Kind,
    linear: bool,
    tile: int | None,
    tiling: Tiling | None,
    device: str | None,
) -> Runner:
    return Runner(working_copy(build(), choose_device(device)), kind, linear, tile, tiling, device)
