"""Where work runs: in this process, on a local Dask cluster, or on an existing one."""

import logging
import os
import pickle
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from steadyframe.errors import SteadyframeError, import_extra, option, require, some

WORKERS_GPU = "STEADYFRAME_WORKERS_GPU"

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

    @property
    def is_shared(self) -> bool:
        return bool(self.workers or self.scheduler)

    @contextmanager
    def connect(self, files: Sequence[Path], *, gpus: int = 0) -> Iterator[Any]:
        """A Dask client whose workers all see `files`. Local workers divide the cores and `gpus` GPUs among them."""
        distributed = import_extra("distributed", "cluster")
        with ExitStack() as stack:
            place = stack.enter_context(_local(distributed, self.workers, gpus)) if self.workers else self.scheduler
            try:
                client = stack.enter_context(distributed.Client(place, timeout=_CONNECT_S, set_as_default=False))
            except (OSError, ValueError) as error:
                raise SteadyframeError(
                    f"Cannot reach a Dask scheduler at {self.scheduler} ({error}). Start one with: dask scheduler"
                ) from error
            _check_workers(client, files)
            yield client


def shipped(client: Any, work: object) -> Any:
    """A future of `work`, for tasks to take as an argument."""
    # As a task, not scattered data, so that the scheduler can make it again if the worker that holds it dies.
    # As bytes, so that a worker that cannot load it fails the tasks. Dask itself would wait for ever.
    return client.submit(pickle.loads, import_extra("distributed", "cluster").protocol.pickle.dumps(work), pure=False)


def gpu_shares(workers: int, gpus: int) -> list[dict[str, str]]:
    """What each worker's environment needs so that it takes one GPU.

    CUDA_VISIBLE_DEVICES would come too late: Dask sets it after importing the user's script, which may start CUDA.
    """
    return [{WORKERS_GPU: str(worker % gpus)} if gpus else {} for worker in range(workers)]


@contextmanager
def _local(distributed: Any, workers: int, gpus: int) -> Iterator[Any]:
    threads = str(max(1, import_extra("dask.system", "cluster").CPU_COUNT // workers))
    limits = dict.fromkeys(
        ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), threads
    )
    settings = {"distributed.nanny.pre-spawn-environ": limits, "distributed.worker.profile.enabled": False}
    private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
    each = {"nthreads": 1, "memory_limit": 0, "silence_logs": logging.CRITICAL, **private}
    nannies = {
        number: {"cls": distributed.Nanny, "options": {**each, "env": environment}}
        for number, environment in enumerate(gpu_shares(workers, gpus))
    }
    scheduler = {"cls": distributed.Scheduler, "options": {"port": 0, **private}}
    with (
        _restoring_the_environment(),
        import_extra("dask", "cluster").config.set(settings),
        distributed.SpecCluster(nannies, scheduler, silence_logs=logging.CRITICAL) as cluster,
    ):
        yield cluster


@contextmanager
def _restoring_the_environment() -> Iterator[None]:
    """Dask starts workers by putting their limits into this process's, where they would outrank a later call's."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before:
            del os.environ[name]
        os.environ.update(before)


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
