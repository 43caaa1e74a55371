"""Share a render among Dask's workers. Each puts its segments straight into the work folder."""

import itertools
import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from steadyframe.cluster import shipped
from steadyframe.errors import SteadyframeError, import_extra, option, warn, warnings_sent_to
from steadyframe.render.segments import MOST_FRAMES, SegmentWriter

_MOST_SHARES_EACH = 8
_WARM_UPS_IN_A_SHARE = 20
_POLL_S = 0.25

# Warnings are caught for the whole process, so a worker with several threads takes its shares in turn.
_ONE_AT_A_TIME = threading.Lock()


def share(writer: SegmentWriter, on_done: Callable[[int], object]) -> Counter[str]:
    """Returns the remarks on the frames, counted."""
    remarks = Counter[str]()
    distributed, job, said = import_extra("distributed", "cluster"), writer.job, set[str]()
    clips = [clip.info.path.absolute() for clip in job.outputs.pair.clips if clip.info.path.exists()]
    with job.options.cluster.connect([writer.drafts, *clips, *job.model_files], gpus=job.gpus) as client:
        work = shipped(client, writer)
        spans = shares(writer.work.missing(job.span.frames), len(client.nthreads()), job.outputs.warm_up)
        pending = {client.submit(_render, work, span, pure=False, priority=-order) for order, span in enumerate(spans)}
        while pending:
            time.sleep(_POLL_S)
            finished = {future for future in pending if future.done()}
            if any(future.cancelled() for future in finished):
                raise SteadyframeError("The scheduler went away.")
            for message in sorted({message for _, message in client.get_events(writer.drafts.name)} - said):
                said.add(message)
                warn(message)
            on_done(writer.work.done())
            for future in finished:
                if isinstance(future.exception(), distributed.KilledWorker):
                    raise SteadyframeError(
                        f"Workers keep dying, as they do when memory runs out. Try fewer {option('workers')}."
                    )
                remarks += future.result()
            pending -= finished
    return remarks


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


def _render(writer: SegmentWriter, span: range) -> Counter[str]:
    """On a worker. One that takes over from a dead one finds that one's segments, and goes on from them."""
    pass_on = partial(import_extra("distributed", "cluster").get_worker().log_event, writer.drafts.name)
    with _ONE_AT_A_TIME, warnings_sent_to(pass_on):
        return sum((writer(gap, lambda: None) for gap in writer.work.missing(span)), Counter())
