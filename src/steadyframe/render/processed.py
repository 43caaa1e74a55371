"""A clip that some model made, read as that model's outputs and written back in the same form."""

import copy
from dataclasses import dataclass, replace

import numpy as np

from steadyframe.errors import SteadyframeError, option
from steadyframe.image.pixels import Pixels, as_grey, as_rgb, is_finite, is_grey
from steadyframe.kinds.detect import KINDS, detect_kind
from steadyframe.kinds.evidence import Evidence, Stored
from steadyframe.kinds.kind import Kind, Layers
from steadyframe.media.arrays import ArrayClip
from steadyframe.media.clip import FULL_DEPTH, Clip, ClipFrame, ClipInfo
from steadyframe.media.sampling import PROBED_FRAMES, frames_with_content
from steadyframe.render.depth_layouts import COLOUR_MAPS, ColourMap, Panels


@dataclass(frozen=True)
class Processed:
    """How the clip holds its outputs."""

    info: ClipInfo
    channels: int
    """The most that a probed frame has. A folder may mix grey and colour files."""
    is_grey: bool
    """Whether they are RGB with no colour, as a map is when it is saved as a video."""
    in_memory: bool = False
    colour_map: ColourMap | None = None
    panels: Panels | None = None

    @classmethod
    def probe(cls, clip: Clip, source: Clip | None, name: str | None) -> tuple["Processed", Kind]:
        frames, sources = _probed_frames(clip, source)
        channels = max(frame.pixels.shape[2] for frame in frames)
        # A frame that is not finite is named when the render gets to it.
        pixels = [frame.pixels if is_finite(frame.pixels) else np.zeros_like(frame.pixels) for frame in frames]
        pixels = list(map(as_rgb, pixels)) if channels == 3 else pixels
        form = cls(clip.info, channels, channels == 3 and all(map(is_grey, pixels)), isinstance(clip, ArrayClip))
        is_in_colour = channels == 3 and not (form.is_grey or clip.info.linear)
        if (
            is_in_colour
            and not clip.info.alpha
            and name in (None, "depth")
            and (found := form._as_depth(pixels, sources, name))
        ):
            return found

        is_indexed = all(map(form._has_the_palette, frames))
        indices = [frame.labels for frame in frames if is_indexed and frame.labels is not None]
        is_a_map = name is not None and not KINDS[name].has_look
        if is_a_map and not (indices or form.in_memory or clip.info.linear) and (is_in_colour or clip.info.alpha):
            raise SteadyframeError(
                f"{clip.info.path} has colour or alpha, but {option('kind', name)} takes grey or indexed frames, or "
                f"depth in one of the colour maps {', '.join(COLOUR_MAPS)}. Leave it out."
            )
        if clip.info.alpha and not (is_a_map or (clip.info.linear and channels != 3)):
            pixels = list(map(_with_alpha, frames))
        stored = Stored(form._top_code, clip.info.linear, form.is_grey and pixels[0].shape[2] == 3, indices)
        return form, detect_kind(Evidence(pixels, sources, stored=stored), name)

    def split(self, source: ClipFrame | None, frame: ClipFrame) -> tuple[ClipFrame | None, ClipFrame]:
        """A frame's source, and the part of it that holds the output."""
        if self.panels is None:
            return source, frame
        own_source, own = self.panels.split(as_rgb(frame.pixels))
        return ClipFrame(own_source), ClipFrame(own)

    def read(self, frame: ClipFrame, kind: Kind) -> Pixels:
        if self.is_indexed(kind) and frame.labels is not None:
            return frame.labels
        pixels = as_rgb(frame.pixels) if self.channels == 3 else frame.pixels
        if kind.has_look:
            return _with_alpha(frame) if kind.has_alpha() and pixels.shape[2] < 4 else pixels
        if self.colour_map:
            return self.colour_map.values(pixels)
        pixels = as_grey(pixels) if self.is_grey or self.channels == 1 else pixels
        return (pixels * np.float32(self._top_code)).round() if self.is_in_codes(kind) else pixels

    def misfit(self, frame: ClipFrame, kind: Kind) -> str | None:
        """How a frame breaks what was assumed of the probed ones, if it does."""
        if not is_finite(frame.pixels):
            return "it holds NaN or infinity"
        if self.is_indexed(kind):
            return None if self._has_the_palette(frame) else "it does not have their palette"
        if kind.has_look or frame.pixels.shape[2] != 3:
            return None
        if self.colour_map:
            return None if self.colour_map.fits(frame.pixels) else f"it is not painted with {self.colour_map.name}"
        was_grey = self.is_grey or self.channels == 1
        return "it has colour" if was_grey and not is_grey(frame.pixels, slack=2) else None

    def written(self, source: ClipFrame | None, output: Pixels, kind: Kind) -> Layers:
        """The way back from `split` and `read`."""
        if self.is_indexed(kind):
            return Layers(self._colours(output), labels=output)
        if self.colour_map and not kind.has_look:
            output = self.colour_map.painted(output)
        elif self.is_in_codes(kind):
            output = output / np.float32(self._top_code)
        if self.panels and source:
            return Layers(self.panels.joined(source.pixels, output))
        return Layers(as_rgb(output) if self.channels == 3 else output)

    def is_in_codes(self, kind: Kind) -> bool:
        """Whether the outputs are the clip's integers, and not shares of their range."""
        return kind.counts_in_codes and self._top_code > 1 and not self.colour_map

    def is_indexed(self, kind: Kind) -> bool:
        return bool(self.info.palette and kind.palette)

    @property
    def _top_code(self) -> int:
        return 1 if self.info.linear or self.info.bits >= FULL_DEPTH else 2**self.info.bits - 1

    def _as_depth(
        self, frames: list[Pixels], sources: list[Pixels], name: str | None
    ) -> "tuple[Processed, Kind] | None":
        """For frames in colour that show depth all the same."""
        panels = None if sources else Panels.of(frames)
        if panels:
            sources, frames = map(list, zip(*map(panels.split, frames), strict=True))
        if colour_map := ColourMap.of(frames):
            seen = Evidence(list(map(colour_map.values, frames)), stored=Stored())
            return replace(self, colour_map=colour_map, panels=panels), detect_kind(seen, "depth")
        if panels is None:
            return None
        kind = detect_kind(Evidence(frames, sources, stored=Stored(self._top_code, is_grey=True)), name)
        return None if kind.has_look or kind.palette else (replace(self, is_grey=True, panels=panels), kind)

    def _colours(self, labels: Pixels) -> Pixels:
        palette = np.frombuffer(self.info.palette or b"", np.uint8).reshape(-1, 3)
        return np.divide(palette.take(labels[..., 0].astype(int), axis=0, mode="clip"), 255, dtype=np.float32)

    def _has_the_palette(self, frame: ClipFrame) -> bool:
        """Pictures that were saved as indexed images each have a palette of their own."""
        if frame.labels is None or not self.info.palette:
            return False
        return np.allclose(self._colours(frame.labels[::4, ::4]), frame.pixels[::4, ::4], atol=1e-3)


def _probed_frames(clip: Clip, source: Clip | None) -> tuple[list[ClipFrame], list[Pixels]]:
    """A few frames, with their sources. The source says which have content, since a map may rightly be empty."""
    if source is None:
        places = [place for place, _ in frames_with_content(clip, PROBED_FRAMES)]
        sources = []
    else:
        (shared := copy.copy(source)).info = replace(source.info, frames=min(source.info.frames, clip.info.frames))
        places, sources = map(list, zip(*frames_with_content(shared, PROBED_FRAMES), strict=True))
    with clip.reading() as read:
        return list(map(read, places)), sources


def _with_alpha(frame: ClipFrame) -> Pixels:
    alpha = np.ones(frame.pixels.shape[:2], np.float32) if frame.alpha is None else frame.alpha
    return np.dstack([as_rgb(frame.pixels), alpha])
