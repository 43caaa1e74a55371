"""Whether a checkpoint or a folder of results belongs to this job, whichever release stored it."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import nn

from steadyframe.errors import SteadyframeError
from steadyframe.losses.single_frame_loss import ImageFunction
from steadyframe.media.images.stills import read_still
from steadyframe.media.inputs import spread
from steadyframe.models.identity import fingerprint_weights
from steadyframe.models.model import Model
from steadyframe.storage import fingerprint_files
from steadyframe.training.data import Data
from steadyframe.training.settings import Settings

Identity = dict[str, Any]

_LEFT_TO_THE_PLAN = ("keep_style", "crop_px", "batch")


def identity_of(model: nn.Module, data: Data, degrade: ImageFunction | None, settings: Settings) -> Identity:
    """All that a run's result depends on."""
    return {
        **asdict(settings),
        **(asdict(model.conventions) if isinstance(model, Model) else {}),
        "degrade": degrade and getattr(degrade, "__name__", type(degrade).__name__),
        "model": fingerprint_weights(model),
        "images": data.fingerprint(),
    }


def as_begun(now: Identity, stored: Identity) -> Identity:
    """A choice that is left to the plan goes on as the stored job made it."""
    choices = {name: stored.get(name) for name in _LEFT_TO_THE_PLAN if name in now and now[name] is None}
    return now | {name: choice for name, choice in choices.items() if choice is not True}  # True is never chosen


def to_version_2(identity: Identity, data: Data) -> Identity:
    """Version 1 had no kinds, at first no style term, and listed the images in the order in which it split them."""
    same_images = identity["images"] == fingerprint_files(_as_version_1_listed(data))
    return {"kind": None, "keep_style": False} | identity | ({"images": data.fingerprint()} if same_images else {})


def _as_version_1_listed(data: Data) -> list[Path]:
    paired = [one for one in data.candidates.photos if one.target]
    stills = [(one.photo.path, one.target) for one in paired] or [(path, None) for path in data.images]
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
