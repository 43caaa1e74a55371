"""The one driver: a job's frames go to a pipe, to the caller's memory, or a segment at a time to a file or folder."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from steadyframe.errors import SteadyframeError, option, warn
from steadyframe.media.clip import PIPE, ClipFrame, check_size
from steadyframe.media.video.y4m import write_pipe
from steadyframe.progress import OnProgress, Progress
from steadyframe.render.depth_video import ToDepthVideo, in_words, on_fixed_scale
from steadyframe.render.destinations import ToVideo, destination_for
from steadyframe.render.job import Job
from steadyframe.render.pair import prefetched
from steadyframe.render.segments import AnotherRender, SegmentWriter, begin_or_resume, check_piped_segments
from steadyframe.render.stages import RenderFrame
from steadyframe.render.work_folder import WorkFolder, work_folder_for
from steadyframe.render.workers import share
from steadyframe.storage import write_errors

_TASKS = {"run": "Running", "deflicker": "Filtering"}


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
    job: Job
    """As it was prepared."""
    frames: int
    resumed: int
    findings: list[str]


def render(job: Job, on_progress: OnProgress) -> Rendered:
    began, path = time.perf_counter(), job.options.path
    check_size(path, job.info.width, job.info.height)
    job, frames, resumed, findings = (_to_pipe if path == PIPE else _in_segments)(job, on_progress)
    return Rendered(
        path=str(path),
        frames=frames,
        resumed=resumed,
        width=job.info.width,
        height=job.info.height,
        seconds=time.perf_counter() - began,
        kind=job.outputs.kind.name,
        finding=" ".join([f"The output is {job.outputs.kind}.", *findings]),
    )


def render_in_memory(job: Job, on_progress: OnProgress) -> Iterator[RenderFrame]:
    """The outputs themselves, with no view of them."""
    outputs, on_done = job.prepared(job.outputs.kind, on_progress).outputs, _reporter(job, on_progress)
    with closing(outputs.frames(job.span.frames)) as frames:
        for done, frame in enumerate(frames, 1):
            yield frame
            on_done(done)


def _reporter(job: Job, on_progress: OnProgress) -> Callable[[int], None]:
    total = None if job.outputs.pair.length is None and job.options.end is None else len(job.span.frames)
    return lambda done: on_progress(Progress.of_frames(_TASKS[job.command], done, total))


def _to_pipe(job: Job, on_progress: OnProgress) -> _Outcome:
    job, on_done, counter = job.prepared(job.outputs.kind, on_progress), _reporter(job, on_progress), itertools.count(1)

    def reported(frames: Iterator[ClipFrame]) -> Iterator[ClipFrame]:
        for frame in frames:
            yield frame
            on_done(next(counter))

    if (clock := job.outputs.pair.clock).info.has_audio:
        warn(f"Y4M cannot hold the sound of {clock.info.path.name}. Give that file to the next program too.")
    with prefetched(job.frames(job.span.frames, remarks := Counter[str]())) as frames:
        if scale := job.depth_scale:
            frames = on_fixed_scale(frames, scale, was_given=bool(job.options.depth_range))
        write_pipe(reported(frames), job.info)
    findings = [in_words(scale)] if scale else []
    return _Outcome(job, _at_least_one(next(counter) - 1, job), 0, findings + job.outputs.findings(remarks))


def _in_segments(job: Job, on_progress: OnProgress) -> _Outcome:
    path, work = job.options.path, work_folder_for(job.options.path)
    with work.claimed() as drafts:
        record, kind = begin_or_resume(work, job)
        resumed, remarks = record.get("finished") or work.done(), Counter[str]()
        with _saying_what_is_kept(work):
            job = job.prepared(kind, on_progress)
            destination = destination_for(job, work, ToDepthVideo if job.depth_scale else ToVideo)
            if "finished" not in record:
                with write_errors(path):
                    destination.try_out(drafts)
                writer = SegmentWriter(job, destination, work, drafts)
                remarks = _write_missing(writer, _reporter(job, on_progress))
                record["finished"] = _at_least_one(work.done(), job)
                with write_errors(path):
                    destination.join(work, drafts)
                work.write(record)
            else:
                check_piped_segments(work, job)
            findings = destination.findings(work) + job.outputs.findings(remarks)
            with write_errors(path):
                is_whole = destination.publish(work, job.span.frames[: record["finished"]])
                work.clear()
        if not is_whole:
            raise SteadyframeError(f"{path} was deleted, or some of it, before it was whole. Render it again.")
    return _Outcome(job, record["finished"], resumed, findings)


def _write_missing(writer: SegmentWriter, on_done: Callable[[int], None]) -> Counter[str]:
    job, work, frames, remarks = writer.job, writer.work, writer.job.span.frames, Counter[str]()
    if job.options.cluster.is_shared and work.missing(frames):
        remarks += share(writer, on_done)
    counter = itertools.count(work.done() + 1)
    for gap in work.missing(frames) or [frames[:0]]:
        remarks += writer(gap, lambda: on_done(next(counter)))
    if (gaps := work.missing(frames)) and not (job.outputs.pair.is_piped and gaps[0].stop == frames.stop):
        raise SteadyframeError(f"The segment from frame {gaps[0].start} has gone from {work.path}.")
    return remarks


def _at_least_one(count: int, job: Job) -> int:
    if not count:
        raise SteadyframeError(f"Standard input ends before {option('start', job.options.start)}.")
    return count


@contextmanager
def _saying_what_is_kept(work: WorkFolder) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if (done := work.done()) and not isinstance(error, AnotherRender):
            error.add_note(f"{done} frames are kept in {work.path}, and the same command goes on from there.")
        raise
