"""Deinterlace the frames that are marked as interlaced, wherever in a clip they come."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import av

from steadyframe.errors import warn
from steadyframe.media.video_frames import filter_graph, layout_of

Numbered = tuple[int, av.VideoFrame]


def progressive(frames: Iterable[Numbered], path: Path) -> Iterator[Numbered]:
    """A frame for each frame. Each depends on its two neighbours alone, so reading can begin anywhere."""
    before, warned = None, False
    for own, after in itertools.pairwise(itertools.chain(frames, [None])):
        assert own is not None
        index, frame = own
        if frame.interlaced_frame and not warned:
            warn(f"{path} is interlaced, so it is deinterlaced with bwdif.")
            warned = True
        yield index, _deinterlaced(before, frame, after[1] if after else None) if frame.interlaced_frame else frame
        before = frame


def _deinterlaced(before: av.VideoFrame | None, frame: av.VideoFrame, after: av.VideoFrame | None) -> av.VideoFrame:
    before, after = (one if one and layout_of(one) == layout_of(frame) else None for one in (before, after))
    graph = filter_graph(frame, ("bwdif", "mode=send_frame"))
    for one in [*filter(None, (before, frame, after)), None]:
        graph.vpush(one)
    if before:
        graph.vpull()
    return graph.vpull()
