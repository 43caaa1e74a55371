"""Put a render away a segment at a time, and decide whether the segments of an earlier run belong to this one."""

import itertools
import json
import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from steadyframe.errors import SteadyframeError, option
from steadyframe.kinds.detect import KINDS
from steadyframe.kinds.kind import Kind
from steadyframe.media.clip import ClipFrame, frame_rate
from steadyframe.render.destinations import Destination, unlike_version_1
from steadyframe.render.job import Job
from steadyframe.render.pair import prefetched
from steadyframe.render.work_folder import Segment, WorkFolder
from steadyframe.storage import check_output, differences, write_errors

MOST_FRAMES = 250
"""x264 would begin afresh with a keyframe after so many anyway."""
MOST_SECONDS = 30

_SAME_SAMPLE = 0.01
"""Of its largest value. Another device rounds differently."""


class AnotherRender(SteadyframeError):
    """The segments in a work folder are not this render's."""


@dataclass(frozen=True)
class SegmentWriter:
    """It is pickled for workers."""

    job: Job
    destination: Destination
    work: WorkFolder
    drafts: Path

    def __call__(self, span: range, on_frame: Callable[[], object]) -> Counter[str]:
        """The stages run on across the joins, which therefore cost no warm-up. Returns their remarks, counted."""
        remarks = Counter[str]()
        with prefetched(self.job.frames(span, remarks) if span else ()) as frames:
            first, opening = span.start, next(frames, None)
            check_piped_segments(self.work, self.job)
            while opening is not None:
                part = _Part(itertools.chain([opening], frames), self.drafts, on_frame)
                with write_errors(self.work.path):
                    draft = self.destination.write_segment(self.drafts / secrets.token_hex(4), first, part)
                    made = range(first, first + part.count)
                    self.work.keep(draft, made, self.job.checksum(made))
                if part.failure:
                    raise part.failure
                first, opening = made.stop, next(frames, None)
        return remarks


class _Part:
    """The frames of one segment. An error in making them only ends it, so that those before the error are kept."""

    def __init__(self, frames: Iterator[ClipFrame], drafts: Path, on_frame: Callable[[], object]) -> None:
        self._frames, self._drafts, self._on_frame = frames, drafts, on_frame
        self.count = 0
        self.failure: BaseException | None = None

    def __iter__(self) -> Iterator[ClipFrame]:
        deadline = time.monotonic() + MOST_SECONDS
        try:
            for frame in self._frames:
                self.count += 1
                yield frame
                self._on_frame()
                if not self._drafts.exists():
                    raise SteadyframeError(f"{self._drafts} was removed during the render.")
                if self.count == MOST_FRAMES or time.monotonic() > deadline:
                    return
        except (Exception, KeyboardInterrupt) as error:
            self.failure = error


def begin_or_resume(work: WorkFolder, job: Job) -> tuple[dict[str, Any], Kind]:
    """The render's record and its kind. If it goes on, that is the kind that its first run found."""
    options, settings = job.options, dict(job.identity())
    record: dict[str, Any] = {"sample": settings.pop("sample", []), "settings": settings}
    record["kind"] = asdict(job.outputs.kind)
    record = json.loads(json.dumps(record, default=np.generic.item))  # an option may be one of NumPy's numbers
    stored, segments = work.read(), work.segments()
    # A render goes on whatever was saved into its folder meanwhile, and if the video in its way is its own.
    goes_on = stored is not None and (bool(segments) if "finished" in stored else options.to_folder)
    check_output(options.path, force=options.force or goes_on, folder=options.to_folder)
    if stored and segments:
        if not (changes := _changes(stored, record, segments, job)):
            stored["settings"] = record["settings"] | stored["settings"]  # with any fingerprints that it lacked
            work.write(stored)
            fields = {name: _frozen(value) for name, value in stored["kind"].items()}
            return stored, KINDS[stored["settings"]["kind"]](**fields)
        if not options.force:
            raise _another_render(work, changes)
        work.clear()
    work.write(record)
    return record, job.outputs.kind


def check_piped_segments(work: WorkFolder, job: Job) -> None:
    """A pipe can be held against what was kept only once it has been read that far, and then it cannot start again."""
    if not job.outputs.pair.is_piped or all(_matches(segment, job) for segment in work.segments()):
        return
    if not job.options.force:
        raise _another_render(work, "the source differed")
    work.clear()
    raise SteadyframeError(
        f"{work.path} held part of a render of another stream, and has been emptied. Run the same command again."
    )


def _changes(stored: dict[str, Any], now: dict[str, Any], segments: list[Segment], job: Job) -> str:
    unnamed = {} if job.options.kind else {"kind": stored["settings"]["kind"]}
    if job.options.start is None and frame_rate(stored["settings"]["fps"]) == job.info.rate:
        unnamed["fps"] = stored["settings"]["fps"]  # version 1 took 23.976 as it was typed
    if changes := differences(stored["settings"], now["settings"] | unnamed):
        return changes
    if any(segment.is_sampled for segment in segments) and (reason := unlike_version_1(job)):
        return reason
    old, new = np.array(stored["sample"]), np.array(now["sample"])
    if old.size and new.size and (old.size != new.size or np.abs(old - new).max() > _SAME_SAMPLE * np.abs(old).max()):
        return "the model differed"
    pair = job.outputs.pair
    at_hand = min(clip.info.frames for clip in pair.clips)
    known = (one for one in segments if not pair.is_piped or job.outputs.inputs_of(one.frames).stop <= at_hand)
    return "" if all(_matches(segment, job) for segment in known) else "the source differed"


def _matches(segment: Segment, job: Job) -> bool:
    return segment.checksum == (job.sampled_checksum if segment.is_sampled else job.checksum)(segment.frames)


def _another_render(work: WorkFolder, changes: str) -> SteadyframeError:
    return AnotherRender(
        f"{work.path} holds part of another render: {changes}. Go on with that one, choose another output, "
        f"or pass {option('force', True)} to start again."
    )


def _frozen(value: object) -> object:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
