"""Run a model on real frames, to find what its output means."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from steadyframe.errors import SteadyframeError, option
from steadyframe.image.pixels import Pixels, as_rgb, shrunk
from steadyframe.image.tensors import from_batch, to_batch
from steadyframe.kinds.detect import find_kind
from steadyframe.kinds.evidence import Evidence
from steadyframe.kinds.kind import Kind
from steadyframe.models.model import Model, device_of

PROBED_FRAMES = 8

_QUICK_PIXELS = 384 * 384
_KEPT_VALUES = 2**20


def probe_kind(
    model: Model,
    frames: Callable[[], Iterable[Pixels]],
    name: str | None,
    *,
    linear: bool,
    forward: Callable[[Tensor], Tensor] | None = None,
) -> Kind:
    """The kind of the model's output on these frames. From then on the model gives its outputs as that kind takes them.

    Small frames are enough for a picture. Raw values depend on the frame's size, so they are read again at full size,
    through `forward` if that is given.
    """
    small = [shrunk(frame, _QUICK_PIXELS) for frame in frames()]
    model.raw = True
    seen = _evidence(model, small, model, linear)
    if not name and seen.channels == 1 and not seen.values.any():  # it may find nothing in frames this small
        seen = _evidence(model, frames(), forward or model, linear)
    kind = find_kind(seen, name)
    if kind.raw and any(frame.shape[0] * frame.shape[1] > 0.9 * _QUICK_PIXELS for frame in small):
        kind = kind.fitted(_evidence(model, frames(), forward or model, linear))
    model.raw = kind.raw
    return kind


def check_comparable(old: Model, new: Model, *, same_channels: bool = True) -> None:
    before, after = old.geometry, new.geometry
    if before.scale != after.scale or (same_channels and before.out_channels != after.out_channels):
        one, other = (f"{each.out_channels} channels at scale {each.scale}" for each in (before, after))
        raise SteadyframeError(f"The old model gives {one}, but the new one gives {other}. Compare two of one kind.")


@torch.no_grad()
def outputs_of(forward: Callable[[Tensor], Tensor], frames: Sequence[Pixels], device: torch.device) -> list[Pixels]:
    output = forward(to_batch([as_rgb(frame) for frame in frames]).to(device))
    if not output.isfinite().all():
        raise SteadyframeError(f"The model's output holds NaN or infinity. Check its weights and {option('range')}.")
    return from_batch(output)


def _evidence(model: Model, frames: Iterable[Pixels], forward: Callable[[Tensor], Tensor], linear: bool) -> Evidence:
    """A frame on which the model fails is passed over, so that the work can name it when it gets there."""
    sources, outputs, failure = [], [], None
    for frame in frames:
        try:
            (output,) = outputs_of(forward, [frame], device_of(model))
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
