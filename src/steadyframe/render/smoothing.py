"""Filter a stretch of a clip so that it comes out as it would in the whole."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import TypeVar

from steadyframe.filter.filter import LOOKAHEAD, smooth
from steadyframe.filter.links import link_frames
from steadyframe.image.pixels import Pixels
from steadyframe.kinds.kind import Kind
from steadyframe.kinds.light import Light
from steadyframe.render.pipeline import ahead

Carried = TypeVar("Carried")


def warm_up_for(amount: float) -> int:
    return 4 * LOOKAHEAD if amount else 0


def smoothed(
    read: Callable[[range], Generator[tuple[Pixels, Pixels, Carried], None, None]],
    stretch: range,
    kind: Kind,
    amount: float,
    *,
    linear_source: bool,
) -> Generator[tuple[Pixels, Carried], None, None]:
    """`read` gives each source, its output and anything else, and stops at the clip's end. This gives the steadied
    output with that."""
    if amount == 0:
        with closing(read(stretch)) as items:
            yield from ((output, carried) for _, output, carried in items)
        return
    wider = range(max(0, stretch.start - warm_up_for(amount)), stretch.stop + LOOKAHEAD)
    waiting: deque[tuple[Pixels, Carried]] = deque()

    def inputs() -> Iterator[tuple[Pixels, Pixels]]:
        for source, output, carried in items:
            waiting.append((output, carried))
            yield Light().to_planes(source) if linear_source else source, kind.to_planes(output)

    with closing(read(wider)) as items, ahead(link_frames(inputs(), linear_source=linear_source), LOOKAHEAD) as linked:
        steady = ((planes, *waiting.popleft()) for planes in smooth(linked, amount))
        for planes, output, carried in itertools.islice(
            steady, stretch.start - wider.start, stretch.stop - wider.start
        ):
            yield kind.from_planes(planes, output), carried
