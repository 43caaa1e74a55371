"""The frames between two cuts. Nothing is carried from one shot to another."""

from collections.abc import Iterator, Sequence

from steadyframe.filter.depth import DepthFilter
from steadyframe.filter.keyframes import KeyFollower, KeyTarget
from steadyframe.filter.motion import Scene, Step
from steadyframe.filter.sourceless import Footage, SourcelessFilter
from steadyframe.filter.strength import Schedule
from steadyframe.filter.tones import ToneFilter
from steadyframe.filter.votes import VoteFilter
from steadyframe.kinds.planes import Nature, Planes


class Shot:
    def __init__(self, natures: Sequence[Nature], schedule: Schedule, start: int, footage: Footage | None) -> None:
        self._filters = [_filter_for(nature, schedule, footage) for nature in natures]
        self._keys = [KeyFollower(part) for part in range(len(natures))]
        self._keyed_until = start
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

    def add(self, parts: Sequence[Planes], scene: Scene, step: Step | None, target: KeyTarget | None) -> None:
        is_key = target is not None and target.exact is not None
        for one, keys, planes in zip(self._filters, self._keys, parts, strict=True):
            values = keys.followed(planes, scene, step, self._end, target)
            one.add(planes._replace(values=values, is_key=is_key), scene, step)
        self._end += 1
        if self._keys[0].holds_tone:
            self._keyed_until = self._end

    def take(self) -> list[Planes]:
        """The oldest waiting frame. Blocks end at the same frames of the clip wherever the filter was started."""
        if self._next == self._block_end:
            self._block_end = min(self._end, (self._next // self._size + 1) * self._size)
            self._blocks = [
                one.take(self._block_end - self._next, keyed=self._next < self._keyed_until) for one in self._filters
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
    return SourcelessFilter(schedule, footage) if footage else ToneFilter(schedule)
