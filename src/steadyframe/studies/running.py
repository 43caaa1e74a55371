"""Run trials in this process, or on a cluster."""

from collections.abc import Generator, Sequence
from pathlib import Path

from steadyframe.cluster import Cluster, shipped
from steadyframe.errors import SteadyframeError, import_extra
from steadyframe.studies.trial import Outcome, Trial, Work, attempt, failure


def run_trials(
    cluster: Cluster, work: Work, trials: Sequence[Trial], files: Sequence[Path], gpus: int = 0
) -> Generator[Outcome, None, None]:
    """Outcomes as they finish. `work` reads `files`, so each worker has to see those at the same paths."""
    if not trials or not cluster.is_shared:
        yield from (attempt(work, trial) for trial in trials)
        return
    with cluster.connect(files, gpus=gpus) as client:
        there = shipped(client, work)
        futures = {
            client.submit(attempt, there, trial, pure=False, priority=-order): trial
            for order, trial in enumerate(trials)
        }
        for future in import_extra("distributed", "cluster").as_completed(futures, loop=client.loop):
            if future.cancelled():
                raise SteadyframeError("The scheduler went away. Run the same command again to do what is missing.")
            error = future.exception()
            yield failure(futures[future], error) if error else future.result()
