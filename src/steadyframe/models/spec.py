"""A model as the user names it, before it is loaded. This needs no torch, so a command can refuse a slip at once."""

import math
import os
import re
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from steadyframe.errors import SteadyframeError, option, require
from steadyframe.kinds.evidence import LINEAR, RANGES
from steadyframe.progress import OnProgress, ignore
from steadyframe.storage import PathLike

if TYPE_CHECKING:
    from steadyframe.models.model import Model

WAYS_TO_NAME = "Give a model's file or folder, code as file.py:name, or hf:ORG/NAME."

_IMAGENET = "0.485,0.456,0.406/0.229,0.224,0.225"


@dataclass(frozen=True)
class ModelSpec:
    """The arguments of `load`."""

    model: str
    weights: Path | None = None
    range: str = "0..1"
    output_range: str | None = None
    bgr: bool = False
    output: str | None = None
    normalize: str | None = None

    def __post_init__(self) -> None:
        check_ranges(self.range, self.output_range)
        mean_and_deviation(self.normalize, self.range)
        check_files(self.model, self.weights)

    def load(self, on_progress: OnProgress = ignore) -> "Model":
        from steadyframe.models.load import load

        return load(**vars(self), on_progress=on_progress)

    def with_file(self, file: Path) -> "ModelSpec":
        """The same network with other weights or, if the file is no set of weights for this code, another model."""
        if is_code(self.model) and not _is_a_name(file) and not file.is_dir():
            return replace(self, weights=file)
        return replace(self, model=file.as_posix(), weights=None)


def is_code(model: PathLike) -> bool:
    """Whether it reads as `file.py:name` or `package.module:name`."""
    return ":" in Path(model).name and not Path(model).exists()


def mean_and_deviation(normalize: str | None, range: str) -> tuple[list[float], list[float]] | None:
    """Each for red, green and blue.

    >>> mean_and_deviation("0.5/0.25", "0..1")
    ([0.5, 0.5, 0.5], [0.25, 0.25, 0.25])
    """
    if normalize is None:
        return None
    if normalize.lower() == "imagenet":
        require(range == "0..1", "range", range, f"left out with {option('normalize', normalize)}, which is for 0..1")
        normalize = _IMAGENET
    try:
        numbers = [float(word) for word in re.split(r"[\s,/:;]+", normalize.strip())]
    except ValueError:
        numbers = []
    mean, deviation = (numbers[:1] * 3, numbers[1:] * 3) if len(numbers) == 2 else (numbers[:3], numbers[3:])
    is_usable = len(deviation) == 3 and min(deviation) > 0 and math.isfinite(sum(numbers))
    require(is_usable, "normalize", normalize, f"imagenet, or means and positive deviations such as {_IMAGENET}")
    return mean, deviation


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
    if not _is_a_name(model) and not Path(model).exists():
        raise SteadyframeError(f"The model {model} does not exist. {WAYS_TO_NAME}")
    if is_code(model) and (code := os.fspath(model).rpartition(":")[0]).endswith(".py") and not Path(code).exists():
        raise SteadyframeError(f"{code} does not exist. Check the path.")
    if weights is not None and not Path(weights).exists():
        raise SteadyframeError(f"The weights file {weights} does not exist. Check the path.")


def _is_a_name(model: PathLike) -> bool:
    """As against a path. What a name with a colon means is for the formats to say."""
    return ":" in os.path.splitdrive(model)[1] and not Path(model).exists()
