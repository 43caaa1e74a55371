"""Fingerprints of all that decides a model's output, so that a stopped job resumes only with the same model."""

import contextlib
import dataclasses
import enum
import functools
import hashlib
import itertools
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn

from steadyframe.models.model import Model

CODE = f"code in Python {sys.version_info.major}.{sys.version_info.minor}"
"""Another Python compiles the same source differently, so fingerprints of code are kept under its version."""

_LIBRARIES = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
_OF_EVERY_MODULE = frozenset(vars(nn.Module())) - {"_modules", "_forward_hooks", "_forward_pre_hooks"}
_NOT_BEHAVIOUR = frozenset(("__module__", "__doc__", "__firstlineno__", "__slotnames__", "__annotations__"))


def fingerprint_weights(*models: nn.Module) -> str:
    """The same on any device. Checkpoints and renders store it, so it must not change."""
    return _of_tensors(itertools.chain.from_iterable(model.named_parameters() for model in models))


def fingerprint_the_rest(*models: nn.Module) -> dict[str, str]:
    """What decides the output besides the weights. Give the caller's own models, which the work does not touch."""
    networks = [model.network if isinstance(model, Model) else model for model in models]
    buffers = itertools.chain.from_iterable(network.named_buffers() for network in networks)
    return {"buffers": _of_tensors(buffers), CODE: fingerprint_code(networks)}


def fingerprint_code(thing: object) -> str:
    """Of a function or a network: its settings, its compiled code, and the values and code that this refers to.

    Comments, line numbers, unrelated code and the place of the file do not count. An installed library counts by its
    names alone. An object that holds more than can be seen from Python, as ONNX does, has a `fingerprint` method.
    """
    digest = hashlib.sha256()
    for token in _Walk().tokens(thing):
        digest.update(token.encode(errors="backslashreplace") + b"\0")
    return digest.hexdigest()


class _Walk:
    """Goes once through all that an object refers to, in an order that is the same in every process."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[int, object]] = {}

    def tokens(self, root: object) -> Iterator[str]:
        waiting = [root]
        while waiting:
            thing = waiting.pop()
            if (text := _as_text(thing)) is not None:
                yield text
            elif id(thing) in self._seen:
                yield f"as number {self._seen[id(thing)][0]}"
            else:
                if not isinstance(thing, tuple | frozenset):  # whether equal constants are shared is up to Python
                    self._seen[id(thing)] = len(self._seen), thing  # held, so that its id is not used again
                parts = self._parts(thing)
                yield f"{len(parts)} parts"
                waiting += reversed(parts)

    def _parts(self, thing: Any) -> list[object]:
        match thing:
            case list() | tuple():
                return list(thing)
            case set() | frozenset():
                return [*sorted(map(fingerprint_code, thing))]
            case dict():
                return list(thing.items())
            case functools.partial():
                return [thing.func, thing.args, thing.keywords]
            case MethodType():
                return [thing.__func__, thing.__self__]
            case staticmethod() | classmethod():
                return [thing.__func__]
            case property():
                return [thing.fget]
            case CodeType():
                return [thing.co_code, thing.co_names, thing.co_consts]
            case FunctionType():
                return _parts_of_function(thing)
            case type() if _is_users(thing.__module__):
                own = {name: value for name, value in vars(thing).items() if name not in _NOT_BEHAVIOUR}
                return [thing.__bases__, own]
            case type():
                return [thing.__qualname__]
            case ModuleType():  # `_parts_of_function` takes from it what is used
                return []
        return _parts_of_instance(thing)


def _parts_of_function(function: FunctionType) -> list[object]:
    cells = []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # a variable that has not been set
            cells.append(cell.cell_contents)
    if not _is_users(function.__globals__.get("__name__", "")):  # it may be a decorator around the user's
        return [function.__qualname__, [cell for cell in cells if callable(cell)]]
    names = list(dict.fromkeys(_names_in(function.__code__)))
    scopes, used = [function.__globals__], []
    # A module that the function imports for itself is named in its code, as its attributes are.
    scopes += [vars(sys.modules[name]) for name in names if name in sys.modules and _is_users(name)]
    for scope in scopes:
        for value in (scope[name] for name in names if name in scope and name not in ("__file__", "__name__")):
            used.append(value)
            if (
                isinstance(value, ModuleType)
                and _is_users(value.__name__)
                and not any(vars(value) is s for s in scopes)
            ):
                scopes.append(vars(value))
    code = function.__code__
    constants = tuple(one for one in code.co_consts if one is not function.__doc__ or one is None)
    return [code.co_code, code.co_names, constants, function.__defaults__, function.__kwdefaults__, cells, used]


def _parts_of_instance(thing: Any) -> list[object]:
    if hasattr(type(thing), "fingerprint"):
        return [thing.fingerprint()]
    if isinstance(thing, torch.jit.ScriptModule):
        graph = thing.code_with_constants if hasattr(thing, "forward") else None
        return [graph and (graph[0], graph[1].const_mapping), list(thing.children())]
    if isinstance(thing, fx.GraphModule):
        constants = [value for value in vars(thing).values() if isinstance(value, Tensor)]
        return [[(node.op, str(node.target), str(node.args)) for node in thing.graph.nodes], constants, thing._modules]
    if isinstance(thing, nn.Module):
        own = {name: value for name, value in vars(thing).items() if name not in _OF_EVERY_MODULE}
        # Hooks are kept under numbers that count all hooks in the process.
        hooks = [list(own.pop(name).values()) for name in ("_forward_hooks", "_forward_pre_hooks")]
        return [type(thing), own, hooks]
    holds_settings = dataclasses.is_dataclass(thing) or type(thing).__name__.endswith(("Config", "Namespace"))
    own = getattr(thing, "__dict__", {}) if holds_settings or _is_users(type(thing).__module__) else {}
    return [type(thing), own, getattr(thing, "__wrapped__", None) if callable(thing) else None]


def _as_text(thing: object) -> str | None:
    """None for a thing that has parts."""
    if isinstance(thing, Tensor):
        return "not yet made" if nn.parameter.is_lazy(thing) else _of_tensors([(str(tuple(thing.shape)), thing)])
    if isinstance(thing, np.ndarray):
        return f"{thing.shape} {hashlib.sha256(thing.tobytes()).hexdigest() if thing.dtype != object else ''}"
    if isinstance(thing, PurePath):
        return thing.name
    plain = str | bytes | int | float | complex | range | slice | np.generic | enum.Enum | torch.dtype | None
    return repr(thing) if isinstance(thing, plain) else None


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


@functools.cache
def _is_users(module: str) -> bool:
    """Whether its user may edit a module, as they may a notebook or a checkout, and not an installed library."""
    if module.partition(".")[0] in ("steadyframe", *sys.stdlib_module_names) and module != "__main__":
        return False
    file = getattr(sys.modules.get(module), "__file__", None)
    return not file or not os.path.realpath(file).startswith(tuple(map(os.path.realpath, _LIBRARIES)))


def _of_tensors(named: Iterable[tuple[str, Tensor]]) -> str:
    digest = hashlib.sha256()
    for name, tensor in named:
        values = tensor.detach().cpu().to_dense()
        values = torch.view_as_real(values) if values.is_complex() else values
        digest.update(name.encode() + values.float().numpy().tobytes())
    return digest.hexdigest()
