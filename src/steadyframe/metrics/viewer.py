"""A model together with the kind of its output."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import nn

from steadyframe.image.pixels import Pixels, as_grey, as_rgb, shrunk
from steadyframe.kinds.kind import Kind
from steadyframe.kinds.light import perceived
from steadyframe.kinds.picture import chroma
from steadyframe.media.inputs import Material
from steadyframe.models.model import Model, device_of
from steadyframe.models.probing import PROBED_FRAMES, check_comparable, outputs_of, probe_kind
from steadyframe.models.working_copy import working_copy

STILL_PIXELS = 384 * 256
"""Stills are judged whole, since a model that recognizes things finds nothing in a crop, but at about this size."""

_LEAST_INVENTED_COLOUR = 2 / 255


@dataclass(frozen=True)
class Viewer:
    model: Model
    kind: Kind
    linear: bool
    """Whether its inputs are linear light."""

    def __call__(self, frame: Pixels) -> Pixels:
        return self.kind.judged(self.output(frame))

    def output(self, frame: Pixels) -> Pixels:
        return outputs_of(self.model, [frame], device_of(self.model))[0]

    def source(self, frame: Pixels) -> Pixels:
        """As the model sees it."""
        seen = as_grey(frame) if self.model.geometry.in_channels == 1 else as_rgb(frame)
        return perceived(seen) if self.linear else seen

    def colorizes(self, frames: Iterable[Pixels]) -> bool:
        """Whether its pictures get about the same colours from a grey source."""
        geometry = self.model.geometry
        if not self.kind.has_look or geometry.out_channels == 1 or geometry.in_channels == 1:
            return self.kind.has_look and geometry.out_channels > 1
        energies = []
        for frame in (shrunk(frame, STILL_PIXELS // 4) for frame in frames):
            colour, from_grey = (chroma(self(one)) for one in (frame, as_grey(frame)))
            energies.append([np.square(colour).mean(), np.square(colour - from_grey).mean()])
        whole, owed_to_source = np.sqrt(np.mean(energies, axis=0))
        return bool(whole > _LEAST_INVENTED_COLOUR and owed_to_source < whole / 3)


def viewers_of(models: Sequence[nn.Module], material: Material, kind: str | None, device: torch.device) -> list[Viewer]:
    """Working copies, all judged as the first one is: a later one may have been ruined past recognition."""
    first, *others = (working_copy(model, device) for model in models)

    def frames() -> Iterable[Pixels]:
        sample = material.sample(PROBED_FRAMES)
        return sample if material.clips else map(partial(shrunk, most_pixels=STILL_PIXELS), sample)

    found = probe_kind(first, frames, kind, linear=material.linear)
    for other in others:
        check_comparable(first, other)
        other.raw = found.raw
    return [Viewer(model, found, material.linear) for model in (first, *others)]
