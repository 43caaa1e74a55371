"""A model that is shown the same frames again and again."""

import hashlib
from dataclasses import dataclass, field

import numpy as np

from steadyframe.image.pixels import Pixels
from steadyframe.metrics.viewer import Viewer

_MOST_BYTES = 2**29


@dataclass(frozen=True)
class Remembering(Viewer):
    """Keeps its first outputs, as far as memory allows. Its weights must not change."""

    _known: dict[bytes, Pixels] = field(default_factory=dict)

    @classmethod
    def of(cls, viewer: Viewer) -> "Remembering":
        return cls(viewer.model, viewer.kind, viewer.linear)

    def __call__(self, frame: Pixels) -> Pixels:
        key = repr(frame.shape).encode() + hashlib.sha256(np.ascontiguousarray(frame).data).digest()
        if key in self._known:
            return self._known[key]
        output = super().__call__(frame)
        if sum(one.nbytes for one in [output, *self._known.values()]) <= _MOST_BYTES:
            self._known[key] = output
        return output
