"""Decide whether the segments in a work folder belong to this render."""

import json
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from steadyframe.errors import SteadyframeError, option
from steadyframe.kinds.kind import Kind
from steadyframe.media.times import seconds_in
from steadyframe.render.delivery import Delivery
from steadyframe.render.job import Job
from steadyframe.render.work_folder import WorkFolder
from steadyframe.storage import check_output, differences

_SAME_SAMPLE = 0.01
"""Of its largest value. Another device rounds differently."""


def begin_or_resume(work: WorkFolder, job: Job, delivery: Delivery) -> dict[str, Any]:
    """The render's record: the stored one if this is the same render, and a new one if there is none."""
    settings = {**job.settings, "kind": job.kind.name, "fps": float(job.info.rate), "length": job.length}
    for name, time in (("start", delivery.start), ("end", delivery.end)):
        settings[name] = None if time is None else float(seconds_in(time, name))
    settings |= {"height": delivery.height, "codec": delivery.codec, "quality": delivery.quality}
    record: dict[str, Any] = {"settings": settings, "kind": asdict(job.kind), "sample": job.sample}
    record = json.loads(json.dumps(record, default=np.generic.item))  # an option may be one of NumPy's numbers
    stored, segments = work.read(), work.segments()
    # A render goes on whatever was saved into its folder meanwhile, and if the video in its way is its own.
    goes_on = stored is not None and (bool(segments) if "finished" in stored else delivery.to_folder)
    check_output(delivery.output, force=delivery.force or goes_on, folder=delivery.to_folder)
    if stored and segments:
        changes = _changes(stored, record, work, job)
        if not changes:
            return stored
        if not delivery.force:
            raise SteadyframeError(
                f"{work.path} holds part of another render: {changes}. Go on with that one, choose another output, "
                f"or pass {option('force', True)} to start again."
            )
        work.clear()
    work.write(record)
    return record


def kind_in(record: dict[str, Any], probed: Kind) -> Kind:
    """As the first run found it, since a model need not give quite the same twice."""
    return replace(probed, **{name: _frozen(value) for name, value in record["kind"].items()})


def _changes(stored: dict[str, Any], now: dict[str, Any], work: WorkFolder, job: Job) -> str:
    if changes := differences(stored["settings"], now["settings"]):
        return changes
    old, new = np.array(stored["sample"]), np.array(now["sample"])
    if old.size and new.size and (old.size != new.size or np.abs(old - new).max() > _SAME_SAMPLE * np.abs(old).max()):
        return "the model differed"
    return "the source differed" if any(job.checksum(one.frames) != one.checksum for one in work.segments()) else ""


def _frozen(value: object) -> object:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
