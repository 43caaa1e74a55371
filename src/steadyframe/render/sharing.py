"""Share a render among Dask's workers. Each puts its segments straight into the work folder."""

import itertools
import json
import math
import secrets
import threading
import time
from collections.abc import Callable
from pathlib import Path

from steadyframe.cluster import Cluster, shipped
from steadyframe.errors import SteadyframeError, import_extra, option, warn, warnings_sent_to
from steadyframe.render.segments import MOST_FRAMES, SegmentMaker

_MOST_SHARES_EACH = 8
_WARM_UPS_IN_A_SHARE = 20
_POLL_S = 0.25

# Warnings are caught for the whole process, so a worker with several threads takes its shares in turn.
_ONE_AT_A_TIME = threading.Lock()


def share(cluster: Cluster, make: SegmentMaker, frames: range, on_done: Callable[[int], object]) -> None:
    distributed, job, said = import_extra("distributed", "cluster"), make.job, set[str]()
    files = [make.drafts, *(clip.info.path.absolute() for clip in job.clips), *job.files]
    with cluster.connect(files, gpus=job.gpus) as client:
        work, stretches = shipped(client, make), shares(make.work.missing(frames), len(client.nthreads()), job.warm_up)
        pending = {
            client.submit(_render, work, stretch, pure=False, priority=-order)
            for order, stretch in enumerate(stretches)
        }
        while pending:
            time.sleep(_POLL_S)
            finished = {future for future in pending if future.done()}
            for message in _messages(make.drafts):
                if message not in said:
                    said.add(message)
                    warn(message)
            on_done(make.work.done())
            for future in finished:
                if future.cancelled():
                    raise SteadyframeError("The scheduler went away.")
                if isinstance(future.exception(), distributed.KilledWorker):
                    raise SteadyframeError(
                        f"Workers keep dying, as they do when memory runs out. Try fewer {option('workers')}."
                    )
                future.result()
            pending -= finished


def shares(missing: list[range], workers: int, warm_up: int) -> list[range]:
    """Several for each worker, so that a slow one holds nobody up, but each long enough to repay its warm-up.

    >>> shares([range(0, 100), range(400, 700)], 2, 100)
    [range(0, 100), range(400, 550), range(550, 700)]
    """
    each = sum(map(len, missing)) / workers
    length = each / min(max(each // (MOST_FRAMES + _WARM_UPS_IN_A_SHARE * warm_up), 1), _MOST_SHARES_EACH)
    found = []
    for gap in missing:
        count = min(len(gap), math.ceil(round(len(gap) / length, 6)))
        found += [gap[a:b] for a, b in itertools.pairwise(len(gap) * part // count for part in range(count + 1))]
    return found


def _render(make: SegmentMaker, stretch: range) -> None:
    """On a worker. One that takes over from a dead one finds that one's segments, and goes on from them."""

    def pass_on(message: str) -> None:
        note = make.drafts / secrets.token_hex(4)
        note.write_text(json.dumps(message))
        note.rename(note.with_suffix(".warning"))

    with _ONE_AT_A_TIME, warnings_sent_to(pass_on):
        for gap in make.work.missing(stretch):
            make(gap, lambda: None)


def _messages(drafts: Path) -> list[str]:
    notes = list(drafts.glob("*.warning"))
    messages = sorted(json.loads(note.read_text()) for note in notes)
    for note in notes:
        note.unlink()
    return messages
