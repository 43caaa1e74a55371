"""A file of weights, pickled by torch or in safetensors, and the way back into the same shape."""

import copy
import io
import pickle
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError, some

SAFETENSORS = ".safetensors"
_PREFERRED_ENTRIES = ("params_ema", "state_dict", "params", "model")


@dataclass(frozen=True)
class WeightsFile:
    content: Mapping[Any, Any]
    entry: tuple[Any, ...] = ()
    """The keys that lead from the top of the file to the weights."""
    prefix: str = ""
    metadata: dict[str, str] | None = None
    suffixes: tuple[str, ...] = (".pth", ".pt", SAFETENSORS)

    @property
    def stored(self) -> Mapping[str, Any]:
        found = self.content
        for key in self.entry:
            found = found[key]
        return found

    @property
    def weights(self) -> dict[str, Tensor]:
        """The tensors, under the names that the network has for them."""
        return {
            key.removeprefix(self.prefix): value
            for key, value in self.stored.items()
            if isinstance(value, Tensor) and key.startswith(self.prefix)
        }

    def write(self, network: nn.Module, path: Path) -> None:
        updated: Any = copy.copy(self.stored)
        for name, tensor in network.state_dict().items():
            if (old := updated.get(self.prefix + name)) is not None:
                updated[self.prefix + name] = _stored_as(tensor, old.dtype, name)
        if path.suffix == SAFETENSORS:
            tensors = {key: value.clone().contiguous() for key, value in updated.items() if isinstance(value, Tensor)}
            path.write_bytes(safetensors.torch.save(tensors, self.metadata))
        else:
            buffer = io.BytesIO()  # given a path, torch reports a full disk as a fault of its own
            torch.save(_replaced(self.content, self.entry, updated), buffer)
            path.write_bytes(buffer.getvalue())


def plain_weights(network: nn.Module) -> WeightsFile:
    """The container for a network that came without a file: its state dict."""
    return WeightsFile(copy.deepcopy(network.state_dict()))


def read_weights(path: Path, network: nn.Module) -> WeightsFile:
    """Find the network's weights in the file, and load them into it."""
    expected = network.state_dict()
    file = max(places(path, *read_content(path), network), key=lambda one: len(one.weights.keys() & expected.keys()))
    weights = file.weights
    misshapen = [
        f"{name} is {tuple(tensor.shape)} for {tuple(expected[name].shape)}"
        for name, tensor in weights.items()
        if name in expected and not nn.parameter.is_lazy(expected[name]) and tensor.shape != expected[name].shape
    ]
    problems = {"Wrong shapes": misshapen}
    if not misshapen:
        missing, unexpected = network.load_state_dict(weights, strict=False)
        problems = {"Missing": missing, "Unexpected": unexpected}
    if any(problems.values()):
        found = " ".join(f"{kind}: {some(names)}." for kind, names in problems.items() if names)
        raise SteadyframeError(f"The weights in {path} do not fit the model. {found} Check that they belong together.")
    return file


def places(path: Path, content: Any, metadata: dict[str, str] | None, network: nn.Module) -> list[WeightsFile]:
    """Each entry and prefix under which the file may hold the network's weights, the customary ones first."""
    names = network.state_dict().keys()
    suffixes = tuple(dict.fromkeys([path.suffix, *WeightsFile.suffixes]))
    candidates = [
        WeightsFile(content, entry, prefix, metadata, suffixes)
        for entry, stored in _tensor_dicts(content)
        for prefix in _prefixes(stored, next(iter(names), ""))
    ]
    if not candidates:
        raise SteadyframeError(f"{path} holds no weights. Give a file saved by torch.save(model.state_dict(), ...).")
    return candidates


def read_content(path: Path) -> tuple[Any, dict[str, str] | None]:
    if not path.is_file():
        raise SteadyframeError(f"The weights file {path} does not exist. Check the path.")
    try:
        if path.suffix == SAFETENSORS:
            with safetensors.safe_open(path, "pt") as file:
                return {key: file.get_tensor(key).clone() for key in file.offset_keys()}, file.metadata()
        with warnings.catch_warnings(record=True, action="always") as notices:
            return torch.load(path, map_location="cpu", weights_only=True), None
    except Exception as error:  # a damaged pickle can raise nearly anything
        if isinstance(error, pickle.UnpicklingError) and (reason := _why_unsafe(error, notices)):
            raise SteadyframeError(
                f"{path} is a pickle {reason}, so it was not opened. If you trust it, load it in your "
                "own Python and save the weights alone: torch.save(model.state_dict(), 'weights.pth')"
            ) from error
        raise SteadyframeError(f"{path} is damaged, or is not a weights file. Download or copy it again.") from error


def _why_unsafe(error: pickle.UnpicklingError, notices: list[warnings.WarningMessage]) -> str | None:
    if found := re.search("pickle protocol ([45])", " ".join(str(notice.message) for notice in notices)):
        return f"of protocol {found[1]}, which torch cannot read without letting it run code"
    return "that needs code to load" if "GLOBAL" in str(error) else None


def _tensor_dicts(content: Any, entry: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Mapping[str, Any]]]:
    """Every dict of named tensors in the file, the customary entries first."""
    if not isinstance(content, Mapping):
        return
    if all(isinstance(key, str) for key in content) and any(isinstance(value, Tensor) for value in content.values()):
        yield entry, content
    for key in dict.fromkeys([*_PREFERRED_ENTRIES, *content]):
        yield from _tensor_dicts(content.get(key), (*entry, key))


def _prefixes(stored: Mapping[str, Any], name: str) -> list[str]:
    """What wrappers such as DataParallel and torch.compile may have put before `name`."""
    return ["", *(key.removesuffix(name) for key in stored if key.endswith(f".{name}"))]


def _replaced(content: Any, entry: tuple[Any, ...], weights: Any) -> Any:
    if not entry:
        return weights
    content = copy.copy(content)
    content[entry[0]] = _replaced(content[entry[0]], entry[1:], weights)
    return content


def _stored_as(tensor: Tensor, dtype: torch.dtype, name: str) -> Tensor:
    stored = tensor.detach().to("cpu", dtype).clone(memory_format=torch.contiguous_format)
    if (tensor.isfinite().cpu() & ~stored.isfinite()).any():
        raise SteadyframeError(f"{name} no longer fits in {dtype}. Convert the original weights to float32 first.")
    return stored
