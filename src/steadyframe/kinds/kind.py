"""What every kind of output has to answer. An output is a float32 (H, W, C) array, except in `trained`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from steadyframe.errors import SteadyframeError, option
from steadyframe.image.flow import pull
from steadyframe.image.pixels import Pixels, in_fours, resized
from steadyframe.kinds.comparison import Comparison, Sums
from steadyframe.kinds.evidence import Evidence
from steadyframe.kinds.planes import Planes

if TYPE_CHECKING:
    from torch import Tensor


class Change(NamedTuple):
    """What is left of an output's change from frame to frame once the source's motion is taken out."""

    mean: float
    variance: float
    """Of the frames themselves."""
    parts: Sums
    """The kind's own split of `mean`."""


class Layers(NamedTuple):
    """What a file holds of one frame."""

    pixels: Pixels
    alpha: Pixels | None = None
    labels: Pixels | None = None


class Swatch(NamedTuple):
    colour: tuple[float, ...]
    meaning: str


@dataclass(frozen=True)
class Kind(ABC):
    """A subclass in a file of this folder is a kind. Its fields are what `fitted` found, as plain numbers."""

    name: ClassVar[str]
    rank: ClassVar[int]
    """The probe takes the lowest that suits the evidence."""
    description: ClassVar[str]
    """Words that can follow "The output is"."""
    linear: ClassVar[bool] = False
    """Whether a folder holds it as floats, in EXR."""
    least_bits: ClassVar[int] = 8
    """For a video."""
    has_look: ClassVar[bool] = False
    """Whether it is looked at as a picture, whose texture may settle as long as it does not fade."""
    finds_things: ClassVar[bool] = False
    """Whether it marks things on a background, so that a frame can be empty."""

    @classmethod
    @abstractmethod
    def suits(cls, seen: Evidence) -> bool: ...

    @classmethod
    @abstractmethod
    def fitted(cls, seen: Evidence) -> Self:
        """Refuses outputs that cannot be of this kind, or that contradict the options."""

    def __str__(self) -> str:
        return self.description

    @property
    def raw(self) -> bool:
        """Whether outputs come as the network gives them, with no change of range or of channel order."""
        return False

    @property
    def counts_in_codes(self) -> bool:
        """Whether stored integers mean themselves, as labels and millimetres do, and not shares of their range."""
        return False

    def misfit(self, output: Pixels) -> str | None:
        """How a finite output breaks what was assumed of the probed ones, if it does. Every frame is asked."""
        return None

    # Measuring

    @abstractmethod
    def judged(self, output: Pixels) -> Pixels:
        """On the scale on which differences count. The methods below take these."""

    def change(self, earlier: Pixels, later: Pixels, flow: Pixels) -> Pixels:
        """Its mean square is the flicker."""
        return later - pull(earlier, flow)

    def parts_of(self, change: Pixels) -> Sums:
        return np.zeros(0)

    def variance(self, judged: Pixels) -> float:
        return float(np.mean([plane.var() for plane in np.moveaxis(judged, 2, 0)]))

    def found(self, judged: Pixels) -> float:
        """The share of the frame in which the model finds something."""
        return 1.0

    def things(self, judged: Pixels) -> dict[str, NDArray[np.bool_]]:
        """Where each sort of thing is found, by name."""
        return {}

    def flicker(self, change: Change) -> float:
        """The figure that is reported."""
        return change.mean

    def colour_flicker(self, change: Change) -> float:
        """The part of the flicker that is change of colour, not of brightness."""
        return 0.0

    @abstractmethod
    def flicker_in_words(self, flicker: float) -> str: ...

    @abstractmethod
    def likeness(self, before: Pixels, after: Pixels) -> Sums: ...

    @abstractmethod
    def compare(self, likeness: Sums, before: Change, after: Change) -> Comparison: ...

    # Training

    @abstractmethod
    def trained(self, output: "Tensor") -> "Tensor":
        """A (B, C, H, W) batch on the scale on which losses count, with its gradient."""

    def loss_to(self, output: "Tensor", target: "Tensor") -> "Tensor":
        """For each pixel of two `trained` batches."""
        return (output - target).square()

    def unit_of(self, output: "Tensor") -> "Tensor | float":
        """What the flicker of a `trained` batch is measured in."""
        return 1.0

    @property
    def usual_variance(self) -> float:
        """Of a `trained` batch, in that unit. It puts other terms of the loss on the same scale for every kind."""
        return 1.0

    # Filtering

    @abstractmethod
    def to_planes(self, output: Pixels) -> list[Planes]:
        """What the filter averages, in parts that each have one nature. Only the first may have a tone."""

    @abstractmethod
    def from_planes(self, parts: Sequence[Planes]) -> Pixels:
        """The filtered parts as an output again."""

    def resized(self, output: Pixels, size: tuple[int, int]) -> Pixels:
        """To (width, height). There is no label between two labels, nor anything between a thing and the sky."""
        if not self.counts_in_codes:
            return resized(output, size)
        return in_fours(lambda some: np.asarray(cv2.resize(some, size, interpolation=cv2.INTER_NEAREST_EXACT)), output)

    # Storing and showing

    @property
    def palette(self) -> bytes | None:
        """Where a folder holds indexed PNG: RGB for each label."""
        return None

    def has_alpha(self) -> bool:
        return False

    def true_output(self, file: Layers, bits: int) -> Pixels:
        """What the model would give, if it were right, for a target or a reference that holds this."""
        return file.pixels

    def stored(self, output: Pixels) -> Layers:
        """For a folder."""
        return self.shown(output)

    @abstractmethod
    def shown(self, output: Pixels) -> Layers:
        """For a video or a report: grey or RGB, in 0..1."""

    def legend(self, judged: Sequence[Pixels]) -> list[Swatch]:
        return []

    @classmethod
    def _require_channels(cls, seen: Evidence, allowed: tuple[int, ...], meaning: str) -> None:
        if seen.channels not in allowed:
            raise SteadyframeError(
                f"The output has {seen.channels} channels, but {option('kind', cls.name)} takes {meaning}. "
                f"{option('kind', 'depth')} takes any map of plain values."
            )
