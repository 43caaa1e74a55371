"""Depth as other tools write it for people to look at: painted with a colour map, and beside its source."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from steadyframe.image.pixels import Pixels, as_grey, as_rgb, blurred, is_grey, shrunk, to_integers
from steadyframe.kinds.comparison import correlation, moments

COLOUR_MAPS = ("Inferno", "Magma", "Plasma", "Viridis", "Turbo", "Jet", "Spectral")
"""One that is run backwards has the same colours."""

_SPECTRAL = "5e4fa2 3288bd 66c2a5 abdda4 e6f598 ffffbf fee08b fdae61 f46d43 d53e4f 9e0142"
"""ColorBrewer's, from far to near as Depth Anything has it. OpenCV has the other maps."""
_SAMPLED_PIXELS = 1500
_ON_THE_MAP = 14 / 255
_LEAST_ON_THE_MAP = 0.9
_PARTS = 16
_LEAST_PARTS_IN_USE = 7
_EDGE_PIXELS = 96 * 54
_LEAST_SHARED_EDGES = 0.1
_SEAM_IN_STEPS = 2


@dataclass(frozen=True)
class ColourMap:
    """Its values run from 0 to 1."""

    name: str

    @classmethod
    def of(cls, frames: Sequence[Pixels]) -> "ColourMap | None":
        """The one that painted these frames, if any did. Fire lies near Inferno too, but uses only a part of it."""
        step = max(1, round((frames[0].size / 3 / _SAMPLED_PIXELS) ** 0.5))
        sample = np.concatenate([frame[::step, ::step].reshape(-1, 3) for frame in frames])
        nearest = {name: _nearest(sample, _colours(name)) for name in COLOUR_MAPS}
        name = min(nearest, key=lambda name: nearest[name][1].mean())
        places, distances = nearest[name]
        shares = np.bincount(places[distances < _ON_THE_MAP] * _PARTS // 256, minlength=_PARTS) / len(sample)
        is_painted = shares.sum() > _LEAST_ON_THE_MAP and np.count_nonzero(shares > 0.003) >= _LEAST_PARTS_IN_USE
        return cls(name) if is_painted else None

    def values(self, pixels: Pixels) -> Pixels:
        table, codes = _places(self.name), to_integers(pixels, 8).astype(np.int32)
        keys = codes[..., 0] << 16 | codes[..., 1] << 8 | codes[..., 2]
        for new in np.array_split(unknown := np.unique(keys[table[keys] < 0]), len(unknown) // 50_000 + 1):
            colours = np.divide(np.stack([new >> 16, new >> 8 & 255, new & 255], 1), 255, dtype=np.float32)
            table[new] = _nearest(colours, _colours(self.name))[0]
        return np.divide(table[keys][..., None], 255, dtype=np.float32)

    def painted(self, values: Pixels) -> Pixels:
        places = (255 * values[..., 0]).clip(0, 255)
        return np.asarray(cv2.remap(_colours(self.name)[None], places, np.zeros_like(places), cv2.INTER_LINEAR))

    def fits(self, pixels: Pixels) -> bool:
        sample = pixels[::16, ::16]
        distances = np.linalg.norm(self.painted(self.values(sample)) - sample, axis=2)
        return bool(np.mean(distances < 2 * _ON_THE_MAP) > 0.7 or sample.max() < _ON_THE_MAP)


class Panels(NamedTuple):
    """A frame that holds a source and its map, side by side or one above the other."""

    axis: int
    share: float
    """Of the frame, for each. A plain band may lie between them."""
    source_is_first: bool
    band: tuple[float, ...]
    """Its colour."""

    @classmethod
    def of(cls, frames: Sequence[Pixels]) -> "Panels | None":
        """A grey sky over a landscape has two halves too, but they do not show the same outlines."""
        for axis in (1, 0):
            lines = np.concatenate([np.moveaxis(frame, axis, 0)[:, ::4] for frame in frames], axis=1)
            band, side = np.median(lines[len(lines) // 2], axis=0), len(lines) // 2
            while side > len(lines) // 3 and np.abs(lines[[side - 1, -side]] - band).mean((1, 2)).max() < 0.1:
                side -= 1
            steps = np.abs(np.diff(lines[side - 8 : side + 1], axis=0)).mean((1, 2))
            if len(lines) < 32 or steps[-1] < _SEAM_IN_STEPS * np.median(steps):
                continue
            for source_is_first in (True, False):
                panels = cls(axis, side / len(lines), source_is_first, tuple(band.tolist()))
                sources, maps = zip(*map(panels.split, frames), strict=True)
                is_a_map = ColourMap.of(maps) or (all(map(is_grey, maps)) and not all(map(is_grey, sources)))
                if is_a_map and not ColourMap.of(sources) and _shared_edges(sources, maps) > _LEAST_SHARED_EDGES:
                    return panels
        return None

    def split(self, pixels: Pixels) -> tuple[Pixels, Pixels]:
        """The source, and its map."""
        side = round(self.share * pixels.shape[self.axis])
        first, _, last = map(np.ascontiguousarray, np.split(pixels, [side, pixels.shape[self.axis] - side], self.axis))
        return (first, last) if self.source_is_first else (last, first)

    def joined(self, source: Pixels, picture: Pixels) -> Pixels:
        shape = list(source.shape)
        shape[self.axis] = round(shape[self.axis] / self.share) - 2 * shape[self.axis]
        parts = [source, np.full(shape, self.band, np.float32), as_rgb(picture)]
        return np.concatenate(parts if self.source_is_first else parts[::-1], self.axis)


@functools.cache
def _colours(name: str) -> Pixels:
    if name == "Spectral":
        stops = np.frombuffer(bytes.fromhex(_SPECTRAL), np.uint8).reshape(-1, 3)
        colours = np.stack([np.interp(np.linspace(0, 10, 256), range(11), one) for one in stops.T], 1)
    else:
        ramp = np.arange(256, dtype=np.uint8)[None]
        colours = np.asarray(cv2.applyColorMap(ramp, getattr(cv2, f"COLORMAP_{name.upper()}")), float)[0, :, ::-1]
    return np.divide(colours, 255, dtype=np.float32)


@functools.lru_cache(maxsize=1)
def _places(name: str) -> NDArray[np.int16]:
    """For every 8-bit colour, its place on the map. It is filled as colours are met, and is negative until then."""
    return np.full(2**24, -1, np.int16)


def _nearest(pixels: Pixels, colours: Pixels) -> tuple[NDArray[np.intp], Pixels]:
    """For each row of `pixels`, the index of the nearest colour, and how far that is."""
    places = (np.square(colours).sum(1) - 2 * pixels.astype(np.float64) @ colours.T).argmin(1)
    return places, np.linalg.norm(pixels - colours[places], axis=1)


def _shared_edges(sources: Sequence[Pixels], maps: Sequence[Pixels]) -> float:
    def edges(picture: Pixels) -> Pixels:
        small = shrunk(picture, _EDGE_PIXELS)[2:-2, 2:-2]
        return blurred(np.sqrt(as_grey(np.hypot(*np.gradient(small, axis=(0, 1))))), 1)

    return correlation(np.sum([moments(edges(a), edges(b)) for a, b in zip(sources, maps, strict=True)], axis=0))
