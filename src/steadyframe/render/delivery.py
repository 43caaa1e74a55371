"""The options that say what part of a clip is rendered, how, and where to. They are checked without torch."""

import bisect
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from steadyframe.cluster import Cluster
from steadyframe.errors import SteadyframeError, option, require
from steadyframe.media.clip import PIPE, Source
from steadyframe.media.inputs import check_clip
from steadyframe.media.times import Time, clock, seconds_in
from steadyframe.media.video.codecs import check_encoding
from steadyframe.render.work_folder import work_folder_for
from steadyframe.storage import check_output, write_errors

_MOST_HEIGHT = 16_384


@dataclass(frozen=True, kw_only=True)
class Delivery:
    output: Path
    start: Time | None = None
    end: Time | None = None
    height: int | None = None
    codec: str | None = None
    quality: int | None = None
    workers: int | None = None
    scheduler: str | None = None
    force: bool = False

    @property
    def cluster(self) -> Cluster:
        return Cluster(self.workers, self.scheduler)

    @property
    def to_folder(self) -> bool:
        return not self.output.suffix and self.output != PIPE

    def check(self, *clips: Path) -> None:
        """Refuse all that can be refused before a clip is read."""
        start_s = seconds_in(self.start or 0, "start")
        if self.end is not None:
            require(seconds_in(self.end, "end") > start_s, "end", self.end, f"later than {clock(start_s)}")
        require(self.height is None or 2 <= self.height <= _MOST_HEIGHT, "height", self.height, "from 2 to 16384")
        check_encoding(self.output, self.codec, self.quality)
        for clip in clips:
            check_clip(clip, None)
        if self.cluster.is_shared and PIPE in (self.output, *clips):
            named = option("workers" if self.workers else "scheduler")
            raise SteadyframeError(f"A pipe carries its frames in order, so it cannot be shared. Leave out {named}.")
        if self.output == PIPE and os.isatty(1):
            raise SteadyframeError("Standard output is a terminal. Pipe it into a program such as ffmpeg.")
        self.check_output(clips)

    def check_output(self, inputs: Iterable[Path] = ()) -> None:
        """With a work folder there, whether the output is in the way is settled once that folder is claimed."""
        if self.output != PIPE:
            with write_errors(self.output):
                force = self.force or work_folder_for(self.output).path.is_dir()
            check_output(self.output, force=force, inputs=inputs, folder=self.to_folder)

    def frames_of(self, clip: Source, count: int) -> range:
        """Those of the first `count` that are shown from `start` on, and before `end`."""

        def index_at(time: Time, name: str) -> int:
            return bisect.bisect_left(range(count), seconds_in(time, name), key=clip.time_of)

        frames = range(index_at(self.start or 0, "start"), count if self.end is None else index_at(self.end, "end"))
        if not frames:
            times = " and ".join(option(name, time) for name in ("start", "end") if (time := getattr(self, name)))
            length = "" if clip.info.path == PIPE else f", which is {clock(clip.time_of(count))} long"
            raise SteadyframeError(f"With {times}, no frame is left of {clip.info.path}{length}.")
        return frames
