"""What steadyframe raises and warns with."""

import importlib.util
import re
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

_naming_flags = threading.Event()

_OUT_OF_MEMORY = re.compile(
    "out.of.(device.|host.)?memory|insufficient memory|(can't|cannot|could not|failed to|unable to) allocate"
    "|bad_alloc|ALLOC_FAILED|can't start new thread|failed to map segment|invalid buffer size",
    re.IGNORECASE,
)


class SteadyframeError(ValueError):
    """A problem that the user can mend. The message gives the finding and the fix."""


class SteadyframeWarning(UserWarning):
    """Something was skipped or dropped, and the work went on."""


@contextmanager
def naming_flags() -> Iterator[None]:
    """Inside, on every thread, messages name the command line's flags and not Python's arguments."""
    _naming_flags.set()
    try:
        yield
    finally:
        _naming_flags.clear()


def option(name: str, value: object = None) -> str:
    """An option for a message, as the user would type it.

    >>> option("output_range", "linear"), option("force", True), option("tile")
    ("output_range='linear'", 'force=True', 'tile')
    >>> with naming_flags():
    ...     option("output_range", "linear"), option("force", True), option("range", "-1..1")
    ('--output-range linear', '--force', '--range=-1..1')
    """
    if not _naming_flags.is_set():
        return name if value is None else f"{name}={value!r}"
    flag = name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return f"--no-{flag}" if value is False else f"--{flag}"
    words = " ".join(map(str, value)) if isinstance(value, tuple) else str(value)
    return f"--{flag}{'=' if words.startswith('-') else ' '}{words}"


def require(condition: bool, what: str, value: object, allowed: str) -> None:
    """Refuse a value, showing what was given and what is allowed. `what` is an argument's name, or a phrase."""
    if not condition:
        raise SteadyframeError(
            f"{option(what) if what.isidentifier() else what} is {value!r}, but it must be {allowed}."
        )


def warn(message: str) -> None:
    warnings.warn(message, SteadyframeWarning, stacklevel=2)


@contextmanager
def warnings_sent_to(receive: Callable[[str], object]) -> Iterator[None]:
    """Inside, on every thread, `receive` gets steadyframe's own warnings. Other libraries' show as usual."""
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *rest: Any, **more: Any) -> None:
        if issubclass(category, SteadyframeWarning):
            receive(str(message))
        else:
            show_other(message, category, *rest, **more)

    with warnings.catch_warnings(action="always", category=SteadyframeWarning):
        warnings.showwarning = show
        yield


@contextmanager
def memory_advice(advice: str) -> Iterator[None]:
    """Turn running out of memory, in any library, into one line. Most have no exception class for it."""
    try:
        yield
    except SteadyframeError:
        raise
    except Exception as error:
        if not isinstance(error, MemoryError) and not _OUT_OF_MEMORY.search(str(error)):
            raise
        plain = SteadyframeError(f"The work ran out of memory. {advice}")
        for note in getattr(error, "__notes__", ()):
            plain.add_note(note)
        raise plain from error


def some(names: Iterable[object], limit: int = 4) -> str:
    """The first few names, for a message.

    >>> some("abcdef")
    'a, b, c, d and 2 more'
    """
    listed = [str(name) for name in names]
    return ", ".join(listed[:limit]) + (f" and {len(listed) - limit} more" if len(listed) > limit else "")


def import_extra(module: str, extra: str) -> ModuleType:
    if importlib.util.find_spec(module) is None:
        raise SteadyframeError(
            f'This needs {module}, which is not installed. In the steadyframe checkout, run: pip install ".[{extra}]"'
        )
    return importlib.import_module(module)
