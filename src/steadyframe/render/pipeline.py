"""Let the stages of a video job overlap."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")


@contextmanager
def ahead(items: Iterable[Item], depth: int = 2) -> Iterator[Iterator[Item]]:
    """Make `items` on another thread, at most `depth` ahead of their use.

    An error there is raised here, intact. Leaving the block waits for one item at most, so nothing hangs.
    """
    source = iter(items)
    worker = ThreadPoolExecutor(1, thread_name_prefix="steadyframe")

    def results() -> Iterator[Item]:
        pending = deque(worker.submit(next, source, None) for _ in range(depth))
        while (item := pending.popleft().result()) is not None:
            pending.append(worker.submit(next, source, None))
            yield item

    try:
        yield results()
    finally:
        worker.shutdown(cancel_futures=True)
        if isinstance(source, Generator):
            source.close()
