"""Load a model from whatever it came in, and save it back in the same form."""

import os
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError, option, some
from steadyframe.models.conventions import Conventions
from steadyframe.models.devices import with_graphs_on
from steadyframe.models.formats import (
    exported_program,
    factory,
    onnx_model,
    spandrel_checkpoint,
    torch_module,
    torchscript,
)
from steadyframe.models.formats.base import Container, LoadOptions, ModelFormat
from steadyframe.models.formats.torch_module import copy_of as copy_of
from steadyframe.models.formats.weights import plain_weights
from steadyframe.models.model import Model
from steadyframe.storage import PathLike, check_output, flush_to_disk, staged, write_errors

FORMATS: tuple[ModelFormat, ...] = (
    torch_module,
    factory,
    onnx_model,
    exported_program,
    torchscript,
    spandrel_checkpoint,
)
"""The first that detects a model loads it."""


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
    given = os.fspath(model) if isinstance(model, os.PathLike) else model
    format = next((one for one in FORMATS if one.detect(given)), None)
    if format is None:
        what = f"{given} does not exist" if isinstance(given, str) else f"is a {type(given).__name__}"
        raise SteadyframeError(f"The model {what}. Give a module, a model file, or code as file.py:factory.")
    loaded = format.load(given, LoadOptions(None if weights is None else Path(weights), conventions))
    return Model(loaded.network.float(), loaded.conventions, loaded.info).eval()


def save(model: nn.Module, path: PathLike, *, force: bool = False) -> None:
    """Write the weights with the keys, shapes and dtypes that they came with, in the same kind of file."""
    path = Path(path)
    check_saveable(model, path, force=force)
    network, container = _network_and_container(model)
    if broken := [name for name, weight in network.named_parameters() if not weight.isfinite().all()]:
        raise SteadyframeError(f"The weights {some(broken)} hold NaN or infinity, so {path} was not written.")
    with staged(path) as draft, write_errors(path):
        container.write(network, draft)
        flush_to_disk(draft)


def check_saveable(model: nn.Module, path: Path, *, force: bool) -> None:
    suffixes = _network_and_container(model)[1].suffixes
    if path.suffix not in suffixes:
        raise SteadyframeError(
            f"This model is saved as {' or '.join(suffixes)}, so {path.name} will not do. "
            "Change its ending; steadyframe export converts to other formats."
        )
    check_output(path, force=force, inputs=model.files if isinstance(model, Model) else ())


def check_trainable(model: nn.Module) -> None:
    if isinstance(model, Model) and model.info.why_untrainable:
        raise SteadyframeError(
            f"{model.title} cannot be trained or saved. {model.info.why_untrainable} "
            f"Or filter its output: run it with {option('smooth', 0.8)}."
        )


def _network_and_container(model: nn.Module) -> tuple[nn.Module, Container]:
    check_trainable(model)
    if not isinstance(model, Model):
        return model, plain_weights(model)
    network = model.info.saved_part(model.network)
    return network, model.info.container or plain_weights(network)


def rebuilder(model: nn.Module) -> Callable[[], nn.Module]:
    """A function that can be pickled, and gives a copy of the model in another process."""
    if isinstance(model, Model) and model.origin:
        state = {name: tensor.cpu() for name, tensor in model.network.state_dict().items()}
        return partial(_rebuild, model.origin, model.conventions, state)
    return partial(copy_of, with_graphs_on(copy_of(model), torch.device("cpu")).cpu())


def _rebuild(origin: str, conventions: Conventions, state: dict[str, Tensor]) -> Model:
    model = load(origin, **asdict(conventions))
    model.network.load_state_dict(state)
    return model
