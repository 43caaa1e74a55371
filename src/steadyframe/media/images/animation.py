"""The animations that need Pillow. FFmpeg reads animated GIF and PNG as it does any video."""

import itertools
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from steadyframe.errors import SteadyframeError
from steadyframe.media.clip import ClipFrame, ClipInfo, Source, as_described, with_alpha_checked
from steadyframe.media.colour import Colour
from steadyframe.media.video.reader import VideoFile

_MILLISECOND = Fraction(1, 1000)
_UNSET_MS = 100  # as browsers show a frame with no duration


class AnimatedAvif(VideoFile):
    """FFmpeg gives the colour at its full depth, but does not join the alpha to it, which is a track of its own."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with _read_errors(path), Image.open(path) as image:
            self.info = replace(self.info, alpha=image.has_transparency_data)
        self.info = with_alpha_checked(self)

    @contextmanager
    def reading(self) -> Iterator[Callable[[int], ClipFrame]]:
        with super().reading() as colour_at, Image.open(self._file) as image:

            def frame_at(index: int) -> ClipFrame:
                with _read_errors(self.path):
                    image.seek(index)
                    alpha = ImageOps.exif_transpose(image).getchannel("A")
                return replace(colour_at(index), alpha=np.asarray(alpha, np.float32) / np.float32(255))

            yield frame_at if self.info.alpha else colour_at


class AnimatedWebp(Source):
    """FFmpeg cannot decode it."""

    def __init__(self, path: Path) -> None:
        self._file = path.absolute()
        durations = [image.info["duration"] or _UNSET_MS for image in self._images()]
        self._times_ms = list(itertools.accumulate(durations, initial=0))
        with Image.open(path) as image:
            self.info = ClipInfo(
                path=path,
                frames=len(durations),
                width=image.width,
                height=image.height,
                rate=1000 / Fraction(median(durations)),
                time_base=_MILLISECOND,
                alpha=True,
                colour=Colour.of_profile(image.info.get("icc_profile")),
            )
        self.info = with_alpha_checked(self)

    def frames(self, start: int = 0) -> Generator[ClipFrame, None, None]:
        for index, image in enumerate(itertools.islice(self._images(), start, None), start):
            values, time = np.asarray(image.convert("RGBA"), np.float32) / np.float32(255), self.time_of(index)
            frame = ClipFrame(values[..., :3].copy(), values[..., 3].copy(), time, self.time_of(index + 1) - time)
            yield as_described(frame, self.info)

    def time_of(self, index: int) -> Fraction:
        return self._times_ms[index] * _MILLISECOND

    def checksum(self, frames: range) -> int:
        return zlib.crc32(self._file.read_bytes())

    def _images(self) -> Iterator[Image.Image]:
        with _read_errors(self._file), Image.open(self._file) as animation:
            for image in ImageSequence.Iterator(animation):
                image.load()
                yield image


@contextmanager
def _read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, RuntimeError, SyntaxError) as error:
        raise SteadyframeError(f"{path} is damaged or truncated ({error}). Check that it plays.") from error
