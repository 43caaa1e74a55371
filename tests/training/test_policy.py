"""The policy is pure, so these script the judgements and train nothing."""

from dataclasses import dataclass, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steadyframe.kinds.comparison import Bound, Comparison
from steadyframe.training.policy import Candidate, Kept, Policy, Position, Scores
from steadyframe.training.settings import Settings

USUAL, FIXED = Policy(keep=0.8), Policy(keep=0.8, steers=False)
LAST, BLENDS = Candidate(), [Candidate(share) for share in (0.85, 0.7, 0.55, 0.4)]


@dataclass(frozen=True, kw_only=True)
class OfPictures(Comparison):
    in_colour: float

    def bounds(self, keep):
        return [Bound("it forgot", self.agreement - keep), Bound("it faded", self.detail - keep, is_fading=True)]

    @property
    def net_reduction_in_colour(self):
        return self.in_colour


def compared(gain=2, *, detail=1, agreement=1, in_colour=0):
    return OfPictures(
        net_reduction=gain, flicker_reduction=gain, detail=detail, agreement=agreement, in_colour=in_colour
    )


def judged(gain=2, policy=USUAL, **figures):
    return policy.judgement([Scores(compared(gain, **figures))])


def after(*judgements, policy=USUAL, checks=10):
    """The position after these checks of a run, and at which of them it went back. Weights are a step's number."""
    position, went_back = Position(alpha=0.9, rate=0.09), []
    for step, now in enumerate(judgements, 1):
        position, goes_back = policy.after_check(replace(position, step=step), now, step / checks)
        position.passed = position.passed if position.objection else {"step": step}
        went_back += [step] * goes_back
    return position, went_back


@pytest.mark.parametrize(
    ("found", "options", "expected"),
    [
        ({}, {}, (0.8, 1.05, None)),
        ({}, {"keep_detail": 0.9}, (0.9, 1.05, None)),
        ({"flickers": False}, {}, (0.96, 2, 0.2)),
        ({"flickers": False, "has_look": False}, {}, (0.96, 2, None)),
        ({"flickers": False, "colorizes": True}, {}, (0.8, 2, 0.2)),
        ({"flickers": False, "has_targets": True}, {}, (0.8, 1, None)),
        ({"flickers": False}, {"alpha": 0.9}, (0.8, 1.05, None)),
    ],
)
def test_more_is_asked_of_a_model_that_hardly_flickers_unless_the_user_wants_other_outputs(found, options, expected):
    usual = {"flickers": True, "has_look": True, "colorizes": False, "has_targets": False}
    policy = Policy.of(Settings(**options), **usual | found)
    assert (policy.keep, policy.least_gain, policy.most_drift) == expected


@pytest.mark.parametrize(
    ("policy", "scores", "objection"),
    [
        (USUAL, [Scores(compared(2, detail=0.83))], None),
        (USUAL, [Scores(compared(1.06, agreement=0.92))], None),
        (USUAL, [Scores(compared(1.06, agreement=0.9))], "it forgot, which is too much to give for being 1.06"),
        (USUAL, [Scores(compared(1.5, agreement=0.86))], None),
        (USUAL, [Scores(compared(1.5, agreement=0.84))], "too much to give"),
        (USUAL, [Scores(compared(), worst=Kept(0.6, "cat"))], None),
        (USUAL, [Scores(compared()), Scores(compared(), worst=Kept(0.5, "cat"))], "keeps only 50% of cat"),
        (USUAL, [Scores(compared(1.04))], "only 1.04 times as steady"),
        (USUAL, [Scores(compared(float("nan")))], "times as steady"),
        (USUAL, [Scores(compared(detail=0.81))], "it faded"),
        (USUAL, [Scores(compared()), Scores(compared(agreement=0.5))], "it forgot"),
        (USUAL, [Scores(compared()), Scores(compared(1))], None),
        (Policy(keep=1), [Scores(compared(detail=0.96))], None),
        (Policy(keep=1), [Scores(compared(detail=0.94))], "it faded"),
        (FIXED, [Scores(compared(0.9, detail=0.3))], None),
        (FIXED, [Scores(compared(agreement=0.7))], "it forgot"),
        (USUAL, [Scores(compared(1, in_colour=3))], "times as steady"),
        (replace(USUAL, colorizes=True), [Scores(compared(1, in_colour=3))], None),
        (USUAL, [Scores(compared(), drift=0.3)], None),
        (replace(USUAL, most_drift=0.2), [Scores(compared(), drift=0.3)], "moved by 30%"),
    ],
)
def test_weights_must_keep_their_work_with_a_margin_and_gain(policy, scores, objection):
    found = policy.objection(policy.judgement(scores))
    assert found is None if objection is None else objection in found


def test_true_targets_take_the_originals_place():
    def judgement(before, after):
        return USUAL.judgement([Scores(compared(agreement=0), 0, (compared(**before), compared(**after)), 4)])

    assert USUAL.objection(judgement({"agreement": 0.5}, {"agreement": 0.45})) is None
    assert "further from its targets" in USUAL.objection(judgement({"agreement": 0.5}, {"agreement": 0.3}))
    assert judgement({}, {"detail": 0.5}).gain == 1


def test_alpha_settles_where_a_margin_of_fidelity_is_left():
    def settled(keep):
        policy, position = Policy(keep=keep), Position(alpha=0.5, rate=1)
        for _ in range(60):
            position, _ = policy.after_check(position, judged(2, policy, detail=1 - position.alpha / 3), 0.1)
        return 1 - position.alpha / 3

    assert [settled(keep) for keep in (0.7, 0.8)] == pytest.approx([0.76, 0.86], abs=0.002)
    assert after(judged(policy=FIXED), policy=FIXED)[0].alpha == 0.9


@pytest.mark.parametrize("bad", [None, judged(agreement=0.7), judged(detail=0.4), judged(0.6)])
def test_a_ruined_model_goes_back_at_a_third_of_the_rate(bad):
    position, went_back = after(judged(3), bad)
    assert went_back == [2]
    assert (position.rate, position.passed_at_step, position.best_gain) == (pytest.approx(0.03), 1, 3)


def test_the_rate_rises_again_while_fidelity_is_spare_but_not_to_where_it_did_harm():
    def rate_after(*later):
        return after(judged(3), judged(agreement=0.7), *later, checks=40)[0].rate

    assert rate_after(judged(3)) == pytest.approx(0.03 * 1.25)
    assert rate_after(*[judged(3)] * 20) == pytest.approx(0.09 * 0.7)
    assert rate_after(*[judged(3, agreement=0.83)] * 20) == pytest.approx(0.03)
    assert after(None, *[judged(3)] * 5)[0].rate == pytest.approx(0.03)


def test_fading_is_mended_by_a_lower_alpha_and_a_fixed_alpha_goes_back_only_from_nan():
    position, went_back = after(judged(detail=0.6))
    assert (went_back, position.objection) == ([], "it faded")
    assert position.alpha < 0.9
    assert after(judged(0.1, FIXED, agreement=0), None, policy=FIXED)[1] == [2]


def test_a_run_is_given_up_after_a_quarter_without_gain_or_seven_back_offs():
    flat = [judged(1)] * 5
    assert [after(*flat[:count])[0].gave_up for count in (2, 3)] == [False, True]
    assert [after(flat[0], None, *flat[:count])[0].gave_up for count in (1, 3)] == [False, True]
    assert [after(*[None] * count, checks=40)[0].gave_up for count in (6, 7)] == [False, True]
    assert not after(judged(1.1), *flat)[0].gave_up
    assert not after(*flat, policy=FIXED)[0].gave_up


def chosen(checks, script, on_clip=lambda candidate: None, policy=USUAL):
    position, _ = after(*checks, policy=policy, checks=len(checks))
    return policy.choose(position, script.__getitem__, on_clip)


def test_last_weights_that_pass_are_returned_and_no_others_are_judged():
    assert chosen([judged()], {LAST: judged(3)}) == (LAST, compared(3), None)


@pytest.mark.parametrize(("earlier_gain", "expected"), [(1.5, BLENDS[1]), (2.5, Candidate(step=1))])
def test_weights_that_fade_give_way_to_a_blend_or_earlier_ones_whichever_is_steadier(earlier_gain, expected):
    faded, earlier = judged(4, detail=0.7), judged(earlier_gain)
    script = {BLENDS[0]: faded, BLENDS[1]: judged(2), Candidate(step=1): earlier}
    assert chosen([earlier, faded], script)[::2] == (expected, "it faded")


def test_ruined_or_useless_weights_are_not_blended():
    assert chosen([judged(), None], {Candidate(step=1): judged()}).candidate == Candidate(step=1)
    assert chosen([judged(1.01)], {}).candidate is None


@pytest.mark.parametrize(
    ("policy", "on_clip", "objection"),
    [
        (USUAL, compared(1.01, detail=0.801), None),
        (USUAL, compared(agreement=0.79), "on the clip it forgot"),
        (USUAL, compared(0.99), "on the clip it is no steadier"),
        (replace(USUAL, colorizes=True), compared(0.99, in_colour=2), None),
        (FIXED, compared(0.99, detail=0.5), None),
        (replace(USUAL, has_targets=True), compared(0.5, agreement=0), None),
    ],
)
def test_the_clip_can_refuse_three_sets_of_weights_and_then_the_original_stays(policy, on_clip, objection):
    tried, script = [], dict.fromkeys([LAST, *BLENDS], judged())
    choice = chosen([judged()], script, lambda candidate: tried.append(candidate) or on_clip, policy)
    assert choice.objection == objection
    assert (choice.candidate, tried) == ((None, [LAST, *BLENDS[:2]]) if objection else (LAST, [LAST]))


SHARES = st.floats(0.6, 1)
COMPARISONS = st.builds(compared, st.floats(0.5, 3), detail=SHARES, agreement=SHARES)
JUDGEMENTS = st.none() | COMPARISONS.map(lambda one: USUAL.judgement([Scores(one)]))


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(JUDGEMENTS, min_size=1, max_size=5), st.data())
def test_whatever_happens_what_is_returned_is_never_worse(checks, data):
    held_out, on_clip = {}, {}
    choice = USUAL.choose(
        after(*checks, checks=len(checks))[0],
        lambda candidate: held_out.setdefault(candidate, data.draw(JUDGEMENTS)),
        lambda candidate: on_clip.setdefault(candidate, data.draw(COMPARISONS)),
    )
    for comparison in [held_out[choice.candidate].comparison, on_clip[choice.candidate]] if choice.candidate else []:
        assert comparison.net_reduction >= 1
        assert min(comparison.detail, comparison.agreement) >= 0.8
