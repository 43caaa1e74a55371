"""Typer has no option whose value may be left out, and none that takes several, so such arguments are rewritten."""

import re

from steadyframe.filter.strength import DEFAULT_SMOOTH

_NUMBERS = r"[-+]?[\d.,]+(e-?\d+)?"
_LISTS = {"--alphas": _NUMBERS, "--regularizers": r"(transform-invariance|sparse-jacobian|stability(-noise)?|,)+"}


def rewritten(arguments: list[str]) -> list[str]:
    """
    >>> rewritten(["--smooth", "in.mp4", "--smooth", ".5"])
    ['--smooth=0.8', 'in.mp4', '--smooth', '.5']
    >>> rewritten(["--alphas", "0.5", "0.9", "photos"])
    ['--alphas', '0.5 0.9', 'photos']
    """
    result: list[str] = []
    for word, after in zip(arguments, [*arguments[1:], ""], strict=False):
        if word == "--smooth" and not re.fullmatch(_NUMBERS, after):
            result.append(f"--smooth={DEFAULT_SMOOTH}")
        elif len(result) > 1 and result[-2] in _LISTS and re.fullmatch(_LISTS[result[-2]], word):
            result[-1] += f" {word}"
        else:
            result.append(word)
    return result
