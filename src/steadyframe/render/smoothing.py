"""Filter a stretch of a clip so that it comes out as it would in the whole."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from typing import TypeVar

from steadyframe.filter.deflicker import Deflicker
from steadyframe.image.pixels import Pixels
from steadyframe.kinds.kind import Kind
from steadyframe.media.clip import ClipFrame

Carried = TypeVar("Carried")


def warm_up_for(amount: float) -> int:
    return Deflicker(smooth=amount).warm_up


def smoothed(
    read: Callable[[range], Generator[tuple[Pixels | None, Pixels, Carried], None, None]],
    stretch: range,
    kind: Kind,
    amount: float,
    *,
    linear_source: bool,
    looks: Mapping[int, Pixels] | None = None,
) -> Generator[tuple[Pixels, Carried], None, None]:
    """`read` gives each source, its output and anything else, and stops at the clip's end. This gives the steadied
    output with that."""
    first = max(0, stretch.start - warm_up_for(amount))
    engine = Deflicker(kind, smooth=amount, start=first, linear_source=linear_source, looks=looks)
    waiting: deque[Carried] = deque()

    def steady() -> Iterator[Pixels]:
        for source, output, carried in items:
            waiting.append(carried)
            yield from engine.push(source, output)
        yield from engine.drain()

    with closing(read(range(first, stretch.stop + engine.delay))) as items:
        done = ((output, waiting.popleft()) for output in steady())
        yield from itertools.islice(done, stretch.start - first, stretch.stop - first)


def without_pixels(frame: ClipFrame) -> ClipFrame:
    """Its time and its alpha, which are all that need wait beside the filter."""
    return replace(frame, pixels=frame.pixels[:0, :0].copy(), labels=None)
