"""`file.py:name` or `package.module:name`: a factory that builds a network, or a function of one image."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import nn

from steadyframe.errors import SteadyframeError, some
from steadyframe.models.formats import function, torch_module
from steadyframe.models.formats.base import Loaded, LoadOptions
from steadyframe.models.spec import is_code


def detect(model: object) -> bool:
    return isinstance(model, str) and (is_code(model) or model.endswith(".py"))


def load(model: str, options: LoadOptions) -> Loaded:
    if not is_code(model):
        raise SteadyframeError(f"Name the function or class that builds the network: {model}:NAME")
    found = import_callable(model)
    if function.takes_an_image(found):
        network, conventions, info = function.load(found, options)
    else:
        network, conventions, info = torch_module.with_weights(_built(found, model), options)
    return Loaded(network, conventions, replace(info, origin=absolute(model), files=(*source_file(model), *info.files)))


def _built(factory: Callable[..., Any], spec: str) -> nn.Module:
    if isinstance(factory, nn.Module):
        raise SteadyframeError(f"{spec} is a network already. Name a function or class that builds it.")
    try:
        inspect.signature(factory).bind()
    except TypeError as error:
        raise SteadyframeError(
            f"{spec} needs arguments ({error}). Write a function that calls it with them, and name that."
        ) from None
    network = factory()
    if not isinstance(network, nn.Module):
        raise SteadyframeError(f"{spec} returned a {type(network).__name__}. Make it return a torch.nn.Module.")
    return network


def source_file(spec: str) -> tuple[Path, ...]:
    where = spec.rpartition(":")[0]
    return (Path(where),) if where.endswith(".py") else ()


def absolute(spec: str) -> str:
    """A model file or a factory, named so that it is found from any working folder."""
    return str(Path(spec).absolute()) if source_file(spec) or Path(spec).exists() else spec


def import_callable(spec: str) -> Callable[..., Any]:
    """Errors raised by the user's code as it is imported pass through untouched."""
    where, _, name = spec.rpartition(":")
    if not where or not name:
        raise SteadyframeError(f"{spec!r} names no function. Write it as file.py:name or package.module:name.")
    module = _import_file(Path(where)) if where.endswith(".py") else _import_module(where)
    found = getattr(module, name, None)
    if not callable(found):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        public = some((key for key in own if not key.startswith("_")), 8) or "nothing"
        raise SteadyframeError(f"{where} has no function or class named {name!r}. It defines: {public}.")
    return found


def _import_module(name: str) -> ModuleType:
    _search_in(Path.cwd())
    try:
        return importlib.import_module(name.lstrip("."))
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise SteadyframeError(f"There is no module {name}. Install it, or give its file as path.py:name.") from None


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise SteadyframeError(f"{path} does not exist. Check the path.")
    path = path.resolve()
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    _search_in(root, path.parent)
    if root != path.parent:  # inside a package, where relative imports must work
        return importlib.import_module(".".join(path.relative_to(root).with_suffix("").parts))
    # Many projects have a model.py, so the name is made unique. torch.compile and pickle look it up in sys.modules.
    name = f"steadyframe_user_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _search_in(*folders: Path) -> None:
    sys.path[:0] = [str(folder) for folder in dict.fromkeys(folders) if str(folder) not in sys.path]
    importlib.invalidate_caches()
