"""A user's network behind one contract."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from steadyframe.models.conventions import Conventions
from steadyframe.models.cpu_kernels import CpuKernels
from steadyframe.models.devices import with_graphs_on
from steadyframe.models.formats.base import ModelInfo, RealFramesOnly
from steadyframe.models.geometry import Call, Geometry, Size, resized_output
from steadyframe.models.probe import Probe, check_sees_edges, find_geometry
from steadyframe.models.tiling import Tiling

_LUMA = (0.299, 0.587, 0.114)
_NOT_YET_FOUND = Geometry(in_channels=3, out_channels=0, batched=False, fixed_output=True)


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
        self._checked_sizes: set[Size] = set()
        if self.real_frames_only:
            self.geometry = _NOT_YET_FOUND
        else:
            with evaluating(network):
                self.geometry = info.geometry or self._probed()

    def forward(self, image: Tensor, *, raw: bool = False, tiling: Tiling | None = None) -> Tensor:
        """With `raw`, the output keeps the network's own values and order of channels."""
        image = self.seen(image)
        if not self.geometry.out_channels:
            self.fit([image[:1]])
        geometry, call = self.geometry, partial(self._call_in_batches, raw=raw)
        if self.real_frames_only:
            return call(image)
        if geometry.fixed_output:
            return geometry.run_resized(call, image)
        call = partial(self._call_in_proportion, call)
        tiling = Tiling.of_fixed_input(geometry) if geometry.fixed_input else tiling
        return geometry.fitted(tiling.run(call, image) if tiling else geometry.run_padded(call, image), image.shape[2:])

    @property
    def real_frames_only(self) -> bool:
        """Whether it must never be shown a made, resized or changed picture."""
        return isinstance(self.network, RealFramesOnly)

    def fit(self, images: Iterable[Tensor]) -> None:
        """A model for real frames only finds its geometry on these. Any other has been probed, and ignores them."""
        if isinstance(self.network, RealFramesOnly):
            self.geometry, self.conventions = self.network.fit(images)

    @property
    def files(self) -> tuple[Path, ...]:
        return self.info.files

    @property
    def origin(self) -> str | None:
        return self.info.origin

    @property
    def title(self) -> str:
        """For messages and reports."""
        if self.info.title:
            return self.info.title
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

    def _probed(self) -> Geometry:
        first_filter = next((weight for weight in self.network.parameters() if weight.ndim == 4), None)
        likely_channels = 1 if first_filter is not None and first_filter.shape[1] == 1 else 3
        stated = self.info.requirements
        match getattr(self.network, "input_size", None):
            case (int(height), int(width)):
                stated = replace(stated, fixed_input=(height, width))
        return find_geometry(self._call_network, device_of(self.network), likely_channels, stated)

    def _call_in_proportion(self, call: Call, image: Tensor) -> Tensor:
        """Probing tried small sizes. At a frame's, a network may turn out to shrink its input, or to crop it."""
        output, size = call(image), (image.shape[2], image.shape[3])
        if output.shape[2:] == (expected := self.geometry.output_size(size)):
            return output
        if size not in self._checked_sizes:
            lacks = [int((a - b) / self.geometry.scale) for a, b in zip(expected, output.shape[2:], strict=True)]
            rows, columns = (max(0, min(lack // 2, side // 16)) for lack, side in zip(lacks, size, strict=True))
            if rows or columns:
                check_sees_edges(Probe(call, image.device, image.shape[1]), size, (rows, columns))
            self._checked_sizes.add(size)
        return resized_output(output, expected)

    def _call_in_batches(self, image: Tensor, raw: bool) -> Tensor:
        if self.geometry.batched:
            return self._call_network(image, raw)
        return torch.cat([self._call_network(one, raw) for one in image.split(1)])

    def _call_network(self, image: Tensor, raw: bool = False) -> Tensor:
        # A fresh copy in the default layout: the user's code may write to its input, or call .view on it.
        image = self.conventions.to_network(image).clone(memory_format=torch.contiguous_format)
        is_plain_cpu = image.device.type == "cpu" and not (torch.compiler.is_compiling() or self.real_frames_only)
        with CpuKernels() if is_plain_cpu else nullcontext():
            output = self.network(image)
        return self.conventions.from_network(output, raw=raw)


def as_model(model: nn.Module) -> Model:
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
