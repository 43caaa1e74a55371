"""Choose the weights that a run hands back, and say why."""

from dataclasses import replace

from torch import Tensor

from steadyframe.errors import option
from steadyframe.kinds.comparison import Comparison
from steadyframe.metrics import verdict
from steadyframe.metrics.measure import measurement_of
from steadyframe.metrics.measurement import Measurement
from steadyframe.metrics.survey import Survey, survey
from steadyframe.metrics.viewer import Viewer
from steadyframe.progress import OnProgress
from steadyframe.training import steering
from steadyframe.training.job import Job
from steadyframe.training.judge import applicable
from steadyframe.training.record import CurvePoint, Training

Weights = dict[str, Tensor]


def conclude(job: Job, on_progress: OnProgress) -> tuple[Weights | None, Training]:
    """The weights are None if the original's are the better ones. The job's student is left holding the result."""
    position, plan, judge = job.position, job.plan, job.seen.judges[0]
    weights, objection, on_clip = position.passed, position.objection, None
    with job.contained():
        _load(job, weights)
        if weights and job.data.clip:
            on_clip = survey(viewers(job), job.data.clip, on_progress)
            if fault := _objection_on_clip(on_clip, job):
                weights, objection, on_clip = None, f"on the clip {fault}", None
                _load(job, None)
        now = job.judge() if weights else None
        comparison = now.comparison if now else judge.unchanged()
        if job.data.clip:
            on_clip = on_clip or survey(viewers(job), job.data.clip, on_progress)
        measured = measurement_of(on_clip, on_progress) if on_clip else None

    error_before = job.seen.original.kind.flicker(judge.change_before)
    return weights and job.stepper.weights(), Training(
        verdict=_verdict(job, comparison, measured, objection) if weights else _why_unchanged(job, objection),
        comparison=comparison,
        clip=measured,
        error_before=error_before,
        error_after=error_before / comparison.flicker_reduction,
        kept_original=weights is None,
        steps=position.step,
        seconds=position.seconds,
        resumed_at_step=job.resumed_at_step,
        held_out_images=plan.held_out_images,
        curve=tuple(CurvePoint(**point) for point in position.curve),
    )


def viewers(job: Job) -> list[Viewer]:
    return [job.seen.original, replace(job.seen.original, model=job.seen.student)]


def _load(job: Job, weights: Weights | None) -> None:
    job.stepper.go_back_to(weights or job.original_weights)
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


def _verdict(job: Job, held_out: Comparison, on_clip: Measurement | None, objection: str | None) -> str:
    position, plan = job.position, job.plan
    speaks_of_clip = on_clip and on_clip.verdict != verdict.FINDS_NOTHING
    sentences = [on_clip.verdict if on_clip and speaks_of_clip else verdict.on_comparison(held_out)]
    if job.seen.findings.has_targets and sentences[0].startswith("Worse"):
        sentences = [f"It now follows its targets more than the original, of which it has {held_out.kept}."]
    if objection:
        sentences.append(f"These are the weights of step {position.passed_at_step}, since after that {objection}.")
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
