"""What steadyframe raises and warns with."""

import importlib.util
import warnings
from collections.abc import Iterable
from types import ModuleType


class SteadyframeError(ValueError):
    """A problem that the user can mend. The message gives the finding and the fix."""


class SteadyframeWarning(UserWarning):
    """Something was skipped or dropped, and the work went on."""


def require(condition: bool, option: str, value: object, allowed: str) -> None:
    """Refuse an option's value, showing what was given and what is allowed."""
    if not condition:
        raise SteadyframeError(f"{option} is {value!r}, but it must be {allowed}.")


def warn(message: str) -> None:
    warnings.warn(message, SteadyframeWarning, stacklevel=2)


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
