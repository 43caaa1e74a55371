"""From a model's outputs to the frames of a folder or a video."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from steadyframe.errors import SteadyframeError, option
from steadyframe.image.pixels import Pixels, as_rgb, resized
from steadyframe.kinds.kind import Kind, Layers
from steadyframe.kinds.light import Light
from steadyframe.kinds.picture import Picture
from steadyframe.media.clip import PIPE, ClipFrame, ClipInfo
from steadyframe.media.colour import Colour
from steadyframe.media.video.codecs import CONTAINERS

_MOST_BITS_FOR_LIGHT = 10


@dataclass(frozen=True)
class Presenter:
    """A folder gets what the kind stores, and a video what it shows."""

    kind: Kind
    to_folder: bool

    def info(self, source: ClipInfo, width: int, height: int) -> ClipInfo:
        kind = self.kind
        bits = min(source.bits, _MOST_BITS_FOR_LIGHT) if source.linear else source.bits
        return replace(
            source,
            width=width,
            height=height,
            bits=max(bits, kind.least_bits),
            linear=kind.linear and self.to_folder,
            palette=kind.palette if self.to_folder else None,
            alpha=kind.has_alpha() or (kind.has_look and source.alpha),
            emissive=source.emissive and not kind.has_alpha(),
            colour=source.colour if kind.has_look and not kind.linear else Colour(),
        )

    def __call__(self, source: ClipFrame, output: Pixels) -> ClipFrame:
        """A picture with no alpha of its own takes the source's."""
        layers = self.kind.stored(output) if self.to_folder else self.kind.shown(output)
        if self.kind.has_look and layers.alpha is None and source.alpha is not None:
            layers = layers._replace(alpha=resized(source.alpha[..., None], output.shape[1::-1])[..., 0])
        return timed_as(source, layers)


@dataclass(frozen=True)
class Cutout(Presenter):
    """The source, with the matte as its alpha."""

    linear_source: bool

    def info(self, source: ClipInfo, width: int, height: int) -> ClipInfo:
        return replace(self._of_source.info(source, source.width, source.height), alpha=True, emissive=False)

    def __call__(self, source: ClipFrame, output: Pixels) -> ClipFrame:
        matte = resized(self.kind.judged(output), source.pixels.shape[1::-1])[..., 0]
        alpha = matte if source.alpha is None else matte * source.alpha
        return replace(self._of_source(source, source.pixels), alpha=alpha)

    @property
    def _of_source(self) -> Presenter:
        return Presenter(Light() if self.linear_source else Picture(), self.to_folder)


def check_cutout(output: Path, codec: str | None) -> None:
    """With its alpha dropped, a cutout would be the source again."""
    container = CONTAINERS.get(output.suffix.lower())
    if output == PIPE or (container and not (codec in container.with_alpha if codec else container.with_alpha)):
        raise SteadyframeError(
            f"{option('cutout', True)} needs alpha, which {codec or output.suffix or 'Y4M'} cannot hold. Write a "
            "folder, or a .mov, .mkv or .webm file with its default codec."
        )


def timed_as(clock: ClipFrame, layers: Layers) -> ClipFrame:
    return replace(clock, pixels=layers.pixels, alpha=layers.alpha, labels=layers.labels)


def side_by_side(left: ClipFrame, right: ClipFrame) -> ClipFrame:
    def joined(one: Pixels | None, other: Pixels | None) -> Pixels | None:
        if one is None or other is None:
            known = other if one is None else one
            return None if known is None else np.hstack([known, known])
        return np.hstack([one, other])

    pixels = [left.pixels, right.pixels]
    pixels = pixels if left.pixels.shape == right.pixels.shape else list(map(as_rgb, pixels))
    return timed_as(
        right, Layers(np.hstack(pixels), joined(left.alpha, right.alpha), joined(left.labels, right.labels))
    )
