"""Measure a model's flicker on clips and stills, alone or against a baseline."""

from collections.abc import Iterable
from pathlib import Path

import torch

from steadyframe.media.inputs import Sources, find_material
from steadyframe.metrics import verdict
from steadyframe.metrics.measurement import ClipFigures, Flicker, Measurement, check_options
from steadyframe.metrics.preview import preview_of
from steadyframe.metrics.reference import open_reference
from steadyframe.metrics.survey import DEFAULT_FRAMES, Survey, equivariance_errors, runners_for, survey
from steadyframe.models.devices import choose_device
from steadyframe.models.load import AnyModel, as_module
from steadyframe.progress import OnProgress, Progress, ignore
from steadyframe.report.html import check_report
from steadyframe.report.page import write_report
from steadyframe.storage import PathLike


def measure(
    model: AnyModel,
    sources: Sources,
    *,
    kind: str | None = None,
    baseline: AnyModel | None = None,
    reference: PathLike | None = None,
    frames: int = DEFAULT_FRAMES,
    report: PathLike | None = None,
    force: bool = False,
    device: str | torch.device | None = None,
    on_progress: OnProgress = ignore,
) -> Measurement:
    """Measure flicker on `frames` frames from all through each clip or, with no clip, on stills under synthetic motion.

    `sources` are paths, or frames in memory. `kind` says what the output means, where probing cannot tell.
    With a `baseline`, usually the model before it was steadied, the result holds the net reduction and what was kept.
    `reference` is the true output for a single clip. `report` names an HTML file to write, which `force` may replace.
    """
    check_options(kind=kind, frames=frames, report=report, force=force)
    place = choose_device(device)
    material = find_material(sources)
    models = [as_module(one, on_progress) for one in (baseline, model) if one is not None]
    runners = runners_for(models, material, kind, place, frames)
    truth = None if reference is None else open_reference(Path(reference), material.clips, runners[0].model.geometry)

    result = measurement_of(survey(runners, material, on_progress, frames=frames, reference=truth), on_progress)
    if report is not None:
        preview = preview_of(runners, material, on_progress)
        check_report(Path(report), force=force)  # the name may have been taken meanwhile
        write_report(Path(report), runners[-1].model.title, preview, result)
    return result


def measurement_of(found: Survey, on_progress: OnProgress, *, equivariance: bool = True) -> Measurement:
    runners, on_clips, comparison = found.runners, found.on_clips, found.comparison()

    def flicker_of(index: int) -> Flicker:
        on_progress(Progress("Trying small motions", index / len(runners)))
        return Flicker(
            warping_error=found.unsteadiness(index).flicker if on_clips else None,
            times_source=found.unsteadiness(index).times_source,
            smoothness=_mean_of_known(one.reference.smoothness(index) for one in on_clips),
            reference_psnr_db=_mean_of_known(one.reference.psnr_db(index) for one in on_clips),
            reference_agreement=_mean_of_known(one.reference.agreement(index) for one in on_clips),
            equivariance_error=equivariance_errors(runners[index], found.stills) if equivariance else {},
        )

    *baseline, model = map(flicker_of, range(len(runners)))
    has_a_cure = not (comparison or found.finds_nothing) and found.unsteadiness().flickers
    ways_out = verdict.ways_out(trains=not runners[-1].model.info.why_untrainable)
    return Measurement(
        verdict=f"{found.verdict()} {ways_out}" if has_a_cure else found.verdict(),
        kind=runners[0].kind.name,
        comparison=comparison,
        model=model,
        baseline=baseline[0] if baseline else None,
        clips=tuple(
            ClipFigures(
                name=one.clip.info.path.resolve().name,
                frames=one.tally.frames,
                cuts=one.cuts,
                warping_error=runners[0].kind.flicker(one.tally.outputs[-1].change),
                comparison=one.tally.comparison(),
            )
            for one in on_clips
        ),
        stills=len(found.stills),
    )


def _mean_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
