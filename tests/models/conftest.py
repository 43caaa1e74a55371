import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from tests import stand_in


@pytest.fixture(scope="session")
def elsewhere():
    """Calls a function in one other process, which has its own seed for hashes, and a device besides the CPU."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), stand_in.install) as pool:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONHASHSEED", "random")
            pool.submit(int)  # which starts it
        yield lambda function, *arguments: pool.submit(function, *arguments).result()
