"""The state of an unfinished run on disk, and the identity that says which job a checkpoint or a sweep belongs to.

Format 3 is a dict saved by torch and loadable with `weights_only=True`: `format` and `version`; `identity`, as
`identity_of` gives it; and `state`, with `network`, `average`, `optimizer` and `position`.
"""

import hashlib
import io
import itertools
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import nn

from steadyframe.errors import SteadyframeError
from steadyframe.losses.single_frame_loss import ImageFunction
from steadyframe.media.images.stills import read_still
from steadyframe.media.inputs import Material, read_photos, spread
from steadyframe.models.formats.weights import read_content
from steadyframe.models.identity import CODE, fingerprint_code, fingerprint_the_rest, fingerprint_weights
from steadyframe.models.model import Model
from steadyframe.storage import Format, check_output, differences, fingerprint_contents, fingerprint_files, write_file
from steadyframe.training.data import Data
from steadyframe.training.settings import Identity, Migration, Settings, as_begun

_AFRESH = "To start afresh, delete it or choose another output."


class Checkpoint:
    """`state` is what the file held when it was opened, if it existed. One that cannot be resumed is left as it is."""

    def __init__(
        self, path: Path, model: nn.Module, data: Data, degrade: ImageFunction | None, settings: Settings
    ) -> None:
        check_output(path, force=True)
        self.path, self.identity = path, identity_of(model, data, degrade, settings)
        to_2, to_3 = identity_migrations(self.identity, data, degrade)
        self._format = Format(
            "steadyframe checkpoint",
            (
                lambda old: old | {"identity": to_2(old["identity"]), "state": _state_to_version_2(old["state"])},
                lambda old: old | {"identity": to_3(old["identity"])},
            ),
        )
        self.state: dict[str, Any] | None = None
        if not path.exists():
            return
        try:
            content, _ = read_content(path)
        except SteadyframeError as error:
            raise SteadyframeError(f"The checkpoint {path} is damaged. {_AFRESH}") from error
        stored = self._format.opened(content, path)
        self.identity, self.state = as_begun(self.identity, stored["identity"]), stored["state"]
        if changed := differences(stored["identity"], self.identity):
            raise SteadyframeError(
                f"Cannot resume from {path}: {changed}. Repeat the earlier command to resume. {_AFRESH}"
            )

    def write(self, state: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        torch.save(self._format.stamped({"identity": self.identity, "state": state}), buffer)
        write_file(self.path, buffer.getvalue())


def identity_of(model: nn.Module, data: Data, degrade: ImageFunction | None, settings: Settings) -> Identity:
    """All that a run's result depends on. It stays the same when files move, or the run goes on to another device."""
    return {
        **asdict(settings),
        **(asdict(model.conventions) if isinstance(model, Model) else {}),
        "model": fingerprint_weights(model),
        **fingerprint_the_rest(model),
        "degrade": degrade is not None,
        f"degrade {CODE}": fingerprint_code(degrade),
        "images": _fingerprint(data.material, [*itertools.chain(*data.files), *data.targets]),
        "clips": data.clip and _fingerprint(data.clip, list(itertools.chain(*data.clip_files))),
    }


def _fingerprint(material: Material, files: list[Path]) -> str:
    """Of the files or, if there are none, of the frames in memory."""
    if files:
        return fingerprint_contents(path for path in files if os.access(path, os.R_OK))  # the run passes over others
    digest, of_clips = hashlib.sha256(), (frame.pixels for clip in material.clips for frame in clip.frames())
    for pixels in itertools.chain(read_photos(material.photos), of_clips):
        digest.update(repr(pixels.shape).encode() + pixels.tobytes())
    return digest.hexdigest()


def identity_migrations(now: Identity, data: Data, degrade: ImageFunction | None) -> tuple[Migration, Migration]:
    """To versions 2 and 3. An old fingerprint that the present inputs would have had is replaced by their new one."""

    def to_version_2(old: Identity) -> Identity:
        """Version 1 had no kinds, at first no style term, and listed the images in the order in which it split them."""
        same_images = old["images"] == fingerprint_files(_as_version_1_listed(data))
        return (
            {"kind": None, "keep_style": False} | old | ({"images": _images_in_version_2(data)} if same_images else {})
        )

    def to_version_3(old: Identity) -> Identity:
        """Version 2 knew files by their names and sizes, and `degrade` by its name."""
        as_version_2 = {
            "images": _images_in_version_2(data),
            "clips": data.clip and fingerprint_files(itertools.chain(*data.clip_files)),
            "degrade": getattr(degrade, "__name__", type(degrade).__name__) if degrade else None,
        }
        return old | {name: now[name] for name, value in as_version_2.items() if name in old and old[name] == value}

    return to_version_2, to_version_3


def _state_to_version_2(state: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had one scale for a whole filter, and no agreement in its curve. It did not store its rate."""
    for moments in state["optimizer"]["state"].values():
        if "scale" in moments:
            moments["scale"] = moments["scale"].repeat(len(moments["momentum"]))
    state["position"]["curve"] = [point | {"agreement": None} for point in state["position"]["curve"]]
    return state


def _images_in_version_2(data: Data) -> str:
    if files := [*itertools.chain(*data.files), *data.targets]:
        return fingerprint_files(files)
    sample = b"".join(one.photo.read().tobytes() for one in spread(data.examples, 8))
    return hashlib.sha256(sample + str(len(data.examples)).encode()).hexdigest()


def _as_version_1_listed(data: Data) -> list[Path]:
    paired = [one for one in data.photos if one.target]
    stills = [(one.photo.path, one.target) for one in paired] or [(path, None) for path in data.files.images]
    count = min(16, max(1, len(stills) // 10))
    held_out: list[tuple[Path, Path | None]] = []
    for still in dict.fromkeys([*spread(stills, count), *stills]):
        if len(held_out) < count and all(map(_is_readable, filter(None, still))):
            held_out.append(still)
    training = [still for still in stills if still not in held_out]
    for clip in (clip for clip in data.material.clips if clip.info.path.is_file()):
        frames = min(clip.info.frames, 100)
        training += [(clip.info.path, None)] * (frames - max(1, frames // 10))
        held_out += [(clip.info.path, None)] * min(4, max(1, frames // 10))
    return [path for still in training + spread(held_out, 16) for path in still if path]


def _is_readable(path: Path) -> bool:
    try:
        read_still(path)
    except SteadyframeError:
        return False
    return True
