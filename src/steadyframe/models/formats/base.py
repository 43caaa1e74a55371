"""What a format of models has to provide. To add one, write a file beside this, and list it in `load.FORMATS`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from torch import Tensor, nn

from steadyframe.errors import require
from steadyframe.models.conventions import Conventions
from steadyframe.models.geometry import Geometry, Requirements
from steadyframe.progress import OnProgress


class Container(Protocol):
    """The file that a network came in, as far as is needed to write it again with other weights."""

    @property
    def suffixes(self) -> tuple[str, ...]:
        """The endings that it can have, or none if it is a folder."""

    def write(self, network: nn.Module, path: Path) -> None: ...


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """What a format knows of a network."""

    origin: str | None = None
    """The name by which another process can load it, from any working folder."""
    title: str | None = None
    """For messages and reports, where the names of its files will not do."""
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
    requirements: Requirements = field(default_factory=Requirements)
    """Probing starts from these."""
    geometry: Geometry | None = None
    """If all of it is known, the network is not probed."""
    kind: str | None = None
    labels: tuple[str, ...] = ()
    """The names of its classes."""
    takes_srgb: bool = False
    """Whether it cannot take linear light."""

    def saved_part(self, network: nn.Module) -> nn.Module:
        return network.get_submodule(self.weights_in) if self.weights_in else network

    def __deepcopy__(self, memo: object) -> "ModelInfo":
        return self


@dataclass(frozen=True)
class LoadOptions:
    """What the user said besides the model's name."""

    weights: Path | None
    conventions: Conventions
    on_progress: OnProgress

    def refuse_conventions(self, reason: str, *names: str) -> None:
        for name in names:
            value = getattr(self.conventions, name)
            require(value == getattr(Conventions(), name), name, value, f"left out, since {reason}")

    def refuse_weights(self, model: object) -> None:
        require(self.weights is None, "weights", str(self.weights), f"left out, since {model} holds its own weights")


def is_file(model: object, suffix: str = "") -> bool:
    return isinstance(model, str) and model.endswith(suffix) and Path(model).is_file()


def info_of_file(path: Path, **more: Any) -> ModelInfo:
    return ModelInfo(origin=str(path.absolute()), files=(path,), **more)


class RealFramesOnly(nn.Module, ABC):
    """A network that must never be shown a made, resized or changed picture, and so cannot be probed."""

    @abstractmethod
    def fit(self, images: Iterable[Tensor]) -> tuple[Geometry, Conventions]:
        """Find these from the outputs for a few frames, which it keeps for when those frames come again.

        From then on, its outputs lie over their frames.
        """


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
