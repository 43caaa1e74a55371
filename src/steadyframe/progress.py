"""How long work reports on itself. The library prints nothing."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """One report: the task under way, the share of it that is done (0 to 1), and a few words on its state."""

    task: str
    done: float
    note: str = ""


OnProgress = Callable[[Progress], None]


def ignore(progress: Progress) -> None:
    """The callback for those who want no reports."""
