"""Share a render among Dask's workers. Each puts its segments straight into the work folder."""

import itertools
import math
import threading
import time
from collections.abc import Callable
from typing import Any

from steadyframe.cluster import shipped
from steadyframe.errors import SteadyframeError, import_extra, option, warn, warnings_sent_to
from steadyframe.render.segments import MOST_FRAMES, SegmentWriter

_MOST_SHARES_EACH = 8
_WARM_UPS_IN_A_SHARE = 20
_POLL_S = 0.25

# Warnings are caught for the whole process, so a worker with several threads takes its shares in turn.
_ONE_AT_A_TIME = threading.Lock()


def share(writer: SegmentWriter, on_done: Callable[[int], object]) -> None:
    distributed, job, said = import_extra("distributed", "cluster"), writer.job, set[str]()
    clips = [clip.info.path.absolute() for clip in job.outputs.pair.clips if clip.info.path.exists()]
    with job.options.cluster.connect([writer.drafts, *clips, *job.model_files], gpus=job.gpus) as client:
        work, warnings = shipped(client, writer), distributed.Queue(client=client)
        spans = shares(writer.work.missing(job.span.frames), len(client.nthreads()), job.outputs.warm_up)
        pending = {
            client.submit(_render, work, span, warnings, pure=False, priority=-order)
            for order, span in enumerate(spans)
        }
        while pending:
            time.sleep(_POLL_S)
            finished = {future for future in pending if future.done()}
            if any(future.cancelled() for future in finished):
                raise SteadyframeError("The scheduler went away.")
            for message in sorted(set(warnings.get(batch=True)) - said):
                said.add(message)
                warn(message)
            on_done(writer.work.done())
            for future in finished:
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


def _render(writer: SegmentWriter, span: range, warnings: Any) -> None:
    """On a worker. One that takes over from a dead one finds that one's segments, and goes on from them."""
    with _ONE_AT_A_TIME, warnings_sent_to(warnings.put):
        for gap in writer.work.missing(span):
            writer(gap, lambda: None)
