"""A user's network behind one contract."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from steadyframe.errors import SteadyframeError
from steadyframe.models.conventions import Conventions
from steadyframe.models.cpu_kernels import CpuKernels
from steadyframe.models.devices import with_graphs_on
from steadyframe.models.formats.base import ModelInfo
from steadyframe.models.geometry import Size, find_geometry

_LUMA = (0.299, 0.587, 0.114)


class Model(nn.Module):
    """Takes (B, 1 or 3, H, W) RGB in 0..1 at any size, and gives (B, C, H x scale, W x scale) on the same terms.

    `network` is the user's own module. `steadyframe.load` makes these.
    A network that takes one size may state it, as `input_size = (height, width)`.
    """

    def __init__(self, network: nn.Module, conventions: Conventions, info: ModelInfo) -> None:
        super().__init__()
        self.network, self.conventions, self.info = network, conventions, info
        # So that a network without tensors of its own has a device too.
        self.register_buffer("_place", torch.empty(0, 0, 0, 0, device=device_of(network)), persistent=False)
        first_filter = next((weight for weight in network.parameters() if weight.ndim == 4), None)
        likely_channels = 1 if first_filter is not None and first_filter.shape[1] == 1 else 3
        with evaluating(network):
            self.geometry = find_geometry(
                self._call_network, device_of(network), likely_channels, _stated_size(network)
            )

    def forward(self, image: Tensor, *, raw: bool = False) -> Tensor:
        """With `raw`, the output keeps the network's own values and order of channels."""
        geometry, (height, width) = self.geometry, image.shape[2:]
        image = self.seen(image)
        if geometry.fixed_input:
            image = _resized(image, geometry.fixed_input)
        elif geometry.fixed_output:  # padding would shift what the output shows
            image = _resized(image, (geometry.padded(height), geometry.padded(width)))
        else:
            edge = geometry.trim
            padding = (edge, geometry.padded(width) - width - edge, edge, geometry.padded(height) - height - edge)
            if any(padding):
                image = F.pad(image, padding, mode="reflect" if max(padding) < min(height, width) else "replicate")
        if geometry.batched:
            output = self._call_network(image, raw)
        else:
            output = torch.cat([self._call_network(one, raw) for one in image.split(1)])
        size = (geometry.scaled(height), geometry.scaled(width))
        if not geometry.fixed_output:
            return output[..., : size[0], : size[1]]
        whole_numbers = output.shape[1] == 1 and torch.equal(output, output.round())  # labels have nothing in between
        return F.interpolate(output, size, mode="nearest-exact") if whole_numbers else _resized(output, size)

    @property
    def files(self) -> tuple[Path, ...]:
        return self.info.files

    @property
    def origin(self) -> str | None:
        return self.info.origin

    @property
    def title(self) -> str:
        """For a report."""
        name = Path(self.origin).name if self.origin else type(self.network).__name__
        weights = [file.name for file in self.files if file.name != name.partition(":")[0]]
        return " with ".join([name, *weights])

    def seen(self, image: Tensor) -> Tensor:
        """The image with the channels that the network takes: a colorizer sees luma."""
        if image.shape[1] == 3 and self.geometry.in_channels == 1:
            return luma(image)
        return image.expand(-1, self.geometry.in_channels, -1, -1)

    def to(self, *args: Any, **kwargs: Any) -> "Model":
        if (device := self.get_buffer("_place").to(*args, **kwargs).device) != device_of(self):
            self.network = with_graphs_on(self.network, device)
        return super().to(*args, **kwargs)

    # torch's own forms of these three go around `to`, and would leave a graph on its old device.
    def cpu(self) -> "Model":
        return self.to("cpu")

    def cuda(self, device: int | torch.device | None = None) -> "Model":
        return self.to(_numbered("cuda", device))

    def xpu(self, device: int | torch.device | None = None) -> "Model":
        return self.to(_numbered("xpu", device))

    def train(self, mode: bool = True) -> "Model":
        self.training = mode
        set_training(self.network, mode)
        return self

    def _call_network(self, image: Tensor, raw: bool = False) -> Tensor:
        # A fresh copy in the default layout: the user's code may write to its input, or call .view on it.
        image = self.conventions.to_network(image).clone(memory_format=torch.contiguous_format)
        with CpuKernels() if image.device.type == "cpu" and not torch.compiler.is_compiling() else nullcontext():
            output = self.network(image)
        return self.conventions.from_network(output, raw=raw)


def as_model(model: nn.Module) -> Model:
    if not isinstance(model, nn.Module):
        raise SteadyframeError(f"The model is a {type(model).__name__}. Pass an nn.Module, or use steadyframe.load.")
    return model if isinstance(model, Model) else Model(model, Conventions(), ModelInfo())


def luma(image: Tensor) -> Tensor:
    return (image * image.new_tensor(_LUMA)[:, None, None]).sum(1, keepdim=True)


def device_of(network: nn.Module) -> torch.device:
    return next((t.device for t in itertools.chain(network.parameters(), network.buffers())), torch.device("cpu"))


def set_training(network: nn.Module, mode: bool) -> None:
    try:
        network.train(mode)  # the network's own override may fold or unfold branches
    except NotImplementedError:  # an exported program has one mode
        return


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """Eval mode for the block. Afterwards each layer is in the mode that it had."""
    modes = [(layer, layer.training) for layer in network.modules()]
    set_training(network, False)
    try:
        yield
    finally:
        set_training(network, modes[0][1])
        for layer, mode in modes:
            layer.training = mode


def _numbered(kind: str, device: int | torch.device | None) -> torch.device:
    return torch.device(kind, device) if isinstance(device, int) else torch.device(device or kind)


def _stated_size(network: nn.Module) -> Size | None:
    match getattr(network, "input_size", None):
        case (int(height), int(width)):
            return height, width
    return None


def _resized(image: Tensor, size: Size) -> Tensor:
    shrinks = size[0] < image.shape[2] or size[1] < image.shape[3]
    return F.interpolate(image, size, mode="bilinear", antialias=shrinks)
