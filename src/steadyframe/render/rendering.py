"""The end of `run` and `deflicker`: write the frames, and report."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from steadyframe.kinds.kind import Kind
from steadyframe.media.clip import ClipInfo
from steadyframe.media.frame import ClipFrame
from steadyframe.progress import OnProgress, Progress
from steadyframe.render.pipeline import ahead


@dataclass(frozen=True, kw_only=True)
class Rendered:
    path: str
    frames: int
    width: int
    height: int
    seconds: float
    kind: str
    finding: str

    def __str__(self) -> str:
        speed = self.frames / self.seconds
        size = f"{self.width}x{self.height}"
        return f"Wrote {self.frames} frames of {size} to {self.path}, at {speed:.1f} a second. {self.finding}"


def render(
    frames: Iterable[ClipFrame],
    write: Callable[[Iterable[ClipFrame]], None],
    info: ClipInfo,
    kind: Kind,
    path: str,
    task: str,
    on_progress: OnProgress,
) -> Rendered:
    start, counter = time.perf_counter(), itertools.count()

    def reported(ready: Iterator[ClipFrame]) -> Iterator[ClipFrame]:
        for frame in ready:
            yield frame
            done = next(counter) + 1
            on_progress(Progress(task, min(1, done / info.frames), f"frame {done} of {info.frames}"))

    with ahead(frames) as ready:
        write(reported(ready))
    seconds = time.perf_counter() - start
    return Rendered(
        path=path,
        frames=next(counter),
        width=info.width,
        height=info.height,
        seconds=seconds,
        kind=kind.name,
        finding=f"The output is {kind}.",
    )
