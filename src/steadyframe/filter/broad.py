"""The broad stage: a smooth gain and offset, carried far along the motion. It blurs nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from steadyframe.filter import springs
from steadyframe.filter.chain import Belief, solve
from steadyframe.filter.flicker import Flicker
from steadyframe.filter.maths import size_of
from steadyframe.filter.scene import Step
from steadyframe.image.pixels import Pixels, resized

Link = tuple[Step, Flicker]

HISTORY = 16
"""The steps gone by that count toward how much flicker there is."""
_ONE = np.ones((1, 1, 1), np.float32)
_UNCHANGED = Belief(0 * _ONE, _ONE)


@dataclass
class Broad:
    """For one shot."""

    has_source: bool
    _history: list[Flicker] = field(default_factory=list)
    _whole: Belief | None = None
    _regional: Belief | None = None

    def corrections(self, links: Sequence[Link | None], done: int, strength: float) -> list[Pixels]:
        """For the frames that wait, of which the first `done` then leave. Only a shot's first frame has no link."""
        flickers = [link[1] for link in links if link]
        if not flickers:
            self._whole = self._regional = _UNCHANGED
            return [_UNCHANGED.value]
        tie = springs.with_source if self.has_source else springs.without_source
        whole, regional = (each[-len(flickers) :] for each in tie(self._history + flickers, strength))
        flows = (link[0].grid_flows for link in links if link)
        regional = [spring._replace(flows=pair) for spring, pair in zip(regional, flows, strict=True)]
        start, wanted = [None] * (len(links) - len(flickers)), [_UNCHANGED] * len(links)
        everywhere, whole_pasts = solve(wanted, [*start, *whole], self._whole)
        here, regional_pasts = solve(wanted, [*start, *regional], self._regional)
        self._whole, self._regional = whole_pasts[done - 1], regional_pasts[done - 1]
        self._history = (self._history + flickers[: done - len(start)])[-HISTORY:]
        return [one + other for one, other in zip(everywhere, here, strict=True)]


def correct(planes: Pixels, correction: Pixels) -> None:
    """In place. Since the correction is a gain as well as an offset, it steps where the picture does: no halo."""
    if correction.size == 1:  # no step has been seen that could say anything
        return
    log_gain, offset = np.split(correction, 2, axis=2)
    planes *= resized(np.exp(log_gain), size_of(planes))
    planes += resized(offset * np.exp(log_gain / 2), size_of(planes))
