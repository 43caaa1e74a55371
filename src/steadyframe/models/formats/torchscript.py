"""Scripted and traced models, from torch.jit.save."""

import io
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from steadyframe.errors import SteadyframeError
from steadyframe.models.devices import script_on


@dataclass(frozen=True)
class ScriptFile:
    archive: bytes
    suffixes: tuple[str, ...]

    def serialize(self, network: nn.Module, suffix: str) -> bytes:
        with warnings.catch_warnings(action="ignore"):  # that TorchScript is deprecated
            original = torch.jit.load(io.BytesIO(self.archive), map_location="cpu")
            original.load_state_dict(network.state_dict())
            return original.save_to_buffer()


def is_torchscript(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.endswith("/constants.pkl") for name in archive.namelist())
    except zipfile.BadZipFile:
        return False


def read_script(path: Path) -> tuple[nn.Module, ScriptFile]:
    file = ScriptFile(path.read_bytes(), tuple(dict.fromkeys([path.suffix, ".pt", ".pth"])))
    try:
        return script_on(file.archive, torch.device("cpu")), file
    except (RuntimeError, zipfile.BadZipFile) as error:
        raise SteadyframeError(f"{path} is a TorchScript file that torch cannot load: {error}") from error
