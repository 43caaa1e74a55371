"""The broad stage: a smooth gain and offset, carried far along the motion. It blurs nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from steadyframe.filter.coupling import Coupling, ToneEstimate, couplings_with_source, solve
from steadyframe.filter.fine import away_from_movers
from steadyframe.filter.maths import size_of
from steadyframe.filter.motion import Step
from steadyframe.filter.strength import HISTORY
from steadyframe.filter.tone_change import ToneFlicker
from steadyframe.image.pixels import Pixels, blurred, resized

_SURROUNDINGS_SIGMA = 6.0
_ONE = np.ones((1, 1, 1), np.float32)
_UNCHANGED = ToneEstimate(0 * _ONE, _ONE)


class Link(NamedTuple):
    """The motion and the flicker between a frame and the one before."""

    step: Step
    flicker: ToneFlicker


@dataclass
class BroadStage:
    """Finds the corrections of one shot, a block of frames at a time."""

    _history: list[ToneFlicker] = field(default_factory=list)
    _whole: ToneEstimate | None = None
    _regional: ToneEstimate | None = None

    def corrections(self, links: Sequence[Link | None], done: int, strength: float, margin: float) -> list[Pixels]:
        """One for each waiting frame. The first `done` are final. Only a shot's first frame has no link.

        `margin` is as for the fine stage.
        """
        flickers = [link.flicker for link in links if link]
        if not flickers:
            self._whole = self._regional = _UNCHANGED
            return [_UNCHANGED.value]
        whole, regional = (each[-len(flickers) :] for each in self._couplings(self._history + flickers, strength))
        steps = (link.step for link in links if link)
        regional = [_along(step, coupling, margin) for step, coupling in zip(steps, regional, strict=True)]
        start, wanted = [None] * (len(links) - len(flickers)), [_UNCHANGED] * len(links)
        everywhere, whole_pasts = solve(wanted, [*start, *whole], self._whole)
        here, regional_pasts = solve(wanted, [*start, *regional], self._regional)
        self._whole, self._regional = whole_pasts[done - 1], regional_pasts[done - 1]
        self._history = (self._history + flickers[: done - len(start)])[-HISTORY:]
        return [one + other for one, other in zip(everywhere, here, strict=True)]

    def _couplings(self, flickers: list[ToneFlicker], strength: float) -> tuple[list[Coupling], list[Coupling]]:
        whole, regional = [one.whole for one in flickers], [one.regional for one in flickers]
        return couplings_with_source(whole, strength), couplings_with_source(regional, strength)


def _along(step: Step, coupling: Coupling, margin: float) -> Coupling:
    """Near a moving thing, what a style draws around it would pass for a change of tone. The surroundings' is used."""
    shift = coupling.shift
    if margin:
        away = resized(away_from_movers(step.back.trust, step.back.flow, margin), size_of(shift))
        around = blurred(away * shift, _SURROUNDINGS_SIGMA) / (blurred(away, _SURROUNDINGS_SIGMA) + 0.01)
        shift = around + away * (shift - around)
    return Coupling(shift, coupling.stiffness, step.grid_flows)


def correct(planes: Pixels, correction: Pixels) -> None:
    """In place. Since the correction is a gain as well as an offset, it steps where the picture does: no halo."""
    if correction.size == 1:  # a shot's first frame, with no neighbour yet
        return
    log_gain, offset = np.split(correction, 2, axis=2)
    planes *= resized(np.exp(log_gain), size_of(planes))
    planes += resized(offset * np.exp(log_gain / 2), size_of(planes))
