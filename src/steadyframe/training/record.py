"""What `stabilize` reports of a run."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from steadyframe.kinds.comparison import Comparison
from steadyframe.metrics.measurement import Measurement
from steadyframe.report.tables import table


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
