"""Labelled grey images, from a file that `numpy.savez` wrote."""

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


@functools.lru_cache(maxsize=1)
def _read(path: Path, labels: str, _changed_ns: int) -> tuple[Tensor, Tensor]:
    with _opened(path) as archive:
        images, answers = archive["images"], archive[labels]
    if images.dtype != np.uint8 or images.ndim != 3:
        raise SteadyframeError(
            f"In {path}, `images` is {images.dtype} of shape {images.shape}. Save it as uint8 of shape (N, H, W)."
        )
    if answers.dtype.kind not in "biu":
        raise SteadyframeError(f"In {path}, `{labels}` is {answers.dtype}. Save it as whole numbers.")
    return torch.from_numpy(images)[:, None] / 255, torch.from_numpy(answers.astype(np.int64))


def read_archive(path: Path, labels: str) -> tuple[Tensor, Tensor]:
    """The images as (N, 1, H, W) in 0..1, and their labels."""
    return _read(path, labels, path.stat().st_mtime_ns)


@contextmanager
def _opened(path: Path) -> Iterator[np.lib.npyio.NpzFile]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
        raise SteadyframeError(f"{path} cannot be read as an .npz file of numbers: {error}") from error
