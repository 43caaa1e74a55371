"""The frames between two cuts. Nothing is carried from one shot to another."""

from collections.abc import Iterator, Sequence

from steadyframe.filter.depth import DepthFilter
from steadyframe.filter.keyframes import KeyFollower
from steadyframe.filter.motion import Scene, Step
from steadyframe.filter.sourceless import Footage, SourcelessFilter
from steadyframe.filter.strength import Schedule
from steadyframe.filter.tones import ToneFilter
from steadyframe.filter.votes import VoteFilter
from steadyframe.image.pixels import Pixels
from steadyframe.kinds.planes import Nature, Planes


class Shot:
    def __init__(self, natures: Sequence[Nature], schedule: Schedule, start: int, footage: Footage | None) -> None:
        self._filters = [_filter_for(nature, schedule, footage) for nature in natures]
        self._keys = KeyFollower()
        self._size, self._next, self._end = schedule.block, start, start
        self._blocks: list[Iterator[Planes]] = []
        self._block_end = start

    @property
    def waiting(self) -> int:
        return self._end - self._next

    @property
    def remarks(self) -> tuple[str, ...]:
        """On the frame that was taken last."""
        return self._filters[0].remarks if isinstance(self._filters[0], SourcelessFilter) else ()

    def add(self, parts: Sequence[Planes], scene: Scene, step: Step | None, look: Pixels | None) -> None:
        held = parts[0]._replace(values=self._keys.held(parts[0], scene, step, self._end, look))
        for one, planes in zip(self._filters, [held, *parts[1:]], strict=True):
            one.add(planes, scene, step)
        self._end += 1

    def take(self) -> list[Planes]:
        """The oldest waiting frame. Blocks end at the same frames of the clip wherever the filter was started."""
        if self._next == self._block_end:
            self._block_end = min(self._end, (self._next // self._size + 1) * self._size)
            self._blocks = [
                one.take(self._block_end - self._next, keyed=self._keys.is_holding) for one in self._filters
            ]
        self._next += 1
        return [next(block) for block in self._blocks]


def _filter_for(
    nature: Nature, schedule: Schedule, footage: Footage | None
) -> VoteFilter | DepthFilter | SourcelessFilter | ToneFilter:
    """`footage` is None where there is a source."""
    if nature is Nature.VOTES:
        return VoteFilter(schedule)
    if nature is Nature.VALUES:
        return DepthFilter(schedule)
    return SourcelessFilter(schedule, footage) if footage else ToneFilter(nature, schedule)
