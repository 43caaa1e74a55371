"""An animated WebP, which FFmpeg cannot decode. It reads animated GIF and PNG as it does any video."""

import itertools
import zlib
from collections.abc import Generator, Iterator
from fractions import Fraction
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image, ImageSequence

from steadyframe.errors import SteadyframeError
from steadyframe.media.clip import ClipFrame, ClipInfo, Source, as_described, with_alpha_checked
from steadyframe.media.images.stills import colour_of_still

_MILLISECOND = Fraction(1, 1000)
_UNSET_MS = 100  # as browsers show a frame with no duration


class AnimatedWebp(Source):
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
                colour=colour_of_still(path),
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
        try:
            with Image.open(self._file) as animation:
                for image in ImageSequence.Iterator(animation):
                    image.load()
                    yield image
        except OSError as error:
            raise SteadyframeError(f"{self._file} is damaged or truncated ({error}). Check that it plays.") from error
