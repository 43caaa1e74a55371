"""Whether a clip's alpha is in use. Many files have the channel, and fill it with ones."""

import itertools
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace

import numpy as np

from steadyframe.errors import warn
from steadyframe.media.clip import Clip, ClipInfo
from steadyframe.media.frame import ClipFrame

_PIXELS_SEARCHED = 50_000_000
_PLACES = 8
_OPAQUE = 0.99  # lossy codecs, and widening from 10 bits, leave ones a little short


def with_alpha_checked(clip: Clip) -> ClipInfo:
    """A small clip is searched whole, and a large one in stretches from its first frame to its last."""
    info = clip.info
    if not info.alpha:
        return info
    length = max(1, _PIXELS_SEARCHED // (info.width * info.height * _PLACES))
    if info.frames <= length * _PLACES:
        starts, length = [0], info.frames
    else:
        starts = [int(start) for start in np.linspace(0, info.frames - length, _PLACES)]
    for start in starts:
        with closing(clip.frames(start)) as frames:
            if _any_see_through(itertools.islice(frames, length)):
                return info
    return replace(info, alpha=False)


def as_described(frame: ClipFrame, info: ClipInfo) -> ClipFrame:
    """Every frame of a clip has alpha, or none has."""
    if info.alpha:
        return replace(frame, alpha=np.ones(frame.pixels.shape[:2], np.float32)) if frame.alpha is None else frame
    if _any_see_through([frame]):
        warn(f"{info.path} is opaque where it was sampled, so the alpha that some of its frames have is dropped.")
    return replace(frame, alpha=None)


def _any_see_through(frames: Iterable[ClipFrame]) -> bool:
    return any(frame.alpha is not None and frame.alpha.min() < _OPAQUE for frame in frames)
