"""How long work reports on itself. The library prints nothing."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """One report: the task under way, the share of it that is done (0 to 1), and a few words on its state."""

    task: str
    done: float
    note: str = ""
    count: int | None = None
    """The frames that are done, for a task that goes frame by frame."""
    total: int | None = None
    """The frames that there are. None also for a pipe, until it ends."""

    @classmethod
    def of_frames(cls, task: str, count: int, total: int | None) -> "Progress":
        note = f"frame {count}" + (f" of {total}" if total else "") + ", finishing" * (count == total)
        return cls(task, count / total if total else 0, note, count, total)


OnProgress = Callable[[Progress], None]


def ignore(progress: Progress) -> None:
    """The callback for those who want no reports."""
