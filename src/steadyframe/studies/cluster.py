"""Where trials run: in this process, on a local Dask cluster, or on an existing one."""

import logging
import os
import pickle
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from steadyframe.errors import SteadyframeError, import_extra, option, require, some
from steadyframe.studies.trial import Outcome, Trial, Work, attempt, failure

_CONNECT_S = 5
_FIRST_WORKER_S = 20


@dataclass(frozen=True)
class Cluster:
    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        require(self.workers is None or 1 <= self.workers <= 256, "workers", self.workers, "from 1 to 256")
        if self.workers and self.scheduler:
            raise SteadyframeError(
                f"Both {option('workers')} and {option('scheduler')} were given. A scheduler brings its own workers."
            )

    def run(self, work: Work, trials: Sequence[Trial], files: Sequence[Path]) -> Generator[Outcome, None, None]:
        """Outcomes as they finish. `work` reads `files`, so each worker has to see those at the same paths."""
        if not trials or not (self.workers or self.scheduler):
            yield from (attempt(work, trial) for trial in trials)
            return
        distributed = import_extra("distributed", "cluster")
        with self._client(distributed) as client:
            _check_workers(client, files)
            # As a task, not scattered data, so that the scheduler can make it again if the worker that holds it dies.
            # As bytes, so that a worker that cannot load it fails the trials. Dask itself would wait for ever.
            shipped = client.submit(pickle.loads, distributed.protocol.pickle.dumps(work), pure=False)
            futures = {
                client.submit(attempt, shipped, trial, pure=False, priority=-order): trial
                for order, trial in enumerate(trials)
            }
            for future in distributed.as_completed(futures, loop=client.loop):
                if future.cancelled():
                    raise SteadyframeError("The scheduler went away. Run the same command again to do what is missing.")
                error = future.exception()
                yield failure(futures[future], error) if error else future.result()

    @contextmanager
    def _client(self, distributed: Any) -> Iterator[Any]:
        with ExitStack() as stack:
            if self.workers:
                threads = str(max(1, (os.cpu_count() or 1) // self.workers))
                settings = {"distributed.nanny.pre-spawn-environ": _thread_limits(threads)}
                stack.enter_context(import_extra("dask", "cluster").config.set(settings))
                local = distributed.LocalCluster(
                    n_workers=self.workers,
                    threads_per_worker=1,
                    memory_limit=0,
                    host="127.0.0.1",
                    dashboard_address=None,
                    silence_logs=logging.CRITICAL,
                )
                yield stack.enter_context(distributed.Client(stack.enter_context(local), set_as_default=False))
                return
            try:
                client = distributed.Client(self.scheduler, timeout=_CONNECT_S, set_as_default=False)
            except (OSError, ValueError) as error:
                raise SteadyframeError(
                    f"Cannot reach a Dask scheduler at {self.scheduler} ({error}). Start one with: dask scheduler"
                ) from error
            yield stack.enter_context(client)


def _thread_limits(threads: str) -> dict[str, str]:
    return dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), threads)


def _check_workers(client: Any, files: Sequence[Path]) -> None:
    try:
        client.wait_for_workers(1, timeout=_FIRST_WORKER_S)
    except TimeoutError:
        address = client.scheduler.address
        raise SteadyframeError(f"The scheduler has no workers. Start some with: dask worker {address}") from None

    def missing(paths: list[str]) -> list[str] | None:
        # Nested, so that it travels as code and runs on a worker that lacks steadyframe.
        import importlib.util

        return [path for path in paths if not Path(path).exists()] if importlib.util.find_spec("steadyframe") else None

    for worker, unseen in client.run(missing, [str(path) for path in files]).items():
        if unseen is None:
            raise SteadyframeError(f"The worker at {worker} does not have steadyframe. Install it there.")
        if unseen:
            raise SteadyframeError(
                f"The worker at {worker} cannot see {some(unseen, 2)}. Put the files at the same path on every worker."
            )
