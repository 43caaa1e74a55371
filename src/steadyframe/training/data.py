"""What the user gave to train on and to judge by, found and checked before any work."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from steadyframe.media.inputs import Material, Sources, find_material, find_sources, spread
from steadyframe.storage import PathLike, fingerprint_files
from steadyframe.training.examples import Candidates

_FINGERPRINTED_FRAMES = 8


@dataclass(frozen=True)
class Data:
    material: Material
    images: list[Path]
    """Every image file, whether a photograph or a frame. Empty for frames in memory."""
    candidates: Candidates
    clip: Material | None

    @classmethod
    def find(cls, sources: Sources, targets: PathLike | None, clip: Sources | None) -> "Data":
        given = sources if isinstance(sources, str | os.PathLike) or hasattr(sources, "shape") else list(sources)
        material = find_material(given)
        on_disk = all(path.exists() for path in _paths(material))
        images = find_sources(given).images if on_disk else []
        candidates = Candidates.of(material, images, None if targets is None else Path(targets))
        return cls(material, images, candidates, None if clip is None else find_material(clip))

    def fingerprint(self) -> str:
        videos = [clip.info.path for clip in self.material.clips if clip.info.path.is_file()]
        targets = [one.target for one in self.candidates.photos if one.target]
        if self.images or videos:
            return fingerprint_files([*self.images, *videos, *targets])
        examples = [*self.candidates.photos, *(frame for frames in self.candidates.clips for frame in frames)]
        sample = b"".join(one.photo.read().tobytes() for one in spread(examples, _FINGERPRINTED_FRAMES))
        return hashlib.sha256(sample + str(len(examples)).encode()).hexdigest()


def _paths(material: Material) -> list[Path]:
    return [*(clip.info.path for clip in material.clips), *(photo.path for photo in material.photos[:1])]
