"""From outputs to the frames of a folder or a video. A view may wrap another."""

from dataclasses import dataclass, replace
from typing import Protocol

import cv2
import numpy as np

from steadyframe.image.pixels import Pixels, as_rgb, in_fours, resized
from steadyframe.kinds.depth import Depth
from steadyframe.kinds.kind import Kind, Layers
from steadyframe.kinds.light import Light
from steadyframe.kinds.picture import Picture
from steadyframe.media.clip import FULL_DEPTH, ClipInfo
from steadyframe.media.colour import Colour, in_bt709
from steadyframe.render.processed import Processed
from steadyframe.render.stages import RenderFrame

_MOST_BITS_FOR_LIGHT = 10


class View(Protocol):
    def info(self, kind: Kind) -> ClipInfo:
        """Of the clip that it makes."""

    def __call__(self, frame: RenderFrame, kind: Kind) -> Layers: ...


@dataclass(frozen=True)
class AsKind(View):
    """A folder gets what the kind stores, and a video what it shows."""

    source: ClipInfo
    """With the size of the outputs."""
    to_folder: bool

    def info(self, kind: Kind) -> ClipInfo:
        source = self.source
        bits = min(source.bits, _MOST_BITS_FOR_LIGHT) if source.linear else source.bits
        bits = 8 if bits == FULL_DEPTH else bits  # floats in memory say nothing of the depth that they came from
        return replace(
            source,
            bits=max(bits, kind.least_bits),
            linear=kind.linear and self.to_folder,
            palette=kind.palette if self.to_folder else None,
            alpha=kind.has_alpha() or (kind.has_look and source.alpha),
            premultiplied=source.premultiplied and not kind.has_alpha(),
            colour=source.colour if kind.has_look and not kind.linear else Colour(),
            files=source.files if kind.has_look else (),
            passes=source.passes if kind.has_look else (),
        )

    def __call__(self, frame: RenderFrame, kind: Kind) -> Layers:
        """A picture with no alpha of its own takes the input's."""
        layers = _layers(kind, frame.output, self.source, self.to_folder)
        if kind.has_look and layers.alpha is None and frame.alpha is not None:
            return layers._replace(alpha=resized(frame.alpha[..., None], frame.output.shape[1::-1])[..., 0])
        return layers


@dataclass(frozen=True)
class AsProcessed(View):
    """In the form that the processed clip had, wherever the output can hold that."""

    processed: Processed
    timed: ClipInfo
    """The processed clip's, with the timing that the output is to have."""
    to_folder: bool

    def info(self, kind: Kind) -> ClipInfo:
        if self.is_shown_anew(kind) or self.processed.in_memory:
            return AsKind(self.timed, self.to_folder).info(kind if self.is_shown_anew(kind) else Picture())
        colour = self.timed.colour
        if colour.is_wide and not kind.has_look:  # a map of HDR footage holds plain values
            colour = Colour(full_range=colour.full_range)
        return replace(
            self.timed, palette=self.timed.palette if self.processed.is_indexed(kind) else None, colour=colour
        )

    def __call__(self, frame: RenderFrame, kind: Kind) -> Layers:
        if not (self.processed.is_indexed(kind) or self.processed.panels) and (
            kind.has_look or self.is_shown_anew(kind)
        ):
            return AsKind(self.timed, self.to_folder)(frame, kind)
        layers = self.processed.written(frame.source, frame.output, kind)
        return layers if layers.labels is not None else layers._replace(alpha=frame.alpha)

    def is_shown_anew(self, kind: Kind) -> bool:
        """Floats and bare labels cannot go into a video as they are, and arrays have no form of file to keep."""
        if self.processed.panels or self.processed.colour_map:
            return False
        return self.processed.in_memory or (not self.to_folder and (self.timed.linear or bool(kind.palette)))


@dataclass(frozen=True)
class Cutout(View):
    """The source, with the matte as its alpha."""

    source: ClipInfo
    to_folder: bool

    def info(self, kind: Kind) -> ClipInfo:
        return replace(AsKind(self.source, self.to_folder).info(self._picture), alpha=True, premultiplied=False)

    def __call__(self, frame: RenderFrame, kind: Kind) -> Layers:
        assert frame.source is not None
        pixels, alpha = frame.source.pixels, frame.source.alpha
        matte = resized(kind.judged(frame.output), pixels.shape[1::-1])[..., 0]
        layers = _layers(self._picture, pixels, self.source, self.to_folder)
        return layers._replace(alpha=matte if alpha is None else matte * alpha)

    @property
    def _picture(self) -> Kind:
        return Light() if self.source.linear else Picture()


@dataclass(frozen=True)
class SideBySide(View):
    """Each frame's `before` on the left, and its output on the right."""

    inner: View

    def info(self, kind: Kind) -> ClipInfo:
        info = self.inner.info(kind)
        return replace(info, width=2 * info.width)

    def __call__(self, frame: RenderFrame, kind: Kind) -> Layers:
        assert frame.before is not None
        left, right = self.inner(replace(frame, output=frame.before), kind), self.inner(frame, kind)
        pixels = [left.pixels, right.pixels]
        pixels = pixels if left.pixels.shape == right.pixels.shape else list(map(as_rgb, pixels))
        return Layers(np.hstack(pixels), _joined(left.alpha, right.alpha), _joined(left.labels, right.labels))


@dataclass(frozen=True)
class Scaled(View):
    """To a height, which the width follows."""

    inner: View
    height: int

    def info(self, kind: Kind) -> ClipInfo:
        info = self.inner.info(kind)
        return replace(info, width=scaled_width(info.width, info.height, self.height), height=self.height)

    def __call__(self, frame: RenderFrame, kind: Kind) -> Layers:
        layers = self.inner(frame, kind)
        height, size = len(layers.pixels), ((info := self.info(kind)).width, info.height)
        if layers.pixels.shape[1::-1] == size:
            return layers
        if kind.palette:  # there is no label between two labels
            method = cv2.INTER_NEAREST_EXACT
        elif self.height < height:
            method = cv2.INTER_AREA
        else:  # cubic is sharper, but overshoots, which only a picture's clipping makes harmless
            method = cv2.INTER_CUBIC if kind.has_look and not kind.linear else cv2.INTER_LINEAR

        def scale(planes: Pixels) -> Pixels:
            return in_fours(
                lambda some: np.asarray(cv2.resize(some, size, interpolation=method)), np.atleast_3d(planes)
            )

        return Layers(
            scale(layers.pixels),
            None if layers.alpha is None else scale(layers.alpha)[..., 0].clip(0, 1),
            None if layers.labels is None else scale(layers.labels),
        )


def scaled_width(width: int, height: int, new_height: int) -> int:
    """To the nearest even number, which every codec takes."""
    return width if height == new_height else max(2, 2 * round(width * new_height / height / 2))


def _layers(kind: Kind, output: Pixels, clip: ClipInfo, to_folder: bool) -> Layers:
    if to_folder or isinstance(kind, Depth):  # whose scale the video itself finds
        return kind.stored(output)
    return kind.shown(in_bt709(output, clip.colour) if kind.has_look and kind.linear else output)


def _joined(one: Pixels | None, other: Pixels | None) -> Pixels | None:
    if one is None or other is None:
        known = other if one is None else one
        return None if known is None else np.hstack([known, known])
    return np.hstack([one, other])
