"""What a format of models has to provide. To add one, write a file beside this, and list it in `load.FORMATS`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from torch import nn

from steadyframe.errors import require
from steadyframe.models.conventions import Conventions


class Container(Protocol):
    """The file that a network came in, as far as is needed to write it again with other weights."""

    @property
    def suffixes(self) -> tuple[str, ...]:
        """The endings that it can have."""

    def write(self, network: nn.Module, path: Path) -> None: ...


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """What a format knows of a network."""

    origin: str | None = None
    """The name by which another process can load it, from any working folder."""
    files: tuple[Path, ...] = ()
    """Those that it was read from. No output may replace them, and a worker must see them."""
    container: Container | None = None
    """How it is saved. None is a plain state dict."""
    weights_in: str = ""
    """The submodule that the container holds, if the format wraps it in another."""
    why_untrainable: str | None = None
    """Sentences for the user, if it has no weights that can be trained, saved or exported."""
    why_untraceable: str | None = None
    """Sentences for the user, if only its weights can be exported."""

    def saved_part(self, network: nn.Module) -> nn.Module:
        return network.get_submodule(self.weights_in) if self.weights_in else network

    def __deepcopy__(self, memo: object) -> "ModelInfo":
        return self


@dataclass(frozen=True)
class LoadOptions:
    """What the user said besides the model's name."""

    weights: Path | None
    conventions: Conventions

    def refuse_weights(self, model: object) -> None:
        require(self.weights is None, "weights", str(self.weights), f"left out, since {model} holds its own weights")


def is_file(model: object, suffix: str = "") -> bool:
    return isinstance(model, str) and model.endswith(suffix) and Path(model).is_file()


def info_of_file(path: Path, **more: Any) -> ModelInfo:
    return ModelInfo(origin=str(path.absolute()), files=(path,), **more)


class Loaded(NamedTuple):
    network: nn.Module
    conventions: Conventions
    """The user's, with any that the format implies."""
    info: ModelInfo


class ModelFormat(Protocol):
    """A module with these two functions is one."""

    def detect(self, model: object) -> bool:
        """Whether what the user gave is of this format. A name or a path comes as a string."""

    def load(self, model: Any, options: LoadOptions) -> Loaded: ...
