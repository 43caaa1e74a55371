from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from steadyframe.cli import options, terminal

_EXPERIMENTS = (
    "From the papers: colorization, hdr, cifar, edges or gestures. "
    "Steerable against plain layers: digits, membranes, denoising or zoom."
)
_SCALES = (
    "On one core, smoke takes seconds, small from 5 minutes to 6 hours, and paper from days to over a year. "
    "--dry-run times it on your machine."
)


def reproduce(
    experiment: Annotated[str, Argument(help=_EXPERIMENTS)],
    out: options.ResultsOut,
    scale: Annotated[str, Option(help=_SCALES)] = "small",
    data: Annotated[Path | None, Option(help="The data. cifar, digits, membranes and zoom need it.")] = None,
    seeds: Annotated[int | None, Option(help="Trainings of each kind. By default, the scale's own.")] = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    dry_run: options.DryRun = False,
    device: options.Device = None,
    json: options.Json = False,
) -> None:
    """Run an experiment, and say which of its claims hold."""
    with terminal.working(terminal.on(device, scheduler), resumable=True) as on_progress:
        from steadyframe.cluster import Cluster
        from steadyframe.experiments.reproduce import reproduce

        result = reproduce(
            experiment,
            out,
            scale=scale,
            data=data,
            seeds=seeds,
            cluster=Cluster(workers, scheduler),
            device=device,
            dry_run=dry_run,
            on_progress=on_progress,
        )
    terminal.show(result, json)
