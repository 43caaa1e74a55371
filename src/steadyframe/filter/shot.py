"""The frames between two cuts. Nothing is carried from one shot to another."""

from collections.abc import Iterator, Sequence

from steadyframe.filter.depth import DepthFilter
from steadyframe.filter.keyframes import KeyFollower
from steadyframe.filter.motion import Scene, Step
from steadyframe.filter.strength import Schedule
from steadyframe.filter.tones import ToneFilter
from steadyframe.filter.votes import VoteFilter
from steadyframe.image.pixels import Pixels
from steadyframe.kinds.planes import Nature, Planes


class Shot:
    def __init__(self, natures: Sequence[Nature], schedule: Schedule, start: int, *, has_source: bool) -> None:
        self._filters = [
            VoteFilter(schedule)
            if nature is Nature.VOTES
            else DepthFilter(schedule)
            if nature is Nature.VALUES
            else ToneFilter(nature, schedule, has_source=has_source)
            for nature in natures
        ]
        self._keys = KeyFollower()
        self._size, self._next, self._end = schedule.block, start, start
        self._blocks: list[Iterator[Planes]] = []
        self._block_end = start

    @property
    def waiting(self) -> int:
        return self._end - self._next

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
