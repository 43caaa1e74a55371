"""What the user sees: results on standard output; progress, warnings and errors on standard error."""

import dataclasses
import functools
import json
import math
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from datetime import timedelta
from typing import Any

import typer

from steadyframe.errors import SteadyframeError, memory_advice, naming_flags, warnings_sent_to
from steadyframe.progress import OnProgress, Progress

_SECONDS_BETWEEN_LINES = 10
_STARTING = "Starting"


def show(result: Any, as_json: bool, *, piped: bool = False) -> None:
    """`result` is a dataclass. With `piped`, standard output has carried frames, and is left alone."""
    text = json.dumps(dataclasses.asdict(result), indent=2, default=str) if as_json else _plain(str(result))
    stream = sys.stderr if piped else sys.stdout
    encoding = stream.encoding or "utf-8"  # on Windows, a redirected stream's cannot spell every file name
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def on(device: str | None, scheduler: str | None = None) -> Callable[[], str]:
    def where() -> str:
        from steadyframe.models.devices import describe_device

        return f"{device or 'the best device'} of each worker" if scheduler else describe_device(device)

    return where


def say(message: str) -> None:
    if os.environ.get("LOCAL_RANK", "0") == "0":  # with several devices, the first process speaks for all
        print(_plain(message), file=sys.stderr, flush=True)


@contextmanager
def working(where: Callable[[], str] = lambda: "cpu", *, resumable: bool = False) -> Iterator[OnProgress]:
    """Run a command's body. A user's mistake exits with 2 and one message; any other error keeps its traceback.

    `where` names the device. It is asked late, so that it need not import torch before the options are checked.
    """
    say_once = functools.cache(lambda message: say(f"warning: {message}"))
    try:
        with ExitStack() as stack:
            stack.enter_context(naming_flags())
            stack.enter_context(memory_advice("Use smaller frames, or close other programs."))
            stack.enter_context(warnings_sent_to(say_once))
            stack.enter_context(redirect_stdout(sys.stderr))  # a model that prints must not spoil --json
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
            yield _Meter(stack, where)
    except SteadyframeError as error:
        say(" ".join([f"error: {error}", *getattr(error, "__notes__", ())]))
        raise typer.Exit(2) from None
    except KeyboardInterrupt:
        say("Stopped. Run the same command again to resume." if resumable else "Stopped.")
        raise typer.Exit(130) from None


class _Meter:
    """A bar on a terminal, and a line now and then in a log. Before either, once the work is under way, its device."""

    def __init__(self, stack: ExitStack, where: Callable[[], str]) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, TextColumn
        from rich.progress import Progress as Bar

        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[state]}", markup=False),
        )
        # By default Rich forgets the pace after 30 s, and one trial can take longer.
        self._bar = Bar(*columns, console=Console(stderr=True), transient=True, speed_estimate_period=math.inf)
        self._row, self._where, self._said_s = self._bar.add_task(_STARTING, total=None, state=""), where, 0.0
        if sys.stderr.isatty():
            stack.enter_context(self._bar)

    def __call__(self, progress: Progress) -> None:
        (task,), now = self._bar.tasks, self._bar.get_time()
        if task.description == _STARTING:
            say(f"Working on {self._where()}.")
        if task.description != _plain(progress.task) or (task.finished and progress.done < 1):
            self._bar.reset(self._row, total=1, description=_plain(progress.task), state="")
            self._said_s = now - _SECONDS_BETWEEN_LINES + 1
        self._bar.update(self._row, completed=progress.done)
        left = task.time_remaining is not None and f"{timedelta(seconds=task.time_remaining)} left"
        state = ", ".join(part for part in (f"{progress.done:.0%}", left, progress.note) if part)
        self._bar.update(self._row, state=state)
        if not sys.stderr.isatty() and (now - self._said_s >= _SECONDS_BETWEEN_LINES or progress.done == 1):
            self._said_s = now
            say(f"{progress.task}: {state}")


def _plain(text: str) -> str:
    """Spell out control characters, so that a file's name cannot drive the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], text)
