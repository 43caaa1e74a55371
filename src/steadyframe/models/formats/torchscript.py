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
from steadyframe.models.formats.base import Loaded, LoadOptions, info_of_file, is_file


@dataclass(frozen=True)
class ScriptFile:
    archive: bytes
    suffixes: tuple[str, ...]

    def write(self, network: nn.Module, path: Path) -> None:
        with warnings.catch_warnings(action="ignore"):  # that TorchScript is deprecated
            original = torch.jit.load(io.BytesIO(self.archive), map_location="cpu")
            original.load_state_dict(network.state_dict())
            path.write_bytes(original.save_to_buffer())


def detect(model: object) -> bool:
    """It has the same endings as a file of weights."""
    if not is_file(model):
        return False
    try:
        with zipfile.ZipFile(str(model)) as archive:
            return any(name.endswith("/constants.pkl") for name in archive.namelist())
    except zipfile.BadZipFile:
        return False


def load(model: str, options: LoadOptions) -> Loaded:
    options.refuse_weights(model)
    path = Path(model)
    file = ScriptFile(path.read_bytes(), tuple(dict.fromkeys([path.suffix, ".pt", ".pth"])))
    try:
        network = script_on(file.archive, torch.device("cpu"))
    except (RuntimeError, zipfile.BadZipFile) as error:
        raise SteadyframeError(f"{path} is a TorchScript file that torch cannot load: {error}") from error
    why = "torch.export cannot read TorchScript. Export from the model's code, as file.py:factory."
    return Loaded(network, options.conventions, info_of_file(path, container=file, why_untraceable=why))
