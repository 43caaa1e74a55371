"""What `stabilize` reports of a run: its figures, and in words why it returned the weights that it did."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from steadyframe.errors import option
from steadyframe.kinds.comparison import Comparison
from steadyframe.metrics import verdict
from steadyframe.metrics.measurement import Measurement
from steadyframe.report.tables import table
from steadyframe.training.plan import Plan
from steadyframe.training.policy import Choice, Policy, Position
from steadyframe.training.settings import Settings


@dataclass(frozen=True, kw_only=True)
class CurvePoint:
    """The losses are means since the point before. The rest is from the held-out images."""

    step: int
    alpha: float
    reconstruction: float
    regularization: float
    net_reduction: float
    detail: float
    colour: float | None
    agreement: float | None

    @classmethod
    def at(cls, step: int, alpha: float, losses: Sequence[tuple[float, float]], now: Comparison) -> "CurvePoint":
        reconstruction, regularization = np.mean(losses, axis=0).tolist()
        return cls(
            step=step,
            alpha=alpha,
            reconstruction=reconstruction,
            regularization=regularization,
            net_reduction=now.net_reduction,
            detail=now.detail,
            colour=getattr(now, "colour", None),
            agreement=now.agreement,
        )


@dataclass(frozen=True, kw_only=True)
class Training:
    verdict: str
    comparison: Comparison
    """Of the returned model against the original, on the held-out images under a small synthetic motion."""
    clip: Measurement | None
    """The same on the clip, if one was given."""
    error_before: float
    error_after: float
    kept_original: bool
    steps: int
    seconds: float
    resumed_at_step: int
    held_out_images: int
    curve: tuple[CurvePoint, ...]

    def __str__(self) -> str:
        resumed = f", resumed at step {self.resumed_at_step}" if self.resumed_at_step else ""
        length = f"Trained for {self.steps} steps in {self.seconds / 60:.1f} minutes{resumed}."
        if self.kept_original:
            return f"{self.verdict}\n\n{length}"
        if self.clip and self.clip.comparison:
            return f"{self.verdict}\n\n{table(self.clip.comparison.rows())}\n\n{length} {self.clip.basis}"
        return (
            f"{self.verdict}\n\n{table(self.comparison.rows())}\n\n{length} Measured on {self.held_out_images} "
            "held-out images under a synthetic motion; a clip usually gains less."
        )


def verdict_on(
    choice: Choice, on_clip: Comparison | None, position: Position, plan: Plan, settings: Settings, policy: Policy
) -> str:
    candidate, held_out, objection = choice
    if not (candidate and held_out):
        return _why_unchanged(objection, position, plan)
    sentences = [verdict.on_comparison(on_clip or held_out)]
    if policy.has_targets and verdict.is_worse(on_clip or held_out):
        sentences = [f"It now follows its targets more than the original, of which it has {held_out.kept}."]
    since = f"since at the run's end {objection or 'they did not pass'}"
    if candidate.step is not None:
        sentences.append(f"These are the weights of step {candidate.step}, {since}.")
    elif candidate.share < 1:
        sentences.append(
            f"The weights were taken {1 - candidate.share:.0%} of the way back to the original's, {since}."
        )
    if position.back_offs:
        sentences.append(f"The learning rate was too high, and was lowered to {position.rate:.1g}.")
    if not plan.flickers:
        sentences.append("The original hardly flickers, so there is little to gain in a clip.")
    elif plan.recipe.look and held_out.remarks and settings.preset == "default" and not settings.keep_style:
        sentences.append(f"{option('keep_style', True)} stays nearer to the original's pattern.")
    return " ".join(sentences)


def _why_unchanged(objection: str | None, position: Position, plan: Plan) -> str:
    stopped = "Training was going nowhere, so it was stopped early" if position.gave_up else "Training did not help"
    finding = f"{stopped}, and the weights are unchanged: {objection or 'it was not checked'}."
    if not plan.flickers:
        return f"{finding} The original hardly flickers, so there is little to gain."
    return (
        f"{finding} Train for longer on more images of this subject, best of all your own clips. Or filter its output: "
        "steadyframe run MODEL CLIP -o OUT --smooth"
    )
