"""What a network expects and returns, where probing cannot tell."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from steadyframe.errors import SteadyframeError, option, require
from steadyframe.kinds.evidence import RANGES
from steadyframe.models.spec import check_ranges, mean_and_deviation


@dataclass(frozen=True, kw_only=True)
class Conventions:
    range: str = "0..1"
    output_range: str | None = None
    bgr: bool = False
    output: str | int | None = None
    normalize: str | None = None
    """As the command line has it. Stopped jobs store these fields, so any new one must be None by default."""

    def __post_init__(self) -> None:
        check_ranges(self.range, self.output_range)
        mean_and_deviation(self.normalize, self.range)

    def to_network(self, image: Tensor) -> Tensor:
        low, high = RANGES[self.range]
        image = image if self.range == "0..1" else image * (high - low) + low
        if statistics := mean_and_deviation(self.normalize, self.range):
            both = image.new_tensor(statistics)[..., None, None]
            mean, deviation = both if image.shape[1] == 3 else both.mean(1, keepdim=True)
            image = (image - mean) / deviation
        return self._ordered(image)

    def from_network(self, result: object, *, raw: bool = False) -> Tensor:
        """`raw` leaves the values and the order of the channels as they are."""
        image = self.pick(result)
        if image.ndim == 3:  # depth models often leave out the channel axis
            image = image[:, None]
        require(image.ndim == 4, "The shape of the model's output", tuple(image.shape), "(B, C, H, W) or (B, H, W)")
        image = image.to(torch.promote_types(image.dtype, torch.float32))
        if raw:
            return image
        low, high = RANGES.get(self.output_range or self.range, (0, 1))
        return self._ordered(image if (low, high) == (0, 1) else (image - low) / (high - low))

    def _ordered(self, image: Tensor) -> Tensor:
        channels = image.shape[1]
        return image[:, [2, 1, 0, 3][:channels]] if self.bgr and channels in (3, 4) else image

    def pick(self, result: object) -> Tensor:
        if isinstance(result, Tensor):
            require(self.output in (None, 0, "0"), "output", self.output, "left out: the model returns one tensor")
            return result
        if not isinstance(result, Mapping | tuple | list):
            raise SteadyframeError(f"The model returns a {type(result).__name__}. Make it return a tensor.")
        items = list(result.items() if isinstance(result, Mapping) else enumerate(result))
        tensors = {str(key): value for key, value in items if isinstance(value, Tensor)}
        if self.output is None and len(tensors) == 1:
            return next(iter(tensors.values()))
        for index, (key, value) in enumerate(items):
            if str(self.output) in map(str, (key, index, index - len(items))) and isinstance(value, Tensor):
                return value
        offered = ", ".join(f"{key} with shape {tuple(value.shape)}" for key, value in tensors.items())
        raise SteadyframeError(
            f"The model returns several things. Choose one with {option('output')}, from: {offered}."
        )
