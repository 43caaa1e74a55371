"""Load a model from whatever it came in, and save it back in the same form."""

import copy
import os
import warnings
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError, option, require, some
from steadyframe.models.conventions import Conventions
from steadyframe.models.devices import with_graphs_on
from steadyframe.models.formats import exported_program, factory, spandrel_checkpoint, torchscript
from steadyframe.models.formats.onnx_model import OnnxNetwork
from steadyframe.models.formats.weights import plain_weights, read_weights
from steadyframe.models.model import Container, Model
from steadyframe.models.spec import is_factory
from steadyframe.storage import PathLike, check_output, write_file


def load(
    model: PathLike | nn.Module,
    *,
    weights: PathLike | None = None,
    range: str = "0..1",
    output_range: str | None = None,
    bgr: bool = False,
    output: str | int | None = None,
) -> Model:
    """Load a model and probe it. The result takes and gives RGB in 0..1, and `.network` is the network itself.

    `model` is a module (which is copied), "file.py:factory", "package.module:factory", or a .pt2, TorchScript, ONNX
    or spandrel file. `range`, `output_range`, `bgr` and `output` state the network's own conventions.
    """
    conventions = Conventions(range=range, output_range=output_range, bgr=bgr, output=output)
    container: Container | None = None
    files: tuple[Path, ...] = ()
    if isinstance(model, nn.Module):
        network = copy_of(model)
    elif is_factory(model):
        network, files = factory.build_network(os.fspath(model)), factory.source_file(os.fspath(model))
    else:
        require(weights is None, "weights", str(weights), f"left out, since {model} holds its own weights")
        (network, container), files = _read_model_file(Path(model)), (Path(model),)
    if isinstance(network, OnnxNetwork):
        conventions = network.conventions_for(conventions)
    if weights is not None:
        container, files = read_weights(Path(weights), network.float()), (*files, Path(weights))
    elif container is None and any(p.dtype != torch.float32 for p in network.parameters()):
        container = plain_weights(network)  # remembers the precision to save in
    origin = None if isinstance(model, nn.Module) else factory.absolute(os.fspath(model))
    return Model(network.float(), conventions, container, files, origin).eval()


def save(model: nn.Module, path: PathLike, *, force: bool = False) -> None:
    """Write the weights with the keys, shapes and dtypes that they came with, in the same kind of file."""
    path = Path(path)
    check_saveable(model, path, force=force)
    network, container = _network_and_container(model)
    if broken := [name for name, weight in network.named_parameters() if not weight.isfinite().all()]:
        raise SteadyframeError(f"The weights {some(broken)} hold NaN or infinity, so {path} was not written.")
    write_file(path, container.serialize(network, path.suffix))


def check_saveable(model: nn.Module, path: Path, *, force: bool) -> None:
    suffixes = _network_and_container(model)[1].suffixes
    if path.suffix not in suffixes:
        raise SteadyframeError(
            f"This model is saved as {' or '.join(suffixes)}, so {path.name} will not do. "
            "Change its ending; steadyframe export converts to other formats."
        )
    check_output(path, force=force, inputs=model.files if isinstance(model, Model) else ())


def copy_of(module: nn.Module) -> nn.Module:
    with torch.no_grad(), warnings.catch_warnings():  # with gradients, a TorchScript parameter's copy is no leaf
        warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)  # torch's own, on copying an exported program
        duplicate = copy.deepcopy(module)
    for original, copied in zip(module.parameters(), duplicate.parameters(), strict=True):
        copied.requires_grad_(original.requires_grad)
    return duplicate


def refuse_onnx(network: nn.Module, action: str) -> None:
    if isinstance(network, OnnxNetwork):
        raise SteadyframeError(
            f"An ONNX model cannot be {action}: it is a frozen graph, without gradients. Use the PyTorch model that "
            f"it came from, or filter its output: run it with {option('smooth', 0.8)}."
        )


def _network_and_container(model: nn.Module) -> tuple[nn.Module, Container]:
    network, container = (model.network, model.container) if isinstance(model, Model) else (model, None)
    refuse_onnx(network, "trained or saved")
    return network, container or plain_weights(network)


def _read_model_file(path: Path) -> tuple[nn.Module, Container | None]:
    if path.suffix == ".py":
        raise SteadyframeError(f"Name the function or class that builds the network: {path}:NAME")
    if not path.is_file():
        raise SteadyframeError(f"The model {path} does not exist. Give a model file, or code as file.py:factory.")
    if path.suffix == ".onnx":
        return OnnxNetwork(path), None
    if path.suffix == ".pt2":
        return exported_program.read_program(path)
    if torchscript.is_torchscript(path):
        return torchscript.read_script(path)
    return spandrel_checkpoint.read_checkpoint(path)


def rebuilder(model: nn.Module) -> Callable[[], nn.Module]:
    if isinstance(model, Model) and model.origin:
        state = {name: tensor.cpu() for name, tensor in model.network.state_dict().items()}
        return partial(_rebuild, model.origin, model.conventions, state)
    return partial(copy_of, with_graphs_on(copy_of(model), torch.device("cpu")).cpu())


def _rebuild(origin: str, conventions: Conventions, state: dict[str, Tensor]) -> Model:
    model = load(origin, **asdict(conventions))
    model.network.load_state_dict(state)
    return model
