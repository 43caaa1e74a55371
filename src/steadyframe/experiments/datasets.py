"""The data that experiments share: the sample photographs, folders of images, and .npz files."""

import functools
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from steadyframe.errors import SteadyframeError, some
from steadyframe.image.pixels import Pixels, as_rgb, resized
from steadyframe.media.images.stills import LINEAR_SUFFIXES, STILL_SUFFIXES, find_files, read_still

# photos/CREDITS.txt gives their authors and terms.
_FOLDER = Path(__file__).with_name("photos")
TRAINING_PHOTOS = tuple(_FOLDER / f"{name}.jpg" for name in ("astronaut", "cat", "rocket", "tissue"))
TEST_PHOTO = _FOLDER / "coffee.jpg"
PHOTO_SUFFIXES = STILL_SUFFIXES - LINEAR_SUFFIXES


def split_folder(folder: Path, suffixes: set[str]) -> tuple[list[Path], list[Path]]:
    """The images in `train`, and the folder `test` or `val`, which may hold clips too.

    Without those folders, every tenth image is for testing.
    """
    if not folder.is_dir():
        raise SteadyframeError(f"The --data folder {folder} does not exist. Check the path.")
    tests = [folder / name for name in ("test", "val") if (folder / name).is_dir()]
    if (folder / "train").is_dir() and tests:
        training, test = find_files(folder / "train", suffixes), tests[:1]
    else:
        images = find_files(folder, suffixes)
        training, test = [path for index, path in enumerate(images) if index % 10], images[::10]
    if not training:
        raise _too_few(folder, suffixes)
    return training, test


def split_images(folder: Path, suffixes: set[str]) -> tuple[list[Path], list[Path]]:
    """`split_folder` for an experiment that tests on stills alone: both lists are of image files."""
    training, held_out = split_folder(folder, suffixes)
    test = [image for path in held_out for image in (find_files(path, suffixes) if path.is_dir() else [path])]
    if not test:
        raise _too_few(folder, suffixes)
    return training, test


def _too_few(folder: Path, suffixes: set[str]) -> SteadyframeError:
    return SteadyframeError(
        f"{folder} has too few images ({', '.join(sorted(suffixes))}). Give a folder of two or more, or one that holds "
        "train and test folders."
    )


def read_image(path: Path, side_px: int) -> Pixels:
    return at_short_side(read_still(path).frame.pixels, side_px)


def at_short_side(pixels: Pixels, side_px: int) -> Pixels:
    """As RGB, resized so that the shorter side is about `side_px` and both are multiples of 8."""
    height, width = (8 * round(side * side_px / min(pixels.shape[:2]) / 8) for side in pixels.shape[:2])
    return resized(as_rgb(pixels), (width, height))


def random_crop(image: Tensor, side_px: int) -> Tensor:
    """A square of an image (C, H, W), mirrored half the time."""
    top, left = (int(torch.randint(length - side_px + 1, ())) for length in image.shape[1:])
    crop = image[:, top : top + side_px, left : left + side_px]
    return crop.flip(2) if torch.rand(()) < 0.5 else crop


def find_archive(data: Path | None, labels: str, layout: str) -> Path:
    """`data` itself, or the one .npz file in that folder with the arrays `images` and `labels`."""
    wanted = f"an .npz file with {layout}"
    if data is None or not data.exists():
        raise SteadyframeError(f"{f'{data} does not exist. ' if data else ''}--data must be {wanted}, or its folder.")
    found = []
    for path in sorted(data.glob("*.npz")) if data.is_dir() else [data]:
        with _opened(path) as archive:
            if {"images", labels} <= set(archive):
                found.append(path)
    if len(found) > 1:
        raise SteadyframeError(f"{data} holds {some(path.name for path in found)}. Give --data the one to use.")
    if not found:
        raise SteadyframeError(f"{data} is not {wanted}, or a folder that holds one.")
    return found[0]


def read_archive(path: Path, labels: str) -> tuple[Tensor, Tensor]:
    """The images as (N, 1, H, W) in 0..1, and their labels."""
    return _read_cached(path, labels, path.stat().st_mtime_ns)


@functools.lru_cache(maxsize=1)
def _read_cached(path: Path, labels: str, _changed_ns: int) -> tuple[Tensor, Tensor]:
    with _opened(path) as archive:
        images, answers = archive["images"], archive[labels]
    if images.dtype != np.uint8 or images.ndim != 3:
        raise SteadyframeError(
            f"In {path}, `images` is {images.dtype} of shape {images.shape}. Save it as uint8 of shape (N, H, W)."
        )
    if answers.dtype.kind not in "biu":
        raise SteadyframeError(f"In {path}, `{labels}` is {answers.dtype}. Save it as whole numbers.")
    return torch.from_numpy(images)[:, None] / 255, torch.from_numpy(answers.astype(np.int64))


@contextmanager
def _opened(path: Path) -> Iterator[np.lib.npyio.NpzFile]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
        raise SteadyframeError(f"{path} cannot be read as an .npz file of numbers: {error}") from error
