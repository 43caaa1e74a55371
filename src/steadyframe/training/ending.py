"""Choose the weights that a run hands back, and say why."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from torch import Tensor

from steadyframe.errors import option
from steadyframe.kinds.comparison import Comparison
from steadyframe.metrics import verdict
from steadyframe.metrics.measure import measurement_of
from steadyframe.metrics.measurement import Measurement
from steadyframe.metrics.survey import Survey, survey
from steadyframe.models.runner import CachingRunner, Runner
from steadyframe.progress import OnProgress
from steadyframe.training import steering
from steadyframe.training.job import Job
from steadyframe.training.judge import applicable
from steadyframe.training.record import CurvePoint, Training

Weights = dict[str, Tensor]

_SHARES_OF_THE_WAY = (0.85, 0.7, 0.55, 0.4)
_TRIES_ON_THE_CLIP = 3


class Choice(NamedTuple):
    weights: Weights
    comparison: Comparison
    remark: str
    """Empty for the weights that the run ended with."""


def conclude(job: Job, on_progress: OnProgress, *, for_report: bool) -> tuple[Weights | None, Training]:
    """The weights are None if the original's are the better ones. The job's student is left holding the result."""
    position, judge, clip = job.position, job.seen.judges[0], job.data.clip
    objection, chosen, on_clip = position.objection, None, None
    original, student = runners(job)
    original = CachingRunner.of(original)
    with job.contained():
        for choice in itertools.islice(_choices(job), _TRIES_ON_THE_CLIP):
            _load(job, choice.weights)
            on_clip = clip and survey([original, student], clip, on_progress)
            fault = on_clip and _objection_on_clip(on_clip, job)
            if not fault:
                chosen = choice
                break
            objection = f"on the clip {fault}"
        _load(job, chosen.weights if chosen else job.original_weights)
        if clip and not chosen:
            on_clip = survey([original, original], clip, on_progress)
        measured = measurement_of(on_clip, on_progress, equivariance=for_report) if on_clip else None

    comparison = chosen.comparison if chosen else judge.unchanged()
    error_before = job.seen.original.kind.flicker(judge.change_before)
    return job.stepper.weights() if chosen else None, Training(
        verdict=_verdict(job, chosen, measured, objection) if chosen else _why_unchanged(job, objection),
        comparison=comparison,
        clip=measured,
        error_before=error_before,
        error_after=error_before / comparison.flicker_reduction,
        kept_original=chosen is None,
        steps=position.step,
        seconds=position.seconds,
        resumed_at_step=job.plan.resumed_at_step,
        held_out_images=job.plan.held_out_images,
        curve=tuple(CurvePoint(**point) for point in position.curve),
    )


def _choices(job: Job) -> Iterator[Choice]:
    """Weights that pass on the held-out images, the steadiest first.

    Weights on the line from the original's to the trained ones trade steadiness for fidelity smoothly.
    """
    position, last = job.position, job.stepper.weights()
    earlier = position.passed if position.objection else None

    def judged(weights: Weights, remark: str) -> Iterator[tuple[float, Choice]]:
        _load(job, weights)
        now = job.judge()
        if now and steering.objection(now, job.plan) is None:
            yield now.gain, Choice(weights, now.comparison, remark)

    def earlier_choice() -> Iterator[Choice]:
        found = judged(earlier, f"These are the weights of step {position.passed_at_step}") if earlier else ()
        return (choice for _, choice in found)

    if not position.objection:
        yield from (choice for _, choice in judged(last, ""))
    is_worth_blending = position.best_gain >= job.plan.least_gain and position.backed_off_at_share < 1
    for share in _SHARES_OF_THE_WAY if is_worth_blending else ():
        blend = {name: _between(job.original_weights[name], tensor, share) for name, tensor in last.items()}
        for gain, choice in judged(blend, f"The weights were taken {1 - share:.0%} of the way back to the original's"):
            if gain < position.passed_gain:
                yield from earlier_choice()
                earlier = None
            yield choice
    yield from earlier_choice()


def _between(start: Tensor, end: Tensor, share: float) -> Tensor:
    return start.lerp(end, share) if end.is_floating_point() else end


def runners(job: Job) -> list[Runner]:
    return [job.seen.original, replace(job.seen.original, model=job.seen.student)]


def _load(job: Job, weights: Weights) -> None:
    job.stepper.go_back_to(weights)
    job.seen.student.eval()  # which also refreshes any folded branches


def _objection_on_clip(found: Survey, job: Job) -> str | None:
    comparison, plan = found.comparison(), job.plan
    if comparison is None or found.finds_nothing or job.seen.findings.has_targets:  # the clip has no targets
        return None
    tightest = min(applicable(comparison.bounds(plan.keep), plan), key=lambda bound: bound.spare)
    if not steering.passes(tightest, plan, on_own_clip=True):
        return tightest.finding
    gain = max(comparison.net_reduction, comparison.net_reduction_in_colour if found.colorizes else 0)
    return "it is no steadier" if plan.fixed_alpha is None and gain < 1 else None


def _verdict(job: Job, chosen: Choice, on_clip: Measurement | None, objection: str | None) -> str:
    position, plan, held_out = job.position, job.plan, chosen.comparison
    speaks_of_clip = on_clip and on_clip.verdict != verdict.FINDS_NOTHING
    sentences = [on_clip.verdict if on_clip and speaks_of_clip else verdict.on_comparison(held_out)]
    if job.seen.findings.has_targets and sentences[0].startswith("Worse"):
        sentences = [f"It now follows its targets more than the original, of which it has {held_out.kept}."]
    if chosen.remark:
        sentences.append(f"{chosen.remark}, since at the run's end {objection or 'they did not pass'}.")
    if position.back_offs:
        sentences.append(f"The learning rate was too high, and was lowered to {position.rate:.1g}.")
    if not plan.flickers:
        sentences.append("The original hardly flickers, so there is little to gain in a clip.")
    elif plan.recipe.look and held_out.remarks and job.settings.preset == "default" and not job.settings.keep_style:
        sentences.append(f"{option('keep_style', True)} stays nearer to the original's pattern.")
    return " ".join(sentences)


def _why_unchanged(job: Job, objection: str | None) -> str:
    stopped = "Training was going nowhere, so it was stopped early" if job.position.gave_up else "Training did not help"
    finding = f"{stopped}, and the weights are unchanged: {objection or 'it was not checked'}."
    if not job.plan.flickers:
        return f"{finding} The original hardly flickers, so there is little to gain."
    return (
        f"{finding} Train for longer on more images of this subject, best of all your own clips. Or filter its output: "
        "steadyframe run MODEL CLIP -o OUT --smooth"
    )
