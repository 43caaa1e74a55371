"""A model as the user names it, before it is loaded. This needs no torch, so a command can refuse a slip at once."""

import os
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from steadyframe.errors import SteadyframeError, require
from steadyframe.kinds.evidence import LINEAR, RANGES
from steadyframe.storage import PathLike

if TYPE_CHECKING:
    from steadyframe.models.model import Model


@dataclass(frozen=True)
class ModelSpec:
    """The arguments of `load`."""

    model: str
    weights: Path | None = None
    range: str = "0..1"
    output_range: str | None = None
    bgr: bool = False
    output: str | None = None

    def __post_init__(self) -> None:
        check_ranges(self.range, self.output_range)
        check_files(self.model, self.weights)

    def load(self) -> "Model":
        from steadyframe.models.load import load

        return load(**vars(self))

    def with_file(self, file: Path) -> "ModelSpec":
        """The same network with other weights or, for a file that describes itself, another such file."""
        return replace(self, weights=file) if is_code(self.model) else replace(self, model=str(file), weights=None)


def is_code(model: PathLike) -> bool:
    """Whether it reads as `file.py:name` or `package.module:name`."""
    return ":" in Path(model).name and not Path(model).exists()


def check_ranges(range: str, output_range: str | None) -> None:
    require(range in RANGES, "range", range, f"one of {', '.join(RANGES)}")
    allowed = [*RANGES, LINEAR]
    require(output_range in [None, *allowed], "output_range", output_range, f"in {', '.join(allowed)}")


def check_device(name: str | None) -> None:
    """Once torch is imported, `choose_device` knows better: it also has the devices that plugins add."""
    if (
        name is not None
        and "torch" not in sys.modules
        and not re.fullmatch(r"(cpu|cuda|mps|xpu|hpu|mtia)(:\d+)?", name)
    ):
        raise SteadyframeError(f"There is no device {name!r}. Give one such as cpu, cuda, cuda:1 or mps.")


def check_files(model: PathLike, weights: PathLike | None) -> None:
    if not is_code(model) and not Path(model).exists():
        raise SteadyframeError(f"The model {model} does not exist. Give a model file, or code as file.py:factory.")
    if is_code(model) and (code := os.fspath(model).rpartition(":")[0]).endswith(".py") and not Path(code).exists():
        raise SteadyframeError(f"{code} does not exist. Check the path.")
    if weights is not None and not Path(weights).exists():
        raise SteadyframeError(f"The weights file {weights} does not exist. Check the path.")
