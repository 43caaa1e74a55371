"""A second or two of some outputs, and where they flicker, small enough for a page."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steadyframe.image.correspondence import Follower
from steadyframe.image.pixels import Pixels, as_rgb, shrunk, to_integers
from steadyframe.kinds.kind import Change, Kind, Layers, Swatch
from steadyframe.kinds.picture import chroma

_MOST_PIXELS = 640 * 400
_CHEQUER_PX = 8


@dataclass(frozen=True)
class Panel:
    label: str
    frames: list[NDArray[np.uint8]]
    flicker: Pixels
    """(H, W): the RMS change along the source's motion. For a colorizer, of colour alone."""


@dataclass(frozen=True)
class Preview:
    source: str
    fps: float
    panels: list[Panel]
    legend: list[Swatch]
    flicker_ceiling: float
    """The top of the scale that the maps of flicker share."""
    ceiling_in_words: str


def make_preview(
    kind: Kind,
    labels: Sequence[str],
    frames: Iterable[tuple[Pixels, Sequence[Pixels]]],
    *,
    source: str,
    fps: float,
    linear: bool = False,
    colorizes: bool = False,
) -> Preview:
    """`frames` gives each source frame with an output for each label."""
    pictures: list[list[NDArray[np.uint8]]] = [[] for _ in labels]
    errors: list[Pixels | float] = [0.0 for _ in labels]
    follow, previous, samples, pairs = Follower(linear=linear), None, [], 0
    for frame, outputs in frames:
        judged, motion = [kind.judged(output) for output in outputs], follow(frame)
        samples += [one[::5, ::5].copy() for one in judged]
        for shown, output in zip(pictures, outputs, strict=True):
            shown.append(to_integers(shrunk(flattened(kind.shown(output)), _MOST_PIXELS), 8).astype(np.uint8))
        if previous and motion:
            pairs += 1
            for index, (earlier, later) in enumerate(zip(previous, judged, strict=True)):
                change = kind.change(earlier, later, motion.flow) * motion.mask(later)
                energy = np.square(chroma(change) if colorizes else change).mean(2, keepdims=True)
                errors[index] += shrunk(energy, _MOST_PIXELS)[..., 0]
        previous = judged

    panels = [
        Panel(label, shown, np.sqrt(np.zeros(shown[0].shape[:2], np.float32) + error / max(pairs, 1)))
        for label, shown, error in zip(labels, pictures, errors, strict=True)
    ]
    ceiling = max(1 / 255, *(float(np.percentile(panel.flicker, 99.5)) for panel in panels))
    at_ceiling = Change(ceiling**2, float(np.mean([kind.variance(one) for one in samples])), np.zeros(0))
    return Preview(source, fps, panels, kind.legend(samples), ceiling, kind.flicker_in_words(kind.flicker(at_ceiling)))


def flattened(layers: Layers) -> Pixels:
    """RGB, on a chequered ground where it is see-through."""
    pixels = as_rgb(layers.pixels)
    if layers.alpha is None:
        return pixels
    square_px = max(_CHEQUER_PX, len(pixels) // 50)
    ground = np.float32(0.6) + np.float32(0.2) * ((np.indices(pixels.shape[:2]) // square_px).sum(0)[..., None] % 2)
    return (pixels + (1 - layers.alpha[..., None]) * (ground - pixels)).astype(np.float32)
