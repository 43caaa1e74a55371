"""`.pt2` files, from torch.export."""

import io
import pickle
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn
from torch.export import ExportedProgram

from steadyframe.errors import SteadyframeError
from steadyframe.models.devices import edited, present_devices, with_graphs_on
from steadyframe.models.formats.base import Loaded, LoadOptions, info_of_file, is_file
from steadyframe.models.formats.torch_module import copy_of

_DEVICE = re.compile(rb'device": \{"type": "(\w+)", "index": (\w+)\}')


@dataclass(frozen=True)
class ProgramFile:
    archive: bytes
    suffixes: tuple[str, ...] = (".pt2",)

    def open(self) -> ExportedProgram:
        """On the device that it was exported for, or on the CPU if that is absent. torch has no `map_location` here."""
        return torch.export.load(edited(self.archive, _with_present_devices))

    def write(self, network: nn.Module, path: Path) -> None:
        # A copy of the module shares nothing with its program, so the weights are written into a fresh one.
        program = self.open()
        trained = network.state_dict()
        with torch.no_grad():
            for name, tensor in program.state_dict.items():
                tensor.copy_(trained[name])
        buffer = io.BytesIO()
        torch.export.save(program, buffer)
        path.write_bytes(buffer.getvalue())


def detect(model: object) -> bool:
    return is_file(model, ".pt2")


def load(model: str, options: LoadOptions) -> Loaded:
    options.refuse_weights(model)
    network, file = read_program(Path(model))
    return Loaded(network, options.conventions, info_of_file(Path(model), container=file))


def read_program(path: Path) -> tuple[nn.Module, ProgramFile]:
    file = ProgramFile(path.read_bytes())
    damaged = SteadyframeError(f"{path} is damaged, or was not saved by torch.export.save. Export it again.")
    if not zipfile.is_zipfile(path):
        raise damaged
    try:
        program = file.open()
    except (RuntimeError, KeyError, ValueError, pickle.UnpicklingError, zipfile.BadZipFile) as error:
        raise damaged from error
    inputs = [node.meta["val"] for node in program.graph.nodes if node.name in program.graph_signature.user_inputs]
    if len(inputs) != 1 or getattr(inputs[0], "ndim", 0) != 4:
        shapes = " and ".join(str(tuple(getattr(value, "shape", ()))) for value in inputs)
        raise SteadyframeError(f"{path} takes {shapes}. Export it again for one batch of images.")
    # Copying turns a graph's constants into buffers. Done now, it leaves the model alike in all its copies.
    network, size = copy_of(with_graphs_on(program.module().cpu(), torch.device("cpu"))), tuple(inputs[0].shape[2:])
    if not any(isinstance(side, torch.SymInt) for side in size):
        network.input_size = size  # type: ignore[assignment]
    return network, file


def _with_present_devices(name: str, content: bytes) -> bytes:
    present = present_devices()

    def kept_or_cpu(found: re.Match[bytes]) -> bytes:
        device = f"{found[1].decode()}:{found[2].decode()}".removesuffix(":null")
        return found[0] if device in present else b'device": {"type": "cpu", "index": null}'

    if name.endswith(".json"):
        return _DEVICE.sub(kept_or_cpu, content)
    if "/sample_inputs/" in name and content:
        buffer = io.BytesIO()
        torch.save(torch.load(io.BytesIO(content), map_location="cpu", weights_only=True), buffer)
        return buffer.getvalue()
    return content
