"""The report on one of the papers' experiments."""

from dataclasses import dataclass
from pathlib import Path

from steadyframe.report.html import data_url, write_html
from steadyframe.studies.intervals import Interval
from steadyframe.studies.summary import cells, summarize
from steadyframe.studies.trial import Outcome


@dataclass(frozen=True)
class Claim:
    claim: str
    paper: str
    ours: str
    verdict: str
    interval: Interval | None = None
    """On the first of our two figures less, or over, the second. One seed gives none."""


@dataclass(frozen=True, kw_only=True)
class Conclusions:
    title: str
    material: str
    method: str
    claims: list[Claim]
    plot: bytes


def write_experiment_page(
    path: Path, conclusions: Conclusions, settings: dict[str, object], outcomes: list[Outcome]
) -> None:
    write_html(
        path,
        "experiment.html",
        title=conclusions.title,
        conclusions=conclusions,
        settings={name: value for name, value in settings.items() if not isinstance(value, tuple) and name != "seeds"},
        seeds=len({outcome.trial.seed for outcome in outcomes}),
        plot=data_url(conclusions.plot, "png"),
        table=cells(summarize(outcomes)),
        pictures={caption: png for outcome in outcomes for caption, png in outcome.findings.pictures.items()},
        failures=[outcome for outcome in outcomes if outcome.error],
    )
