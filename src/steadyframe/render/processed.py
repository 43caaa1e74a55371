"""A clip that some model made, read as that model's outputs and written back in the same form."""

from dataclasses import dataclass, replace

import numpy as np

from steadyframe.errors import SteadyframeError, option
from steadyframe.image.pixels import Pixels, as_grey, as_rgb
from steadyframe.kinds.classes import Classes
from steadyframe.kinds.detect import KINDS
from steadyframe.kinds.evidence import LINEAR, Evidence
from steadyframe.kinds.kind import Kind, Layers
from steadyframe.kinds.matte import Matte
from steadyframe.media.clip import Clip, ClipFrame, ClipInfo
from steadyframe.media.sampling import frames_with_content
from steadyframe.render.presenting import Presenter, timed_as

_PROBED_FRAMES = 8
_GREY = 0.02


@dataclass(frozen=True)
class Processed:
    kind: Kind
    stored: ClipInfo
    channels: int
    to_folder: bool

    @classmethod
    def probe(cls, clip: Clip, source: Clip | None, name: str | None, *, to_folder: bool) -> "Processed":
        found = dict(frames_with_content(source or clip, _PROBED_FRAMES))
        last = clip.info.frames - 1
        places = [place for place in found if place <= last]
        frames = _frames_at(clip, places or [last])
        sources = [found[place] for place in places] or [_frames_at(source or clip, [last])[0].pixels]
        channels = max(frame.pixels.shape[2] for frame in frames)  # a folder may mix grey and colour files
        return cls(_kind_of(frames, sources, clip.info, name), clip.info, channels, to_folder)

    def read(self, frame: ClipFrame) -> Pixels:
        if self._is_indexed and frame.labels is not None:
            return frame.labels
        pixels = as_rgb(frame.pixels) if self.channels == 3 else frame.pixels
        if not self.kind.has_look:
            return (pixels if self.stored.linear else as_grey(pixels)) * np.float32(self._unit)
        pixels = as_grey(pixels) if self.channels == 1 else pixels
        return _with_alpha(replace(frame, pixels=pixels)) if self.kind.has_alpha() else pixels

    def info(self, timed: ClipInfo) -> ClipInfo:
        """`timed` is the stored clip's own, with the timing that the output is to have."""
        if self._is_shown_anew:
            return Presenter(self.kind, self.to_folder).info(timed, timed.width, timed.height)
        return replace(timed, palette=timed.palette if self._is_indexed else None)

    def written(self, frame: ClipFrame, output: Pixels) -> ClipFrame:
        """`frame` is the one that was read."""
        if self._is_indexed and self.stored.palette:
            colours = np.frombuffer(self.stored.palette, np.uint8).reshape(-1, 3)
            return timed_as(frame, Layers(colours[output[..., 0].astype(int)] / np.float32(255), labels=output))
        if self.kind.has_look or self._is_shown_anew:
            return Presenter(self.kind, self.to_folder)(frame, output)
        pixels = output / np.float32(self._unit)
        return timed_as(frame, Layers(as_rgb(pixels) if self.channels == 3 else pixels, frame.alpha))

    def seen(self, frame: ClipFrame) -> Layers:
        """What a viewer is shown of a frame that `written` gave."""
        return Layers(frame.pixels, frame.alpha) if self._is_shown_anew else self.kind.shown(self.read(frame))

    @property
    def _is_indexed(self) -> bool:
        return bool(self.stored.palette and self.kind.palette)

    @property
    def _is_shown_anew(self) -> bool:
        """Floats and bare labels cannot go into a video as they are."""
        return not self.to_folder and (self.stored.linear or bool(self.kind.palette))

    @property
    def _unit(self) -> int:
        return _top_code(self.stored) if self.kind.raw else 1


def _frames_at(clip: Clip, places: list[int]) -> list[ClipFrame]:
    with clip.reading() as read:
        return list(map(read, places))


def _kind_of(frames: list[ClipFrame], sources: list[Pixels], info: ClipInfo, name: str | None) -> Kind:
    """A file can be read in several ways. The first reading that some kind takes as it is meant wins."""
    greys = [as_grey(frame.pixels) for frame in frames]
    is_grey = not info.alpha and all(np.ptp(frame.pixels, axis=2).max() < _GREY for frame in frames)
    whole = [_with_alpha(frame) if info.alpha else frame.pixels for frame in frames]
    if info.linear:
        maps = [frame.pixels for frame in frames]
        kind = KINDS[name or ("light" if maps[0].shape[2] == 3 else "depth")]
        return kind.fitted(Evidence(whole if kind.has_look else maps, sources, LINEAR))

    indices = [frame.labels for frame in frames if frame.labels is not None]
    codes = Evidence(
        indices or [(grey * _top_code(info)).round() for grey in greys], range="0..1" if indices else "0..255"
    )
    shades = Evidence(greys, sources)
    if name is None and not shades.resembles_source():
        if (indices or (is_grey and info.path.is_dir())) and Classes.suits(codes):
            return Classes.fitted(codes)
        if is_grey and Matte.suits(shades):
            return Matte.fitted(shades)
    kind = KINDS[name or "picture"]
    if kind.has_look:
        return kind.fitted(Evidence(whole))
    if not (is_grey or indices):
        raise SteadyframeError(
            f"{info.path} has colour or alpha, but {option('kind', name)} takes grey or indexed frames. Leave it out."
        )
    return kind.fitted(codes if kind().raw else shades)


def _with_alpha(frame: ClipFrame) -> Pixels:
    alpha = np.ones(frame.pixels.shape[:2], np.float32) if frame.alpha is None else frame.alpha
    return np.dstack([as_rgb(frame.pixels), alpha])


def _top_code(info: ClipInfo) -> int:
    return 1 if info.linear else 2**info.bits - 1
