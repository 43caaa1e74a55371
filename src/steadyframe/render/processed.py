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


@dataclass(frozen=True)
class Processed:
    """How the clip holds its outputs."""

    info: ClipInfo
    channels: int
    """The most that a probed frame has. A folder may mix grey and colour files."""
    is_grey: bool
    """Whether they are RGB with no colour, as a map is when it is saved as a video."""
    in_memory: bool = False

    @classmethod
    def probe(cls, clip: Clip, source: Clip | None, name: str | None) -> tuple["Processed", Kind]:
        frames, sources = _probed_frames(clip, source)
        channels = max(frame.pixels.shape[2] for frame in frames)
        pixels = [as_rgb(frame.pixels) if channels == 3 else frame.pixels for frame in frames]
        form = cls(clip.info, channels, channels == 3 and all(map(is_grey, pixels)), isinstance(clip, ArrayClip))

        is_indexed = all(form._has_the_palette(frame) for frame in frames)
        indices = [frame.labels for frame in frames if is_indexed and frame.labels is not None]
        may_be_a_map = name is not None and not KINDS[name].has_look
        if clip.info.alpha and not (may_be_a_map or (clip.info.linear and channels != 3)):
            pixels = list(map(_with_alpha, frames))
        is_a_picture = (
            not indices and not clip.info.linear and (clip.info.alpha or (channels == 3 and not form.is_grey))
        )
        if may_be_a_map and is_a_picture and not form.in_memory:
            raise SteadyframeError(
                f"{clip.info.path} has colour or alpha, but {option('kind', name)} takes grey or indexed frames. "
                "Leave it out."
            )
        stored = Stored(form._top_code, clip.info.linear, form.is_grey and pixels[0].shape[2] == 3, indices)
        # A frame that is not finite is named when the render gets to it.
        pixels = [frame if is_finite(frame) else np.zeros_like(frame) for frame in pixels]
        return form, detect_kind(Evidence(pixels, sources, stored=stored), name)

    def read(self, frame: ClipFrame, kind: Kind) -> Pixels:
        if self.is_indexed(kind) and frame.labels is not None:
            return frame.labels
        pixels = as_rgb(frame.pixels) if self.channels == 3 else frame.pixels
        if kind.has_look:
            return _with_alpha(frame) if kind.has_alpha() and pixels.shape[2] < 4 else pixels
        pixels = as_grey(pixels) if self.is_grey or self.channels == 1 else pixels
        return (pixels * np.float32(self._top_code)).round() if self._is_in_codes(kind) else pixels

    def misfit(self, frame: ClipFrame, kind: Kind) -> str | None:
        """How a frame breaks what was assumed of the probed ones, if it does."""
        if not is_finite(frame.pixels):
            return "it holds NaN or infinity"
        if self.is_indexed(kind):
            return None if self._has_the_palette(frame) else "it does not have their palette"
        was_grey = self.is_grey or self.channels == 1
        has_colour = frame.pixels.shape[2] == 3 and not is_grey(frame.pixels, slack=3)
        return "it has colour" if was_grey and not kind.has_look and has_colour else None

    def written(self, output: Pixels, kind: Kind) -> Layers:
        """The way back from `read`, for a map."""
        if self.is_indexed(kind):
            return Layers(self._colours(output), labels=output)
        return Layers(self.with_its_channels(output / np.float32(self._top_code if self._is_in_codes(kind) else 1)))

    def with_its_channels(self, output: Pixels) -> Pixels:
        return as_rgb(output) if self.channels == 3 else output

    def is_indexed(self, kind: Kind) -> bool:
        return bool(self.info.palette and kind.palette)

    @property
    def _top_code(self) -> int:
        return 1 if self.info.linear or self.info.bits >= FULL_DEPTH else 2**self.info.bits - 1

    def _is_in_codes(self, kind: Kind) -> bool:
        return kind.counts_in_codes and self._top_code > 1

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
