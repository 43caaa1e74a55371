"""Hold a network's deep features near to its original's, so that it goes on recognizing what its training lacks.

A map says only where the subject is in these images. The features also say what else is there, and how sure that is.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

_CONVOLUTIONS = (F.conv2d, torch.ops.aten.conv2d.default, torch.ops.aten.convolution.default)
_LEAST_STRIDE = 7  # early layers are left free, since they are what aliases
_LEAST_SIDE = 4


class DeepFeatures(TorchFunctionMode):
    """A context that records the coarse outputs of every convolution, without a change to the network."""

    def __init__(self, images: Tensor) -> None:
        super().__init__()
        self._most_rows = images.shape[2] / _LEAST_STRIDE
        self.maps: list[Tensor] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if func in _CONVOLUTIONS and result.ndim == 4 and _LEAST_SIDE <= result.shape[2] <= self._most_rows:
            self.maps.append(result.to(torch.float32, copy=True))  # an activation may overwrite it
        return result

    def distance_to(self, original: "DeepFeatures") -> Tensor | float:
        """The mean square difference over the original's variance, blurred so that aliasing is free to go.

        This pass may have had more images after those of the original's.
        """
        shares = [
            F.avg_pool2d(new[: len(old)] - old, 3, 2, 1).square().mean() / (old.var((0, 2, 3)).mean() + 1e-8)
            for new, old in zip(self.maps, original.maps, strict=False)
            if new.shape[1:] == old.shape[1:]
        ]
        return torch.stack(shares).mean() if shares else 0.0
