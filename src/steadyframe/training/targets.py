"""Find each image's true output, by its name."""

from collections import Counter
from pathlib import Path

from steadyframe.errors import SteadyframeError, some, warn
from steadyframe.media.images.stills import STILL_SUFFIXES, find_files


def with_targets(images: list[Path], folder: Path) -> list[tuple[Path, Path]]:
    """By stem. Where stems repeat across subfolders, the subfolder's name has to match too."""
    if not folder.is_dir():
        raise SteadyframeError(f"The folder of targets {folder} does not exist. Check the path.")
    targets = find_files(folder, STILL_SUFFIXES)
    inside = set(targets)
    images = [path for path in images if path not in inside] or images
    repeated = {stem for paths in (images, targets) for stem, n in Counter(p.stem for p in paths).items() if n > 1}

    def key(path: Path) -> str:
        return f"{path.parent.name}/{path.stem}" if path.stem in repeated else path.stem

    if unclear := [name for name, count in Counter(map(key, targets)).items() if count > 1]:
        raise SteadyframeError(f"{folder} has several targets named {some(unclear)}. Keep one of each.")
    partners, wanted = {key(path): path for path in targets}, set(map(key, images))
    unpaired = some([*(p for p in images if key(p) not in partners), *(p for p in targets if key(p) not in wanted)])
    if not wanted & partners.keys():
        raise SteadyframeError(f"No image has a target of the same name in {folder}: {unpaired}. Name them alike.")
    if unpaired:
        warn(f"Skipped for want of a partner with the same name: {unpaired}.")
    return [(path, partners[key(path)]) for path in images if key(path) in partners]
