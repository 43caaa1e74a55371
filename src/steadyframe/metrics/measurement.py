"""What `measure` finds."""

from dataclasses import dataclass
from pathlib import Path

from steadyframe.errors import require
from steadyframe.kinds.comparison import Comparison
from steadyframe.kinds.detect import check_kind
from steadyframe.report.html import check_report
from steadyframe.report.tables import table
from steadyframe.storage import PathLike


@dataclass(frozen=True, kw_only=True)
class Flicker:
    """One model's figures. Errors are mean squares on a scale of 0..1: for depth over its variance, and for
    classes the share of labels that flip."""

    warping_error: float | None
    """None without a clip."""
    times_source: float
    """The output's error over the input's, each relative to its own contrast."""
    smoothness: float | None
    """The paper's, against the reference clip or else the source. None without a clip."""
    reference_psnr_db: float | None
    reference_agreement: float | None
    equivariance_error: dict[str, float]
    """For each kind of motion. `stabilize` fills it in only for a report."""


@dataclass(frozen=True, kw_only=True)
class ClipFigures:
    name: str
    frames: int
    cuts: int
    warping_error: float
    comparison: Comparison | None


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """`dataclasses.asdict` turns it into JSON. `comparison` and `baseline` are None without a baseline."""

    verdict: str
    kind: str
    comparison: Comparison | None
    model: Flicker
    baseline: Flicker | None
    clips: tuple[ClipFigures, ...]
    stills: int

    def rows(self) -> list[tuple[str, ...]]:
        """A label, then the baseline's figure if there is one, then the model's."""
        models = [self.baseline, self.model] if self.baseline else [self.model]
        columns = [
            {
                "warping error": _figure(one.warping_error, ".2e"),
                "times the source's": _figure(one.times_source, ".1f"),
                "smoothness": _figure(one.smoothness, ".2f"),
                "PSNR to reference, dB": _figure(one.reference_psnr_db, ".1f"),
                "agreement with reference": _figure(one.reference_agreement, ".0%"),
                **{f"equivariance, {k.replace('_', ' ')}": f"{v:.2e}" for k, v in one.equivariance_error.items()},
            }
            for one in models
        ]
        return [(label, *(column[label] for column in columns)) for label in columns[0] if columns[0][label]]

    @property
    def basis(self) -> str:
        if not self.clips:
            return f"Measured as {self.kind} on {self.stills} stills under synthetic motion. A clip is a truer test."
        frames, cuts = sum(clip.frames for clip in self.clips), sum(clip.cuts for clip in self.clips)
        where = self.clips[0].name if len(self.clips) == 1 else f"{len(self.clips)} clips"
        return f"Measured as {self.kind} on {frames} frames of {where}" + (f"; cuts left out: {cuts}." if cuts else ".")

    def __str__(self) -> str:
        tables = [table([("", "baseline", "model"), *self.rows()] if self.baseline else self.rows())]
        if self.comparison:
            tables.insert(0, table(self.comparison.rows()))
        return "\n\n".join([self.verdict, *tables, self.basis])


def _figure(value: float | None, spec: str) -> str:
    return "" if value is None else format(value, spec)


def check_options(*, kind: str | None, frames: int, report: PathLike | None, force: bool) -> None:
    """Of `measure`. This needs no torch, so the command can refuse a slip at once."""
    require(2 <= frames <= 2000, "frames", frames, "from 2 to 2000")
    check_kind(kind)
    if report is not None:
        check_report(Path(report), force=force)
