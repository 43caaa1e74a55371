"""`.pt2` files, from torch.export."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from steadyframe.errors import SteadyframeError


@dataclass(frozen=True)
class ProgramFile:
    archive: bytes
    suffixes: tuple[str, ...] = (".pt2",)

    def serialize(self, network: nn.Module, suffix: str) -> bytes:
        # A copy of the module shares nothing with its program, so the weights are written into a fresh one.
        program = torch.export.load(io.BytesIO(self.archive))
        trained = network.state_dict()
        with torch.no_grad():
            for name, tensor in program.state_dict.items():
                tensor.copy_(trained[name])
        buffer = io.BytesIO()
        torch.export.save(program, buffer)
        return buffer.getvalue()


def read_program(path: Path) -> tuple[nn.Module, ProgramFile]:
    file = ProgramFile(path.read_bytes())
    damaged = SteadyframeError(f"{path} is damaged, or was not saved by torch.export.save. Export it again.")
    if not zipfile.is_zipfile(path):
        raise damaged
    try:
        program = torch.export.load(io.BytesIO(file.archive))
    except (RuntimeError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise damaged from error
    inputs = [node.meta["val"] for node in program.graph.nodes if node.name in program.graph_signature.user_inputs]
    if len(inputs) != 1 or getattr(inputs[0], "ndim", 0) != 4:
        shapes = " and ".join(str(tuple(getattr(value, "shape", ()))) for value in inputs)
        raise SteadyframeError(f"{path} takes {shapes}. Export it again for one batch of images.")
    network, size = program.module(), tuple(inputs[0].shape[2:])
    if not any(isinstance(side, torch.SymInt) for side in size):
        network.input_size = size  # type: ignore[assignment]
    return network, file
