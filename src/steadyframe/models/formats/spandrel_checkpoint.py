"""Checkpoints whose architecture spandrel recognizes."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from torch import Tensor, nn

from steadyframe.errors import SteadyframeError, import_extra, option
from steadyframe.models.formats.weights import WeightsFile, locate, plain_weights, read_content


class SpandrelNetwork(nn.Module):
    """spandrel's own call gives no gradients, and its bare model skips some architectures' pre-processing."""

    def __init__(self, model: nn.Module, call: Callable[[nn.Module, Tensor], Tensor]) -> None:
        super().__init__()
        self.model, self._call = model, call

    def forward(self, image: Tensor) -> Tensor:
        return self._call(self.model, image)


@dataclass(frozen=True)
class SpandrelFile:
    weights: WeightsFile
    suffixes: tuple[str, ...]

    def serialize(self, network: nn.Module, suffix: str) -> bytes:
        return self.weights.serialize(network.get_submodule("model"), suffix)


def read_checkpoint(path: Path) -> tuple[nn.Module, SpandrelFile]:
    content, _ = read_content(path)
    way_out = f"Name the code that builds the network: file.py:factory, with {option('weights', str(path))}"
    try:
        spandrel = import_extra("spandrel", "spandrel")
    except SteadyframeError as missing:
        raise SteadyframeError(
            f"{path} holds weights alone. {way_out}. Or let spandrel recognize it. {missing}"
        ) from None
    try:
        descriptor = spandrel.ModelLoader().load_from_state_dict(spandrel.canonicalize_state_dict(copy.copy(content)))
    except spandrel.UnsupportedModelError:
        raise SteadyframeError(f"spandrel does not know the architecture in {path}. {way_out}") from None
    if not isinstance(descriptor, spandrel.ImageModelDescriptor):
        raise SteadyframeError(
            f"{path} is an inpainting model, which needs a mask. Give one that takes an image alone."
        )

    file = locate(path, descriptor.model)
    if not file.weights.keys() >= dict(descriptor.model.named_parameters()).keys():
        # spandrel renamed the weights of an older layout. It reads its own names as well.
        file = replace(plain_weights(descriptor.model), suffixes=file.suffixes)
    return SpandrelNetwork(descriptor.model, descriptor._call_fn), SpandrelFile(file, file.suffixes)
