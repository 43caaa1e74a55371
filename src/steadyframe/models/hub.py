"""Downloads from Hugging Face's hub, into its own cache."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import huggingface_hub as hub  # its parts load on first use
from torch import Tensor
from tqdm import tqdm

from steadyframe.errors import SteadyframeError, option
from steadyframe.models.formats.weights import read_content
from steadyframe.progress import OnProgress, Progress, ignore

_RESNET18 = "timm/resnet18.tv_in1k"
_REVISION = "bbd144b3e5565108aad885f145491d11bc6ce807"
_LEAST_REPORTED_BYTES = 100_000
_OFFLINE = "Either connect, or set HF_HUB_CACHE to a folder that holds it"


def download(repository: str, revision: str | None, files: Sequence[str], on_progress: OnProgress) -> Path:
    """The cache's folder for this revision, which is named by its commit. `files` are patterns, which may match none.

    With nobody to tell of the progress, the hub shows its own bar.
    """
    bar = None if on_progress is ignore else _reporting_bar(f"Downloading {repository}", on_progress)
    try:
        return Path(hub.snapshot_download(repository, revision=revision, allow_patterns=list(files), tqdm_class=bar))
    except hub.errors.GatedRepoError as error:
        raise SteadyframeError(
            f"{repository} is gated. Accept its terms on its page at Hugging Face, and then run: hf auth login"
        ) from error
    except (hub.errors.RepositoryNotFoundError, hub.errors.HFValidationError) as error:
        raise SteadyframeError(
            f"Hugging Face has no model {repository}. Check the name or, if it is private, run: hf auth login"
        ) from error
    except hub.errors.RevisionNotFoundError as error:
        raise SteadyframeError(f"{repository} has no revision {revision}. Give a branch, tag or commit.") from error
    except Exception as error:  # a broken download raises the errors of whichever client this release of the hub uses
        raise SteadyframeError(
            f"{repository} could not be fetched from Hugging Face. {_OFFLINE}. The cause: {_cause(error)}"
        ) from error


def resnet18_weights() -> dict[str, Tensor]:
    """Of the one public network that steadyframe itself uses."""
    try:
        path = hub.hf_hub_download(_RESNET18, "model.safetensors", revision=_REVISION)
    except Exception as error:
        raise SteadyframeError(
            f"Keeping this model's style needs {_RESNET18}, which could not be fetched from Hugging Face. {_OFFLINE}; "
            f"or pass {option('keep_style', False)} to let the pattern change. The cause: {_cause(error)}"
        ) from error
    return read_content(Path(path))[0]


def _reporting_bar(task: str, on_progress: OnProgress) -> Any:
    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            options.pop("name", None)
            super().__init__(*arguments, **options | {"file": io.StringIO(), "disable": False})

        def update(self, n: float = 1) -> None:
            super().update(n)
            if self.unit == "B" and self.total > _LEAST_REPORTED_BYTES:  # the hub also has a bar that counts files
                on_progress(Progress(task, min(1, self.n / self.total), f"of {self.total / 1e6:.0f} MB"))

    return Bar


def _cause(error: BaseException) -> str:
    return " ".join(str(error.__cause__ or error).split())
