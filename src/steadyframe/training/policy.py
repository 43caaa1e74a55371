"""Which weights a run may return, and how it steers toward them. Figures go in, and decisions come out."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from steadyframe.kinds.comparison import Bound, Comparison
from steadyframe.training.settings import Settings

# What weights have to show.
_LEAST_GAIN = 1.05
_LEAST_MARGIN = 0.02  # inside each limit, since a model keeps less on other clips than on the images held out
_MOST_DEMANDED = 0.95  # of the model's work: any training at all costs some of it
_FREE_SHARE, _FULL_GAIN = 0.4, 2.0
"""Of the fidelity that may be spent, any gain buys this share, and one of so many times buys it all."""
_WORST_TIMES = 2.5  # how many times as much one image or class may lose as the mean
_KEPT_WHEN_STEADY, _LEAST_GAIN_WHEN_STEADY, _MOST_DRIFT_WHEN_STEADY = 0.96, 2.0, 0.2

# Steering alpha, by proportional control of its log odds.
_AIMED_MARGIN = 0.06
_CONTROL_GAIN, _LARGEST_MOVE = 6.0, 0.5
_LEAST_ALPHA, _MOST_ALPHA = 0.25, 0.997

# Backing off. A lower alpha undoes fading, but does not bring back what a model has forgotten.
_MOST_FADED_PAST_LIMIT, _MOST_CHANGED_PAST_LIMIT = 0.3, 0.07
_RUINED_GAIN = 0.7
_RATE_DIVISOR, _MOST_BACK_OFFS = 3.0, 6
_RATE_RISE, _RECOVERED_SHARE = 1.25, 0.7  # at each check with fidelity to spare, up to this share of what was too high
_GRACE_SHARE = 0.25  # of a run, before it can be given up

# Choosing at the end.
_BLENDS = (0.85, 0.7, 0.55, 0.4)
_TRIES_ON_THE_CLIP = 3


class Kept(NamedTuple):
    """How much of one thing a model has kept in one image."""

    share: float
    what: str


class Scores(NamedTuple):
    """A model beside its original, on one set of frames under a synthetic motion."""

    comparison: Comparison
    drift: float = 0.0
    """The RMS difference between their outputs, as a share of the original's contrast."""
    to_targets: tuple[Comparison, Comparison] | None = None
    """The original and then the model, each beside the true targets."""
    error_reduction: float = 1.0
    """The original's warping error over the model's."""
    worst: Kept | None = None


class Judgement(NamedTuple):
    comparison: Comparison
    gain: float
    """How many times steadier the model is, once fading is paid for."""
    tightest: Bound
    """Of all that the model has to keep, the one with least to spare."""


class Candidate(NamedTuple):
    """Weights that a run could return. By default, those that it ended with."""

    share: float = 1.0
    """Of the way to those from the original's. That line trades steadiness for fidelity smoothly."""
    step: int | None = None
    """If given, they are instead the last weights that passed a check, which was at this step."""


class Choice(NamedTuple):
    candidate: Candidate | None
    """None for the original's weights."""
    comparison: Comparison | None
    objection: str | None
    """To the last weights that were refused."""


@dataclass
class Position:
    """Where a run stands. Checkpoints store it under these names, with the weights and the optimizer."""

    alpha: float
    rate: float
    step: int = 0
    seconds: float = 0.0
    checked_share: float = 0.0
    losses: list[tuple[float, float]] = field(default_factory=list)
    """Of each step since the last check."""
    curve: list[dict[str, Any]] = field(default_factory=list)
    passed: dict[str, Any] | None = None
    """The last weights to which there was no objection."""
    passed_at_step: int = 0
    passed_gain: float = 0.0
    best_gain: float = 0.0
    objection: str | None = None
    """To the weights at the last check."""
    back_offs: int = 0
    backed_off_at_share: float = 0.0
    most_rate: float = 0.0
    """How far the rate may rise while there is fidelity to spare."""
    allowed_s: float | None = None
    """What is left of `minutes` for training."""
    gave_up: bool = False


@dataclass(frozen=True, kw_only=True)
class Policy:
    keep: float
    """The share of its work that the model has to keep."""
    least_gain: float = _LEAST_GAIN
    most_drift: float | None = None
    steers: bool = True
    """False if the user fixed alpha. The model may then fade, and need not gain."""
    colorizes: bool = False
    has_targets: bool = False

    @classmethod
    def of(cls, settings: Settings, *, flickers: bool, has_look: bool, colorizes: bool, has_targets: bool) -> "Policy":
        steers = settings.fixed_alpha is None
        usual = cls(keep=settings.detail_to_keep, steers=steers, colorizes=colorizes, has_targets=has_targets)
        if has_targets:
            return replace(usual, least_gain=1)
        if flickers or not steers:
            return usual
        # A model that hardly flickers has little to buy with its fidelity.
        return replace(
            usual,
            keep=usual.keep if colorizes else max(usual.keep, _KEPT_WHEN_STEADY),
            least_gain=_LEAST_GAIN_WHEN_STEADY,
            most_drift=_MOST_DRIFT_WHEN_STEADY if has_look else None,
        )

    def judgement(self, scores: Sequence[Scores]) -> Judgement:
        """The gain is that on the first set of frames. The limits hold on every set."""
        first = scores[0]
        if first.to_targets:
            original, trained = first.to_targets
            gain = first.error_reduction * min(1, trained.detail / original.detail) ** 2
        else:
            gain = self._gain(first.comparison)
        return Judgement(first.comparison, gain, _tightest([bound for one in scores for bound in self._bounds(one)]))

    def objection(self, now: Judgement | None) -> str | None:
        """Why these weights may not be returned, or None if they may."""
        if now is None:
            return "its output became NaN or infinite"
        if not self._holds(now.tightest, _LEAST_MARGIN):
            return now.tightest.finding
        if self.steers and not now.gain >= self.least_gain:
            return f"it is only {now.gain:.2f} times as steady, which is too little to show in a clip"
        if self.steers and not self.has_targets and now.tightest.spare < self._unearned(now.gain):
            return f"{now.tightest.finding}, which is too much to give for being {now.gain:.2f} times as steady"
        return None

    def objection_on_clip(self, comparison: Comparison | None) -> str | None:
        """The user's own clip needs no margin. It cannot judge a model that follows targets, since it has none."""
        if comparison is None or self.has_targets:
            return None
        if not self._holds(tightest := _tightest(self._fidelity(comparison)), 0):
            return f"on the clip {tightest.finding}"
        return "on the clip it is no steadier" if self.steers and self._gain(comparison) < 1 else None

    def after_check(self, before: Position, now: Judgement | None, done: float) -> tuple[Position, bool]:
        """The new position, and whether to go back to the last weights that passed. `done` is a share of the run."""
        position = replace(before, objection=self.objection(now), checked_share=done)
        if now and position.objection is None:
            position.passed_at_step, position.passed_gain = position.step, now.gain
        goes_back = now is None or (self.steers and _is_ruined(now))
        if now and not goes_back:
            position.best_gain = max(position.best_gain, now.gain)
            position.alpha = self._next_alpha(position.alpha, now) if self.steers else position.alpha
            if self.steers and done < 1 and self._spare(now) > 0 and position.rate < position.most_rate:
                position.rate = min(position.rate * _RATE_RISE, position.most_rate)
        else:
            position.most_rate = position.rate * _RECOVERED_SHARE if now else 0  # NaN leaves no margin to go by
            position.rate /= _RATE_DIVISOR
            position.back_offs, position.backed_off_at_share = position.back_offs + 1, done
        if self.steers and done < 1:
            position.gave_up = position.back_offs > _MOST_BACK_OFFS or self._is_going_nowhere(position, done)
        return position, goes_back

    def choose(
        self,
        position: Position,
        judge: Callable[[Candidate], Judgement | None],
        on_clip: Callable[[Candidate], Comparison | None],
    ) -> Choice:
        """The steadiest weights that pass on the held-out images and then on the clip. No more are judged."""
        objection = position.objection
        for candidate, now in itertools.islice(self._passing(position, judge), _TRIES_ON_THE_CLIP):
            if (fault := self.objection_on_clip(on_clip(candidate))) is None:
                return Choice(candidate, now.comparison, objection)
            objection = fault
        return Choice(None, None, objection)

    def _passing(
        self, position: Position, judge: Callable[[Candidate], Judgement | None]
    ) -> Iterator[tuple[Candidate, Judgement]]:
        """Steadiest first: the last weights, then ever weaker blends, with earlier weights placed by their gain."""

        def passing(candidates: list[Candidate]) -> Iterator[tuple[Candidate, Judgement]]:
            return ((one, now) for one in candidates if (now := judge(one)) and self.objection(now) is None)

        earlier = [Candidate(step=position.passed_at_step)] if position.objection and position.passed else []
        is_worth_blending = position.best_gain >= self.least_gain and position.backed_off_at_share < 1
        if not position.objection:
            yield from passing([Candidate()])
        for blend, now in passing([Candidate(share) for share in _BLENDS if is_worth_blending]):
            if now.gain < position.passed_gain:
                yield from passing(earlier)
                earlier = []
            yield blend, now
        yield from passing(earlier)

    def _gain(self, comparison: Comparison) -> float:
        """A colorizer's brightness is the source's, and would hide the gain in its colours."""
        return max(comparison.net_reduction, comparison.net_reduction_in_colour if self.colorizes else 0)

    def _bounds(self, scores: Scores) -> list[Bound]:
        if scores.to_targets:
            return [self._nearness_to_targets(*scores.to_targets)]
        bounds = self._fidelity(scores.comparison)
        if scores.worst:
            finding = f"in one image it keeps only {max(scores.worst.share, 0):.0%} of {scores.worst.what}"
            bounds.append(Bound(finding, 1 - (1 - scores.worst.share) / _WORST_TIMES - self.keep))
        if self.most_drift:  # a model can keep its contrast and still lose its tones
            finding = f"its pictures have moved by {scores.drift:.0%} of their contrast"
            bounds.append(Bound(finding, self.most_drift - scores.drift))
        return bounds

    def _fidelity(self, comparison: Comparison) -> list[Bound]:
        return [bound for bound in comparison.bounds(self.keep) if self.steers or not bound.is_fading]

    def _nearness_to_targets(self, original: Comparison, trained: Comparison) -> Bound:
        """The model need not be nearer to its targets than the original was, only not much further."""
        before, after = (_tightest(self._fidelity(one)).spare for one in (original, trained))
        spare = max(after, after - before + (1 - self.keep) / 2, trained.agreement - original.agreement)
        return Bound(f"it is further from its targets: {original.kept} before, and {trained.kept} after", spare)

    def _holds(self, bound: Bound, margin: float) -> bool:
        return bound.spare >= min(margin, _MOST_DEMANDED - self.keep)

    def _unearned(self, gain: float) -> float:
        """The part of the allowed loss of fidelity that this gain does not pay for."""
        earned = min(1, _FREE_SHARE + (1 - _FREE_SHARE) * math.log(gain, _FULL_GAIN))
        return (1 - earned) * (1 - self.keep) if earned < 1 else -math.inf

    def _spare(self, now: Judgement) -> float:
        """Beyond the margin that steering aims at."""
        return now.tightest.spare - min(_AIMED_MARGIN, (1 - self.keep) / 2)

    def _next_alpha(self, alpha: float, now: Judgement) -> float:
        """Higher while there is fidelity to spare, and lower when it runs short."""
        odds = alpha / (1 - alpha) * math.exp(max(-_LARGEST_MOVE, min(_CONTROL_GAIN * self._spare(now), _LARGEST_MOVE)))
        return max(_LEAST_ALPHA, min(odds / (1 + odds), _MOST_ALPHA))

    def _is_going_nowhere(self, position: Position, done: float) -> bool:
        """Gains come early, so a run needs the least gain by half way. Backing off starts that count again."""
        since = (done - position.backed_off_at_share) / (1 - position.backed_off_at_share)
        return since >= _GRACE_SHARE and position.best_gain < self.least_gain ** min(1, 2 * since)


def _is_ruined(now: Judgement) -> bool:
    """Past what a change of alpha would mend. NaN counts as ruined."""
    allowed = _MOST_FADED_PAST_LIMIT if now.tightest.is_fading else _MOST_CHANGED_PAST_LIMIT
    return not (now.tightest.spare > -allowed and now.gain > _RUINED_GAIN)


def _tightest(bounds: list[Bound]) -> Bound:
    return min(bounds, key=lambda bound: bound.spare)
