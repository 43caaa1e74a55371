"""Scale the output to a height."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from steadyframe.image.pixels import Pixels, in_fours
from steadyframe.kinds.kind import Kind
from steadyframe.media.clip import ClipFrame
from steadyframe.render.job import Job


def at_height(job: Job, height: int | None) -> Job:
    """The width follows, to the nearest even number, which every codec takes."""
    if height in (None, job.info.height):
        return job
    assert height is not None
    width = max(2, 2 * round(job.info.width * height / job.info.height / 2))
    return replace(
        job, frames=partial(_scaled, job, (width, height)), info=replace(job.info, width=width, height=height)
    )


def _scaled(job: Job, size: tuple[int, int], kind: Kind, stretch: range) -> Generator[ClipFrame, None, None]:
    if kind.palette:  # there is no label between two labels
        method = cv2.INTER_NEAREST_EXACT
    elif size[1] < job.info.height:
        method = cv2.INTER_AREA
    else:  # cubic is sharper, but overshoots, which only a picture's clipping makes harmless
        method = cv2.INTER_CUBIC if kind.has_look and not kind.linear else cv2.INTER_LINEAR

    def scale(planes: Pixels) -> Pixels:
        return in_fours(lambda some: np.asarray(cv2.resize(some, size, interpolation=method)), np.atleast_3d(planes))

    with closing(job.frames(kind, stretch)) as frames:
        for frame in frames:
            alpha = None if frame.alpha is None else scale(frame.alpha)[..., 0].clip(0, 1)
            labels = None if frame.labels is None else scale(frame.labels)
            yield replace(frame, pixels=scale(frame.pixels), alpha=alpha, labels=labels)
