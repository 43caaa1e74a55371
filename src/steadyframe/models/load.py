"""Load a model from whatever it came in, and save it back in the same form."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError, option, some
from steadyframe.models.conventions import Conventions
from steadyframe.models.devices import with_graphs_on
from steadyframe.models.formats import (
    exported_program,
    factory,
    function,
    huggingface,
    onnx_model,
    spandrel_checkpoint,
    torch_module,
    torchscript,
)
from steadyframe.models.formats.base import Container, LoadOptions, ModelFormat
from steadyframe.models.formats.torch_module import copy_of as copy_of
from steadyframe.models.formats.weights import WeightsFile, plain_weights
from steadyframe.models.geometry import Geometry
from steadyframe.models.model import Model
from steadyframe.models.spec import WAYS_TO_NAME, ModelSpec
from steadyframe.progress import OnProgress, ignore
from steadyframe.storage import PathLike, check_output, flush_to_disk, staged, write_errors

AnyModel = PathLike | nn.Module | Callable[..., Any]

FORMATS: tuple[ModelFormat, ...] = (
    torch_module,
    function,
    huggingface,
    factory,
    onnx_model,
    exported_program,
    torchscript,
    spandrel_checkpoint,
)
"""The first that detects a model loads it."""


def load(
    model: AnyModel,
    *,
    weights: PathLike | None = None,
    range: str = "0..1",
    output_range: str | None = None,
    bgr: bool = False,
    output: str | int | None = None,
    normalize: str | tuple[Sequence[float] | float, Sequence[float] | float] | None = None,
    on_progress: OnProgress = ignore,
) -> Model:
    """Load a model and probe it. The result takes and gives RGB in 0..1, and `.network` is the network itself.

    `model` is a module (which is copied), a function of one PIL image, or any name that the commands take. `range`,
    `output_range`, `bgr`, `output` and `normalize` state the network's own conventions. `normalize` is "imagenet", or
    the input's (mean, deviation). `on_progress` hears of a download.
    """
    if normalize is not None and not isinstance(normalize, str):
        normalize = "/".join(",".join(map(str, np.ravel(part))) for part in normalize)
    conventions = Conventions(range=range, output_range=output_range, bgr=bgr, output=output, normalize=normalize)
    if isinstance(model, Model) and weights is None and conventions == Conventions():
        return copy_of(model).eval()
    given = os.fspath(model) if isinstance(model, os.PathLike) else model
    format = next((one for one in FORMATS if one.detect(given)), None)
    if format is None and isinstance(given, str):
        raise SteadyframeError(f"The model {given} does not exist. {WAYS_TO_NAME}")
    if format is None:
        raise SteadyframeError(f"The model is a {type(given).__name__}. Pass an nn.Module, a function or a name.")
    loaded = format.load(given, LoadOptions(None if weights is None else Path(weights), conventions, on_progress))
    return Model(loaded.network.float(), loaded.conventions, loaded.info).eval()


def as_module(model: AnyModel | ModelSpec, on_progress: OnProgress = ignore) -> nn.Module:
    """A module as it is, and anything else loaded."""
    if isinstance(model, nn.Module):
        return model
    return model.load(on_progress) if isinstance(model, ModelSpec) else load(model, on_progress=on_progress)


def save(model: nn.Module, path: PathLike, *, force: bool = False) -> None:
    """Write the weights with the keys, shapes and dtypes that they came with, in the same kind of file."""
    path = Path(path)
    check_saveable(model, path, force=force)
    network, container = _network_and_container(model)
    if broken := [name for name, weight in network.named_parameters() if not weight.isfinite().all()]:
        raise SteadyframeError(f"The weights {some(broken)} hold NaN or infinity, so {path} was not written.")
    with staged(path) as draft, write_errors(path):
        container.write(network, draft)
        for file in draft.iterdir() if draft.is_dir() else [draft]:
            flush_to_disk(file)


def check_saveable(model: nn.Module, path: Path, *, force: bool) -> None:
    suffixes = _network_and_container(model)[1].suffixes
    if not suffixes and path.suffix in WeightsFile.suffixes:
        raise SteadyframeError(f"This model is saved as a folder, so {path.name} will not do. Leave out its ending.")
    if suffixes and path.suffix not in suffixes:
        raise SteadyframeError(
            f"This model is saved as {' or '.join(suffixes)}, so {path.name} will not do. "
            "Change its ending; steadyframe export converts to other formats."
        )
    check_output(path, force=force, inputs=model.files if isinstance(model, Model) else (), folder=not suffixes)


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
        state = {key: one.cpu() if isinstance(one, Tensor) else one for key, one in model.network.state_dict().items()}
        return partial(_rebuild, model.origin, model.conventions, model.geometry, state)
    return partial(copy_of, with_graphs_on(copy_of(model), torch.device("cpu")).cpu())


def _rebuild(origin: str, conventions: Conventions, geometry: Geometry, state: dict[str, Any]) -> Model:
    model = load(origin, **asdict(conventions))
    model.network.load_state_dict(state)
    model.geometry = geometry  # which was measured with these weights
    return model
