"""A process that does the page's work. Warnings belong to a whole process, and a model may crash one."""

import multiprocessing
import signal
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any, Literal

from steadyframe.errors import SteadyframeError, memory_advice, naming_flags, warnings_sent_to
from steadyframe.progress import OnProgress, Progress

Task = Callable[[OnProgress], Any]
State = Literal["working", "done", "failed", "stopped"]

_PACE_KNOWN_AFTER_S = 1


@dataclass
class Status:
    """Of one task. It changes as the worker reports."""

    state: State = "working"
    result: Any = None
    error: str = ""
    warnings: list[str] = field(default_factory=list)
    progress: Progress | None = None
    seconds_left: float | None = None
    ended: threading.Event = field(default_factory=threading.Event)
    _began: tuple[float, float] = (0, 0)
    """The time of the first report of the present part of the work, and how much was done then."""

    def advance(self, progress: Progress) -> None:
        now = time.monotonic()
        if self.progress is None or self.progress.task != progress.task:
            self._began = now, progress.done
        seconds, gained = now - self._began[0], progress.done - self._began[1]
        is_known = seconds > _PACE_KNOWN_AFTER_S and gained > 0
        self.progress, self.seconds_left = progress, (1 - progress.done) * seconds / gained if is_known else None

    def end(self, state: State, result: Any = None, error: str = "") -> None:
        self.result, self.error, self.state = result, error, state
        self.ended.set()

    def for_the_page(self) -> dict[str, Any]:
        shown = {"state": self.state, "error": self.error, "warnings": list(self.warnings)}
        return shown | {"progress": self.progress and vars(self.progress), "secondsLeft": self.seconds_left}


class Worker:
    """It does one task at a time, and keeps what that has cached. A new task stops the last at its next report."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_work, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()
        self._waiting: list[Status] = []
        self._lock, self.is_open = threading.Lock(), True
        threading.Thread(target=self._listen, daemon=True).start()

    def start(self, task: Task) -> Status:
        status = Status()
        with self._lock:
            if self.is_open:
                self._waiting.append(status)
                self._send(task)
            else:
                status.end("stopped")
        return status

    def close(self) -> None:
        """A render that is stopped in this way keeps every frame that it has made."""
        with self._lock:
            self.is_open = False
            self._send(None)

    def _send(self, task: Task | None) -> None:
        with suppress(OSError):  # the process has ended, which `_listen` reports
            self._connection.send(task)

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                match self._connection.recv():
                    case Progress() as progress:
                        self._waiting[0].advance(progress)
                    case str(warning):
                        if self._waiting and warning not in self._waiting[0].warnings:
                            self._waiting[0].warnings.append(warning)
                    case outcome:
                        self._waiting.pop(0).end(*outcome)
        self._process.join()
        with self._lock:
            self.is_open = False
            self._connection.close()
        for status in self._waiting:
            status.end("failed", error="The work ended without warning, perhaps for lack of memory. Try again.")


def run_once(task: Task) -> Any:
    """Wait for a short task's result."""
    worker = Worker()
    status = worker.start(task)
    status.ended.wait()
    worker.close()
    if status.error:
        raise SteadyframeError(status.error)
    return status.result


class _Stopped(Exception):
    pass


def _work(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C reaches every process, and the server stops this one
    lock = threading.Lock()

    def send(message: object) -> None:
        with lock:  # readers warn from threads of their own
            connection.send(message)

    def on_progress(progress: Progress) -> None:
        if connection.poll():  # which is also so when the server has died
            raise _Stopped
        send(progress)

    with naming_flags(), warnings_sent_to(send), suppress(EOFError, ConnectionError):
        while task := connection.recv():
            send(("stopped",) if connection.poll() else _outcome(task, on_progress))


def _outcome(task: Task, on_progress: OnProgress) -> tuple[Any, ...]:
    try:
        with memory_advice("Choose a smaller preview, or close other programs."):
            return "done", task(on_progress)
    except _Stopped:
        return ("stopped",)
    except SteadyframeError as error:
        return "failed", None, " ".join([str(error), *getattr(error, "__notes__", ())])
    except Exception as error:
        traceback.print_exc()
        return "failed", None, f"The work failed with {type(error).__name__}: {error}. The terminal has the details."
