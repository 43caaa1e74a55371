"""One render: the options that `run` and `deflicker` share, and the outputs, view and span that make its frames."""

import math
import os
import zlib
from collections import Counter
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from steadyframe.cluster import Cluster
from steadyframe.errors import SteadyframeError, option, require
from steadyframe.kinds.depth import Depth
from steadyframe.kinds.detect import check_kind
from steadyframe.kinds.kind import Kind
from steadyframe.media.clip import FULL_DEPTH, PIPE, ClipFrame, ClipInfo, Time, clock, seconds_in
from steadyframe.media.images.folder import frame_suffix
from steadyframe.media.video.codecs import CONTAINERS, check_encoding
from steadyframe.progress import OnProgress
from steadyframe.render.pair import Span
from steadyframe.render.stages import Outputs
from steadyframe.render.views import Scaled, SideBySide, View
from steadyframe.render.work_folder import work_folder_for
from steadyframe.storage import PathLike, check_output, write_errors

_MOST_HEIGHT = 16_384


@dataclass(frozen=True, kw_only=True)
class RenderOptions:
    output: PathLike | None
    """None returns the frames."""
    kind: str | None = None
    cutout: bool = False
    compare: bool = False
    depth_range: str | tuple[float, float] | None = None
    start: Time | None = None
    end: Time | None = None
    height: int | None = None
    codec: str | None = None
    quality: int | None = None
    workers: int | None = None
    scheduler: str | None = None
    force: bool = False

    @property
    def path(self) -> Path:
        assert self.output is not None
        return Path(self.output)

    @property
    def cluster(self) -> Cluster:
        return Cluster(self.workers, self.scheduler)

    @property
    def to_folder(self) -> bool:
        """A name with a dot in it is a folder's if that exists, or if the name ends in a slash."""
        if self.output is None or self.path == PIPE or self.path.suffix.lower() in CONTAINERS:
            return False
        return not self.path.suffix or self.path.is_dir() or os.fspath(self.output).endswith(("/", os.sep))

    @property
    def given_scale(self) -> Depth | None:
        """From "LOW..HIGH", or from the two numbers. The first is shown as black, even if it is the larger."""
        if (given := self.depth_range) is None:
            return None
        try:
            low, high = map(float, given.split("..") if isinstance(given, str) else given)
        except (TypeError, ValueError):
            low = high = 0
        require(low != high and math.isfinite(high - low), "depth_range", given, "two numbers, such as 0.5..20")
        return Depth(low, high)

    def check_values(self) -> None:
        """Refuse what is wrong whatever the clips are."""
        check_kind(self.kind)
        start_s = seconds_in(self.start or 0, "start")
        if self.end is not None:
            require(seconds_in(self.end, "end") > start_s, "end", self.end, f"later than {clock(start_s)}")
        if self.output is None:
            for name in ("cutout", "compare", "depth_range", "height", "codec", "quality", "workers", "scheduler"):
                value = getattr(self, name)
                require(value is None or value is False, name, value, "left out with no output to write")
            return
        require(self.height is None or 2 <= self.height <= _MOST_HEIGHT, "height", self.height, "from 2 to 16384")
        check_encoding(self.path, self.codec, self.quality, to_folder=self.to_folder)
        is_for_a_folder = self.given_scale and self.to_folder
        require(not is_for_a_folder, "depth_range", self.depth_range, "left out for a folder, which holds the values")
        if self.cutout:
            self._check_cutout()
        Cluster(self.workers, self.scheduler)

    def check(self, clips: Sequence[Path]) -> None:
        """Refuse all that can be refused before a clip is read."""
        self.check_values()
        if self.output is None:
            return
        if self.cluster.is_shared and PIPE in (self.path, *clips):
            named = option("workers" if self.workers else "scheduler")
            raise SteadyframeError(f"A pipe carries its frames in order, so it cannot be shared. Leave out {named}.")
        if self.path == PIPE and os.isatty(1):
            raise SteadyframeError("Standard output is a terminal. Pipe it into a program such as ffmpeg.")
        self.check_output(clips)

    def check_output(self, inputs: Iterable[Path]) -> None:
        """With a work folder there, whether the output is in the way is settled once that folder is claimed."""
        if self.output is not None and self.path != PIPE:
            with write_errors(self.path):
                force = self.force or work_folder_for(self.path).path.is_dir()
            check_output(self.path, force=force, inputs=inputs, folder=self.to_folder)

    def identity(self) -> dict[str, object]:
        """Those that decide the frames."""
        start, end = (None if time is None else float(seconds_in(time, "time")) for time in (self.start, self.end))
        names = ("cutout", "compare", "height", "codec", "quality")
        return {"start": start, "end": end, "depth_range": self.given_scale and astuple(self.given_scale)} | {
            name: getattr(self, name) for name in names
        }

    def _check_cutout(self) -> None:
        """With its alpha dropped, a cutout would be the source again."""
        require(self.kind in (None, "matte"), "kind", self.kind, f"matte for {option('cutout', True)}")
        container, codec = CONTAINERS.get(self.path.suffix.lower()), self.codec
        if self.path == PIPE or (container and not (codec in container.with_alpha if codec else container.with_alpha)):
            raise SteadyframeError(
                f"{option('cutout', True)} needs alpha, which {codec or self.path.suffix or 'Y4M'} cannot hold. Write "
                "a folder, or a .mov, .mkv or .webm file with its default codec."
            )


@dataclass(frozen=True)
class Job:
    """It is pickled for workers."""

    command: str
    outputs: Outputs
    view: View
    span: Span
    options: RenderOptions
    model_files: Sequence[Path] = ()
    """What a worker must see besides the clips."""
    gpus: int = 0
    """How many there are for local workers to divide among them."""

    @classmethod
    def of(
        cls,
        command: str,
        outputs: Outputs,
        view: View,
        options: RenderOptions,
        model_files: Sequence[Path] = (),
        gpus: int = 0,
    ) -> "Job":
        view = SideBySide(view) if options.compare else view
        view = view if options.height is None else Scaled(view, int(options.height))
        span = outputs.pair.span(options.start, options.end)
        job = cls(command, outputs, view, span, options, [file.absolute() for file in model_files], gpus)
        if options.depth_range and not job.depth_scale:
            why = "is in grey or colours already" if isinstance(outputs.kind, Depth) else f"is {outputs.kind}"
            raise SteadyframeError(f"{option('depth_range')} shows depth as grey, but the output {why}. Leave it out.")
        return job

    @property
    def info(self) -> ClipInfo:
        """Of the output."""
        return self.view.info(self.outputs.kind)

    @property
    def depth_scale(self) -> Depth | None:
        """Where the frames are values that a video has yet to show as grey: the scale to begin with."""
        kind = self.outputs.kind
        if not isinstance(kind, Depth) or self.options.to_folder or self.info.bits != FULL_DEPTH:
            return None
        return self.options.given_scale or kind

    def prepared(self, kind: Kind, on_progress: OnProgress) -> "Job":
        return replace(self, outputs=self.outputs.prepared(kind, on_progress))

    def frames(self, span: range, remarks: Counter[str]) -> Generator[ClipFrame, None, None]:
        """The stages' remarks on them are counted into `remarks`."""
        pair, kind = self.outputs.pair, self.outputs.kind
        with closing(self.outputs.frames(span)) as frames:
            for frame in frames:
                remarks.update(frame.remarks)
                pixels, alpha, labels = self.view(frame, kind)
                time_s, end_s = (pair.time_in(self.span, index) for index in (frame.index, frame.index + 1))
                fits = kind.has_look and frame.overshoot is not None and frame.overshoot.shape == pixels.shape[:2]
                yield ClipFrame(pixels, alpha, time_s, end_s - time_s, labels, frame.overshoot if fits else None)

    def file_of(self, index: int) -> str:
        """The frame's name in a folder of output."""
        return self.outputs.pair.name_of(index) + frame_suffix(self.info, self.options.codec)

    def identity(self) -> Mapping[str, object]:
        """All that decides the frames, but for the clips' content, which each segment has a checksum of."""
        pair = self.outputs.pair
        found = {"kind": self.outputs.kind.name, "fps": float(pair.info.rate), "length": pair.length}
        return {"command": self.command, **self.outputs.identity(), **found, **self.options.identity()}

    def checksum(self, frames: range) -> int:
        """Of every input frame that has a say in these."""
        inputs = self.outputs.inputs_of(frames)
        return zlib.crc32(repr([clip.checksum(inputs) for clip in self.outputs.pair.clips]).encode())

    def sampled_checksum(self, frames: range) -> int:
        """As version 1 of the work folder took it."""
        return zlib.crc32(repr([clip.sampled_checksum(frames) for clip in self.outputs.pair.clips]).encode())
