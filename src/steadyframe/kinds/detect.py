"""Find the kind of some outputs, or check the one that the user named. Models, files and arrays all come here."""

import importlib
import pkgutil
from dataclasses import replace

import numpy as np

from steadyframe import kinds
from steadyframe.errors import SteadyframeError, option, require
from steadyframe.image.pixels import as_grey
from steadyframe.kinds.evidence import LINEAR, Evidence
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


def detect_kind(seen: Evidence, name: str | None = None) -> Kind:
    check_kind(name)
    if name is not None:
        return _fitted(KINDS[name], seen)
    if not seen.stored and seen.channels == 1 and not np.any(seen.values):
        raise SteadyframeError(
            "The output is 0 on every frame that was tried, so its kind cannot be told. Use frames in which the model "
            f"finds something, or pass {option('kind', 'matte')} or {option('kind', 'classes')}."
        )
    if kind := next((kind for kind in KINDS.values() if kind.suits(_read_as(kind, seen))), None):
        return _fitted(kind, seen)
    raise SteadyframeError(
        f"The output has {seen.channels} channels, which could mean several things. Pass {option('kind', 'matte')} for "
        f"the background and the subject, {option('kind', 'classes')} for the scores of classes, or "
        f"{option('kind', 'depth')} for plain values such as flow or chroma."
    )


def _read_as(kind: type[Kind], seen: Evidence) -> Evidence:
    """Stored frames do not say what they hold. A map may have been saved as grey RGB, or as indices of a palette."""
    if not seen.stored:
        return seen
    outputs, stored = seen.outputs, seen.stored
    if kind().palette and stored.indices:
        outputs, stored = stored.indices, stored._replace(top_code=1)
    elif not kind.has_look and stored.is_grey:
        outputs = [as_grey(output) for output in outputs]
    return replace(seen, outputs=outputs, stored=stored, range=LINEAR if stored.linear and kind.linear else seen.range)


def _fitted(kind: type[Kind], seen: Evidence) -> Kind:
    seen = _read_as(kind, seen)
    if seen.stored and kind.linear:  # it has no range to leave
        seen = replace(seen, range=LINEAR)
    return kind.fitted(seen.in_codes() if kind().counts_in_codes and (kind.linear or seen.channels == 1) else seen)
