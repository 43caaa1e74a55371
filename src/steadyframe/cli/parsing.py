"""Typer has no option whose value may be left out, and none that takes several. Its hook for parsing adds them."""

from collections.abc import Callable
from typing import Any

from typer.core import TyperCommand

from steadyframe.filter.strength import DEFAULT_SMOOTH
from steadyframe.studies.protocol import METHODS


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, _spelled_out(args))


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


_LISTS: dict[str, Callable[[str], bool]] = {"--alphas": _is_number, "--regularizers": METHODS.__contains__}


def _spelled_out(words: list[str]) -> list[str]:
    """
    >>> _spelled_out(["--smooth", "in.mp4", "--smooth", ".5"])
    ['--smooth=0.8', 'in.mp4', '--smooth', '.5']
    >>> _spelled_out(["--alphas", "0.5", "0.8,0.9", "photos"])
    ['--alphas', '0.5', '--alphas', '0.8,0.9', 'photos']
    """
    result: list[str] = []
    for word, after in zip(words, [*words[1:], ""], strict=False):
        flag = result[-2] if len(result) > 1 else ""
        if flag in _LISTS and all(map(_LISTS[flag], word.strip(",").split(","))):
            result.append(flag)
        result.append(f"--smooth={DEFAULT_SMOOTH}" if word == "--smooth" and not _is_number(after) else word)
    return result
