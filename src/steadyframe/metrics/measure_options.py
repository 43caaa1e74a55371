"""Check the options of `measure`. The command does so before it spends seconds on importing torch."""

from pathlib import Path

from steadyframe.errors import require
from steadyframe.kinds.choosing import check_kind
from steadyframe.report.html import check_report
from steadyframe.storage import PathLike


def check_options(*, kind: str | None, frames: int, report: PathLike | None, force: bool) -> None:
    require(2 <= frames <= 2000, "frames", frames, "from 2 to 2000")
    check_kind(kind)
    if report is not None:
        check_report(Path(report), force=force)
