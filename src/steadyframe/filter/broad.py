"""The broad stage: a smooth gain and offset, carried far along the motion. It blurs nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from steadyframe.filter.blind import springs_without_source
from steadyframe.filter.chain import Belief, Spring, solve
from steadyframe.filter.flicker import Flicker
from steadyframe.filter.maths import size_of
from steadyframe.filter.scene import Step
from steadyframe.filter.springs import springs_with_source
from steadyframe.image.pixels import Pixels, resized

HISTORY = 16
"""The steps gone by that count toward how much flicker there is."""
_ONE = np.ones((1, 1, 1), np.float32)
_UNCHANGED = Belief(0 * _ONE, _ONE)


class Link(NamedTuple):
    step: Step
    flicker: Flicker


@dataclass
class Broad:
    """For one shot."""

    has_source: bool
    _history: list[Flicker] = field(default_factory=list)
    _whole: Belief | None = None
    _regional: Belief | None = None

    def corrections(self, links: Sequence[Link | None], done: int, strength: float) -> list[Pixels]:
        """For the frames that wait, of which the first `done` then leave. Only a shot's first frame has no link."""
        flickers = [link.flicker for link in links if link]
        if not flickers:
            self._whole = self._regional = _UNCHANGED
            return [_UNCHANGED.value]
        whole, regional = (each[-len(flickers) :] for each in self._springs(self._history + flickers, strength))
        flows = (link.step.grid_flows for link in links if link)
        regional = [spring._replace(flows=pair) for spring, pair in zip(regional, flows, strict=True)]
        start, wanted = [None] * (len(links) - len(flickers)), [_UNCHANGED] * len(links)
        everywhere, whole_pasts = solve(wanted, [*start, *whole], self._whole)
        here, regional_pasts = solve(wanted, [*start, *regional], self._regional)
        self._whole, self._regional = whole_pasts[done - 1], regional_pasts[done - 1]
        self._history = (self._history + flickers[: done - len(start)])[-HISTORY:]
        return [one + other for one, other in zip(everywhere, here, strict=True)]

    def _springs(self, flickers: list[Flicker], strength: float) -> tuple[list[Spring], list[Spring]]:
        whole, regional = [one.whole for one in flickers], [one.regional for one in flickers]
        if self.has_source:
            return springs_with_source(whole, strength), springs_with_source(regional, strength)
        return springs_without_source(whole, regional, strength)


def correct(planes: Pixels, correction: Pixels) -> None:
    """In place. Since the correction is a gain as well as an offset, it steps where the picture does: no halo."""
    if correction.size == 1:  # no step has been seen that could say anything
        return
    log_gain, offset = np.split(correction, 2, axis=2)
    planes *= resized(np.exp(log_gain), size_of(planes))
    planes += resized(offset * np.exp(log_gain / 2), size_of(planes))
