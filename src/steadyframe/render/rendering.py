"""The end of `run` and `deflicker`: render what is missing, join it, and put it in place."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from steadyframe.errors import SteadyframeError, option, warn
from steadyframe.kinds.kind import Kind
from steadyframe.media.clip import PIPE, ClipFrame, check_size
from steadyframe.media.video.codecs import choose_encoding
from steadyframe.media.video.y4m import write_pipe
from steadyframe.progress import OnProgress, Progress
from steadyframe.render.delivery import Delivery
from steadyframe.render.folder_output import FolderOutput
from steadyframe.render.job import ENDLESS, Job
from steadyframe.render.pipeline import ahead
from steadyframe.render.resuming import begin_or_resume, kind_in
from steadyframe.render.scaling import at_height
from steadyframe.render.segments import SegmentMaker
from steadyframe.render.sharing import share
from steadyframe.render.video_output import VideoOutput
from steadyframe.render.work_folder import WorkFolder, work_folder_for
from steadyframe.storage import write_errors

OnDone = Callable[[int], object]


@dataclass(frozen=True, kw_only=True)
class Rendered:
    path: str
    frames: int
    resumed: int
    """How many of them an earlier run had made."""
    width: int
    height: int
    seconds: float
    kind: str
    finding: str
    report: str | None = None

    def __str__(self) -> str:
        speed, size = (self.frames - self.resumed) / self.seconds, f"{self.width}x{self.height}"
        earlier = f", {self.resumed} of them from an earlier run" if self.resumed else ""
        wrote = f"Wrote {self.frames} frames of {size} to {self.path}{earlier}, at {speed:.1f} a second."
        return f"{wrote} {self.finding}" + (f" The report is {self.report}." if self.report else "")


class _Outcome(NamedTuple):
    frames: int
    resumed: int
    kind: Kind


def render(job: Job, delivery: Delivery, task: str, on_progress: OnProgress) -> Rendered:
    began, job = time.perf_counter(), at_height(job, delivery.height)
    check_size(delivery.output, job.info.width, job.info.height)
    frames = delivery.frames_of(job.clock, job.length)
    for clip in job.clips:
        clip.carry_on()

    def on_done(done: int) -> None:
        note = f"frame {done}" + (f" of {len(frames)}" if frames.stop < ENDLESS else "")
        on_progress(Progress(task, done / len(frames), note + ", finishing" * (done == len(frames))))

    deliver = _through_pipe if delivery.output == PIPE else _in_segments
    count, resumed, kind = deliver(job, delivery, frames, on_done)
    return Rendered(
        path=str(delivery.output),
        frames=count,
        resumed=resumed,
        width=job.info.width,
        height=job.info.height,
        seconds=time.perf_counter() - began,
        kind=kind.name,
        finding=f"The output is {kind}.",
    )


def _through_pipe(job: Job, delivery: Delivery, frames: range, on_done: OnDone) -> _Outcome:
    counter = itertools.count(1)

    def reported(ready: Iterator[ClipFrame]) -> Iterator[ClipFrame]:
        for frame in ready:
            yield frame
            on_done(next(counter))

    if job.clock.info.sound:
        warn(f"Y4M cannot hold the sound of {job.clock.info.path.name}. Give that file to the next program too.")
    with ahead(job.frames(job.kind, frames)) as ready:
        write_pipe(reported(ready), job.info)
    return _Outcome(_at_least_one(next(counter) - 1, delivery), 0, job.kind)


def _in_segments(job: Job, delivery: Delivery, frames: range, on_done: OnDone) -> _Outcome:
    path, work = delivery.output, work_folder_for(delivery.output)
    output: FolderOutput | VideoOutput = (
        FolderOutput(path, job)
        if delivery.to_folder
        else VideoOutput(path, job, choose_encoding(path, job.info, delivery.codec, delivery.quality))
    )
    with work.claimed() as drafts:
        record = begin_or_resume(work, job, delivery)
        resumed, kind = record.get("finished") or work.done(), kind_in(record, job.kind)
        with _saying_what_is_kept(work):
            if "finished" not in record:
                with write_errors(path):
                    output.rehearse(frames, drafts)
                make = SegmentMaker(replace(job, kind=kind), output.write_segment, work, drafts)
                record["finished"] = _at_least_one(_make_missing(make, delivery, frames, on_done), delivery)
                with write_errors(path):
                    output.gather(work, frames[: record["finished"]], drafts)
                work.write(record)
            with write_errors(path):
                is_whole = output.publish(work, frames[: record["finished"]], force=delivery.force)
                work.clear()
        if not is_whole:
            raise SteadyframeError(f"{path} was deleted, or some of it, before it was whole. Render it again.")
    return _Outcome(record["finished"], resumed, kind)


def _make_missing(make: SegmentMaker, delivery: Delivery, frames: range, on_done: OnDone) -> int:
    """Gives the number of frames that there turn out to be, which only a pipe leaves open."""
    work = make.work
    if delivery.cluster.is_shared and work.missing(frames):
        share(delivery.cluster, make, frames, on_done)
    counter = itertools.count(work.done() + 1)
    for gap in work.missing(frames):
        make(gap, lambda: on_done(next(counter)))
    if (gaps := work.missing(frames)) and not (make.job.is_piped and gaps[0].stop == frames.stop):
        raise SteadyframeError(f"The segment from frame {gaps[0].start} has gone from {work.path}.")
    return work.done()


def _at_least_one(count: int, delivery: Delivery) -> int:
    if not count:
        raise SteadyframeError(f"Standard input ends before {option('start', delivery.start)}.")
    return count


@contextmanager
def _saying_what_is_kept(work: WorkFolder) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if done := work.done():
            error.add_note(f"{done} frames are kept in {work.path}, and the same command goes on from there.")
        raise
