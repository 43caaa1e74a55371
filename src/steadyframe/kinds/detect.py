"""Find the kind of some outputs, or check the one that the user named."""

import importlib
import pkgutil

import numpy as np

from steadyframe import kinds
from steadyframe.errors import SteadyframeError, option, require
from steadyframe.kinds.evidence import Evidence
from steadyframe.kinds.kind import Kind


def _every_kind() -> dict[str, type[Kind]]:
    modules = [
        importlib.import_module(found.name) for found in pkgutil.iter_modules(kinds.__path__, f"{kinds.__name__}.")
    ]
    classes = {
        one for module in modules for one in vars(module).values() if isinstance(one, type) and issubclass(one, Kind)
    }
    return {one.name: one for one in sorted(classes - {Kind}, key=lambda one: one.rank)}


KINDS = _every_kind()


def check_kind(name: str | None) -> None:
    require(name is None or name in KINDS, "kind", name, f"one of {', '.join(sorted(KINDS))}")


def find_kind(seen: Evidence, name: str | None = None) -> Kind:
    check_kind(name)
    if name is not None:
        return KINDS[name].fitted(seen)
    if seen.channels == 1 and not np.any(seen.values):
        raise SteadyframeError(
            "The output is 0 on every frame that was tried, so its kind cannot be told. Use frames in which the model "
            f"finds something, or pass {option('kind', 'matte')} or {option('kind', 'classes')}."
        )
    if kind := next((kind for kind in KINDS.values() if kind.suits(seen)), None):
        return kind.fitted(seen)
    raise SteadyframeError(
        f"The output has {seen.channels} channels, which could mean several things. Pass {option('kind', 'matte')} for "
        f"the background and the subject, {option('kind', 'classes')} for the scores of classes, or "
        f"{option('kind', 'depth')} for plain values such as flow or chroma."
    )
