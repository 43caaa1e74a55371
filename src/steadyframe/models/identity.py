"""Fingerprints of all that decides a model's output, so that a stopped job resumes only with the same model."""

import contextlib
import dataclasses
import dis
import enum
import functools
import hashlib
import itertools
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn

from steadyframe.models.model import Model

CODE = f"code by method 2 in Python {sys.version_info.major}.{sys.version_info.minor}"
"""The name under which a fingerprint of code is stored. Only those of one name are compared, so a job still resumes
under a Python that compiles its source differently. Raise the method's number with any change to what is hashed."""

_LIBRARIES = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
_HOOKS = ("_forward_hooks", "_forward_pre_hooks")
_OF_EVERY_MODULE = frozenset(vars(nn.Module())) - {"_modules", "_parameters", "_buffers"}
_NOT_BEHAVIOUR = frozenset(("__module__", "__doc__", "__firstlineno__", "__slotnames__", "__annotations__"))
_ADDING_METHODS = frozenset(("append", "extend", "add", "setdefault"))
_LOOK_UPS = ("LOAD_METHOD", "LOAD_ATTR")
_PLAIN = str | bytes | int | float | complex | Fraction | range | slice | np.generic | enum.Enum | torch.dtype | None


def fingerprint_weights(*models: nn.Module) -> str:
    """The same on any device. Checkpoints and renders store it, so it must not change."""
    return _of_tensors(itertools.chain.from_iterable(model.named_parameters() for model in models))


def fingerprint_the_rest(*models: nn.Module) -> dict[str, str]:
    """What decides the output besides the weights. Give the caller's own models, which the work does not touch."""
    networks = [model.network if isinstance(model, Model) else model for model in models]
    buffers = [named for network in networks for named in network.named_buffers()]
    counted = [*(buffer for _, buffer in buffers), *(weight for one in networks for weight in one.parameters())]
    return {"buffers": _of_tensors(buffers), CODE: fingerprint_code(networks, apart_from=counted)}


def fingerprint_code(thing: object, apart_from: Iterable[Tensor] = ()) -> str:
    """Of a function or a network: its settings, its compiled code, and the values and code that this refers to.

    Comments, line numbers, unrelated code and the place of the file do not count, nor does what a function notes as it
    runs, such as a count or a cache. An installed library counts by its names alone. An object that holds more than
    can be seen from Python has a `fingerprint` method.
    """
    digest = hashlib.sha256()
    for token in _Walk(apart_from).tokens(thing):
        digest.update(token.encode(errors="backslashreplace") + b"\0")
    return digest.hexdigest()


class _Walk:
    """Goes once through all that an object refers to, in an order that is the same in every process."""

    def __init__(self, apart_from: Iterable[Tensor]) -> None:
        self._seen: dict[int, tuple[int, object]] = {id(tensor): (0, tensor) for tensor in apart_from}

    def tokens(self, root: object) -> Iterator[str]:
        waiting = [root]
        while waiting:
            thing = waiting.pop()
            if id(thing) in self._seen:
                yield f"as number {self._seen[id(thing)][0]}"
            elif (text := _as_text(thing)) is not None:
                yield text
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
    code, cells = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # a variable that has not been set
            cells[name] = cell.cell_contents
    if not _is_users(function.__globals__.get("__name__", "")):  # it may be a decorator around the user's
        return [function.__qualname__, [value for value in cells.values() if callable(value)]]
    ignored = {"__file__", "__name__", *_written_by(code)}
    names = [name for name in dict.fromkeys(_names_in(code)) if name not in ignored]
    scopes, used = [function.__globals__], [value for name, value in cells.items() if name not in ignored]
    # A module that the function imports for itself is named in its code, as its attributes are.
    scopes += [vars(sys.modules[name]) for name in names if name in sys.modules and _is_users(name)]
    for scope in scopes:
        used += (values := [scope[name] for name in names if name in scope])
        modules = (value for value in values if isinstance(value, ModuleType) and _is_users(value.__name__))
        scopes += [vars(module) for module in modules if not any(vars(module) is known for known in scopes)]
    constants = tuple(one for one in code.co_consts if one is not function.__doc__ or one is None)
    return [code.co_code, code.co_names, constants, function.__defaults__, function.__kwdefaults__, used]


def _written_by(code: CodeType) -> Iterator[str]:
    """The variables and attributes that the code assigns, adds to, or stores items in."""
    loaded_at: dict[object, str] = {}  # an operation on an object starts where the object's name does
    for step in dis.get_instructions(code):
        start = step.positions and (step.positions.lineno, step.positions.col_offset)
        if step.opname in ("STORE_GLOBAL", "STORE_ATTR") or (
            step.opname == "STORE_DEREF" and step.argval in code.co_freevars
        ):
            yield step.argval
        elif step.opname == "STORE_SUBSCR" or (step.opname in _LOOK_UPS and step.argval in _ADDING_METHODS):
            yield loaded_at.get(start, "")
        elif step.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR"):
            loaded_at[start] = step.argval


def _parts_of_instance(thing: Any) -> list[object]:
    if hasattr(type(thing), "fingerprint"):
        return [thing.fingerprint()]
    if isinstance(thing, torch.jit.ScriptModule):
        return _parts_of_script(thing)
    if isinstance(thing, fx.GraphModule):
        nodes = [(node.op, str(node.target), str(node.args), str(node.kwargs)) for node in thing.graph.nodes]
        return [nodes, [value for value in vars(thing).values() if isinstance(value, Tensor)], thing._modules]
    if isinstance(thing, nn.Module):
        own = {name: value for name, value in vars(thing).items() if name not in _OF_EVERY_MODULE}
        # Hooks are kept under numbers that count all hooks in the process.
        return [type(thing), own, [list(getattr(thing, hooks).values()) for hooks in _HOOKS]]
    holds_settings = dataclasses.is_dataclass(thing) or type(thing).__name__.endswith(("Config", "Namespace"))
    own = _attributes(thing) if holds_settings or _is_users(type(thing).__module__) else {}
    if not callable(thing):
        return [type(thing), own]
    call = getattr(type(thing).__call__, "__code__", None)
    written = set(_written_by(call)) if call else set()
    settings = {name: value for name, value in own.items() if name not in written}
    return [type(thing), settings, getattr(thing, "__name__", None), getattr(thing, "__wrapped__", None)]


def _parts_of_script(script: Any) -> list[object]:
    """Its graph with every call inlined, the tensors in that, and the attributes that it reads."""
    if not hasattr(script, "forward"):
        return list(script.children())
    graph = script.inlined_graph  # its nodes last only while it is held
    text = re.sub(r"__torch__[\w.]*", "", graph.str(False))  # they name the process's classes
    constants = (node.output().toIValue() for node in graph.findAllNodes("prim::Constant"))
    names = sorted({node.s("name") for node in graph.findAllNodes("prim::GetAttr")} - {"training"})
    read = (getattr(layer, name, None) for layer in script.modules() for name in names)
    values = [value for value in (*constants, *read) if isinstance(value, Tensor | _PLAIN | list | tuple | dict)]
    return [text, values]


def _attributes(thing: object) -> dict[str, object]:
    slots = (name for kind in type(thing).__mro__ for name in getattr(kind, "__slots__", ()) if name[:2] != "__")
    return {name: getattr(thing, name, None) for name in slots} | getattr(thing, "__dict__", {})


def _as_text(thing: object) -> str | None:
    """None for a thing that has parts."""
    if isinstance(thing, Tensor):
        return "not yet made" if nn.parameter.is_lazy(thing) else _of_tensors([(str(tuple(thing.shape)), thing)])
    if isinstance(thing, np.ndarray):
        return f"{thing.shape} {hashlib.sha256(thing.tobytes()).hexdigest() if thing.dtype != object else ''}"
    if isinstance(thing, PurePath):
        return thing.name
    return repr(thing) if isinstance(thing, _PLAIN) else None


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
