"""Checkpoints whose architecture spandrel recognizes."""

import copy
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from torch import Tensor, nn

from steadyframe.errors import SteadyframeError, import_extra, option
from steadyframe.models.formats.base import Loaded, LoadOptions, info_of_file, is_file
from steadyframe.models.formats.weights import places, plain_weights, read_content
from steadyframe.models.geometry import Requirements


class SpandrelNetwork(nn.Module):
    """spandrel's own call gives no gradients, and its bare model skips some architectures' pre-processing."""

    def __init__(self, model: nn.Module, call: Callable[[nn.Module, Tensor], Tensor]) -> None:
        super().__init__()
        self.model, self._call = model, call

    def forward(self, image: Tensor) -> Tensor:
        return self._call(self.model, image)


def detect(model: object) -> bool:
    """Any file may be one, so this format is asked last."""
    return is_file(model)


def load(model: str, options: LoadOptions) -> Loaded:
    options.refuse_weights(model)
    path = Path(model)
    content, metadata = read_content(path)
    way_out = f"Name the code that builds the network: file.py:factory, with {option('weights', str(path))}"
    try:
        spandrel = import_extra("spandrel", "spandrel")
    except SteadyframeError as missing:
        raise SteadyframeError(
            f"{path} holds weights alone. {way_out}. Or let spandrel recognize it. {missing}"
        ) from None
    weights = spandrel.canonicalize_state_dict(content)
    try:
        descriptor = spandrel.ModelLoader().load_from_state_dict(copy.copy(weights))
    except spandrel.UnsupportedModelError:
        raise SteadyframeError(f"spandrel does not know the architecture in {path}. {way_out}") from None
    if not isinstance(descriptor, spandrel.ImageModelDescriptor):
        raise SteadyframeError(
            f"{path} is an inpainting model, which needs a mask. Give one that takes an image alone."
        )

    read, needed = set(map(id, weights.values())), dict(descriptor.model.named_parameters()).keys()
    files = places(path, content, metadata, descriptor.model)
    # Of several sets of weights, new ones must replace the very tensors that spandrel read.
    file = next((one for one in files if needed <= {k for k, v in one.weights.items() if id(v) in read}), None)
    if file is None:  # spandrel renamed the weights of an older layout. It reads its own names as well.
        file = replace(plain_weights(descriptor.model), suffixes=files[0].suffixes)
    sizes = descriptor.size_requirements
    stated = Requirements(multiple=sizes.multiple_of, smallest=max(1, sizes.minimum), square=sizes.square)
    info = info_of_file(path, container=file, weights_in="model", requirements=stated)
    return Loaded(SpandrelNetwork(descriptor.model, descriptor._call_fn), options.conventions, info)
