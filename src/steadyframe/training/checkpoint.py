"""The state of an unfinished run, on disk.

Format 1 is a dict saved by torch and loadable with `weights_only=True`: `format` and `version`; `identity`, the
settings and the fingerprints of the model and the images; and `state`, with `network`, `optimizer` and `position`.
"""

import hashlib
import io
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import nn

from steadyframe.errors import SteadyframeError
from steadyframe.losses.single_frame_loss import ImageFunction
from steadyframe.models.formats.weights import read_content
from steadyframe.models.model import Model
from steadyframe.storage import differences, fingerprint_files, write_file
from steadyframe.training.examples import Examples
from steadyframe.training.settings import Settings

_FORMAT = "steadyframe checkpoint"
_VERSION = 1
_AFRESH = "To start afresh, delete it or choose another output."
IMPLIED_SETTINGS = {"keep_style": False}
"""What a checkpoint or a sweep ran with, if it is older than the setting."""


class Checkpoint:
    """`state` is what the file held when it was opened, if it existed. One that cannot be resumed is left as it is.

    A run that began without a style term goes on without, unless it asks for one: `identity` then says so.
    """

    def __init__(self, path: Path, identity: dict[str, Any]) -> None:
        self.path, self.identity = path, identity
        self.state: dict[str, Any] | None = None
        if not path.exists():
            return
        began, self.state = _read(path)
        if began["keep_style"] is False and identity["keep_style"] is None:
            self.identity = identity | {"keep_style": False}
        if changed := differences(began, self.identity):
            raise SteadyframeError(
                f"Cannot resume from {path}: {changed}. Repeat the earlier command to resume. {_AFRESH}"
            )

    def write(self, state: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        torch.save({"format": _FORMAT, "version": _VERSION, "identity": self.identity, "state": state}, buffer)
        write_file(self.path, buffer.getvalue())


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its identity and its state."""
    try:
        content, _ = read_content(path)
    except SteadyframeError as error:
        raise SteadyframeError(f"The checkpoint {path} is damaged. {_AFRESH}") from error
    if not isinstance(content, dict) or content.get("format") != _FORMAT:
        raise SteadyframeError(f"{path} is not a steadyframe checkpoint. Move it, or choose another output.")
    if content["version"] > _VERSION:
        raise SteadyframeError(f"The checkpoint {path} is from a newer steadyframe. Upgrade to resume it. {_AFRESH}")
    return IMPLIED_SETTINGS | content["identity"], content["state"]


def identity_of(
    model: nn.Module, examples: Examples, degrade: ImageFunction | None, settings: Settings
) -> dict[str, Any]:
    """All that a run's result depends on."""
    return {
        **asdict(settings),
        **(asdict(model.conventions) if isinstance(model, Model) else {}),
        "degrade": degrade and getattr(degrade, "__name__", type(degrade).__name__),
        "model": _fingerprint(model),
        "images": fingerprint_files(examples.files),
    }


def _fingerprint(network: nn.Module) -> str:
    digest = hashlib.sha256()
    for name, weight in network.named_parameters():
        digest.update(name.encode() + weight.detach().cpu().float().numpy().tobytes())
    return digest.hexdigest()
