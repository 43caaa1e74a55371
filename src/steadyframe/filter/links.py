"""How one frame leads to the next: the source's motion, how far to trust it, and what changed along it."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from steadyframe.image.cuts import is_cut
from steadyframe.image.flow import estimate_flow, guide_of, pull, reversed_flow, stays_inside
from steadyframe.image.pixels import Pixels, resized

_GUIDE_PIXELS = 100_000
_HALF_TRUSTED_MISMATCH = 0.1
_HALF_TRUSTED_STRAY_PX = 1.0
_SAMPLE_STEP = 3


class Route(NamedTuple):
    """The way from a frame to a neighbour, at the guide's size."""

    flow: Pixels
    trust: Pixels
    """(H, W, 1): 1 where the source and the way back agree with the flow, falling to 0 where they do not."""


class Changes(NamedTuple):
    """A sample of pixels followed from one frame to the next, one to a row."""

    trust: Pixels
    source_change: Pixels
    before: Pixels
    after: Pixels


class Link(NamedTuple):
    back: Route
    ahead: Route
    changes: Changes


@dataclass(frozen=True)
class Linked:
    source: Pixels
    processed: Pixels
    link: Link | None
    """To the frame before. None where a shot starts."""


class _Small(NamedTuple):
    guide: Pixels
    source: Pixels
    processed: Pixels


def link_frames(pairs: Iterable[tuple[Pixels, Pixels]], *, linear_source: bool) -> Iterator[Linked]:
    """Takes (source, processed) for each frame."""
    earlier = None
    for source, processed in pairs:
        small_source = guide_of(source, _GUIDE_PIXELS)
        guide = guide_of(np.sinh(small_source), _GUIDE_PIXELS, linear=True) if linear_source else small_source
        later = _Small(guide, small_source, resized(processed, guide.shape[1::-1]))
        yield Linked(source, processed, earlier and _link(earlier, later))
        earlier = later


def _link(earlier: _Small, later: _Small) -> Link | None:
    flow = estimate_flow(later.guide, earlier.guide, quick=True)
    if is_cut(later.guide, earlier.guide, flow):
        return None
    reverse = reversed_flow(flow)
    back = _route(later.guide, earlier.guide, flow, reverse)
    ahead = _route(earlier.guide, later.guide, reverse, flow)
    pictures = (back.trust, later.source - pull(earlier.source, flow), pull(earlier.processed, flow), later.processed)
    samples = (picture[::_SAMPLE_STEP, ::_SAMPLE_STEP].reshape(-1, picture.shape[2]) for picture in pictures)
    return Link(back, ahead, Changes(*samples))


def _route(guide: Pixels, other: Pixels, flow: Pixels, reverse: Pixels) -> Route:
    difference = guide - pull(other, flow, cv2.INTER_LINEAR)
    mismatch = _squared_length(difference) / (3 * _HALF_TRUSTED_MISMATCH**2)
    # A dark or flat source agrees with any flow. But at an occlusion, going there and back does not end at the start.
    stray = flow + pull(reverse, flow, cv2.INTER_LINEAR)
    doubt = mismatch + _squared_length(stray) / _HALF_TRUSTED_STRAY_PX**2
    trust = np.exp2(-np.asarray(cv2.GaussianBlur(doubt, (0, 0), 1), np.float32))
    return Route(flow, (trust * stays_inside(flow, margin_px=-0.5))[..., None])


def _squared_length(vectors: Pixels) -> Pixels:
    return np.asarray(functools.reduce(np.add, cv2.split(vectors * vectors)), np.float32)
