"""The state of an unfinished run, on disk.

Format 2 is a dict saved by torch and loadable with `weights_only=True`: `format` and `version`; `identity`, the
settings and the fingerprints of the model and the images; and `state`, with `network`, `optimizer` and `position`.
"""

import io
from functools import partial
from pathlib import Path
from typing import Any

import torch

from steadyframe.errors import SteadyframeError
from steadyframe.models.formats.weights import read_content
from steadyframe.storage import Format, differences, write_file
from steadyframe.training.data import Data
from steadyframe.training.identity import Identity, as_begun, to_version_2

_AFRESH = "To start afresh, delete it or choose another output."


class Checkpoint:
    """`state` is what the file held when it was opened, if it existed. One that cannot be resumed is left as it is."""

    def __init__(self, path: Path, identity: Identity, data: Data) -> None:
        self.path, self.identity = path, identity
        self._format = Format("steadyframe checkpoint", (partial(_to_version_2, data=data),))
        self.state: dict[str, Any] | None = None
        if not path.exists():
            return
        try:
            content, _ = read_content(path)
        except SteadyframeError as error:
            raise SteadyframeError(f"The checkpoint {path} is damaged. {_AFRESH}") from error
        stored = self._format.opened(content, path)
        self.identity, self.state = as_begun(identity, stored["identity"]), stored["state"]
        if changed := differences(stored["identity"], self.identity):
            raise SteadyframeError(
                f"Cannot resume from {path}: {changed}. Repeat the earlier command to resume. {_AFRESH}"
            )

    def write(self, state: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        torch.save(self._format.stamped({"identity": self.identity, "state": state}), buffer)
        write_file(self.path, buffer.getvalue())


def _to_version_2(content: dict[str, Any], data: Data) -> dict[str, Any]:
    """Version 1 had one scale for a whole filter, and no agreement in its curve. It did not store its rate."""
    state = content["state"]
    for moments in state["optimizer"]["state"].values():
        if "scale" in moments:
            moments["scale"] = moments["scale"].repeat(len(moments["momentum"]))
    state["position"]["curve"] = [point | {"agreement": None} for point in state["position"]["curve"]]
    return content | {"identity": to_version_2(content["identity"], data)}
