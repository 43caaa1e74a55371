"""Outputs are checked before the work starts, and appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from steadyframe.errors import SteadyframeError

PathLike = str | os.PathLike[str]


def check_output(path: Path, *, force: bool, inputs: Iterable[Path] = (), folder: bool = False) -> None:
    """Refuse an output that cannot be written, or that would replace something that it should not."""
    for source in inputs:
        if path.exists() and source.exists() and (path.samefile(source) or path.resolve() in source.resolve().parents):
            raise SteadyframeError(f"Writing {path} would overwrite the input {source}. Choose another output.")
    if path.exists():
        if path.is_dir() != folder:
            kind = "folder" if path.is_dir() else "file"
            raise SteadyframeError(f"The output {path} is an existing {kind}. Choose another name.")
        if not force and not (folder and not any(path.iterdir())):
            raise SteadyframeError(f"{path} already exists. Choose another name, or pass --force to replace it.")
    try:
        with tempfile.TemporaryFile(dir=_nearest_existing(path)):
            pass
    except OSError as error:
        raise SteadyframeError(f"Cannot write {path}: {error.strerror}. Choose a folder that you can write.") from error


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same name, and move what was written there to `path` on success."""
    with write_errors(path):
        scratch = tempfile.TemporaryDirectory(prefix=".steadyframe-partial-", dir=_nearest_existing(path))
    with scratch:
        draft = Path(scratch.name, path.name)
        yield draft
        with write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir() and draft.is_dir():
                path.rename(draft.with_name(f"old-{path.name}"))  # a rename cannot replace a folder that has files
            draft.replace(path)


def write_file(path: Path, content: bytes) -> None:
    with staged(path) as draft, write_errors(path), draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file


@contextmanager
def write_errors(path: Path) -> Iterator[None]:
    """Name the output in a failed write. Keep the user's model out of this block: its errors must pass intact."""
    try:
        yield
    except OSError as error:
        raise SteadyframeError(
            f"Could not write {path}: {error.strerror}. Free some space or choose another place."
        ) from error


def _nearest_existing(path: Path) -> Path:
    return next(parent for parent in path.absolute().parents if parent.exists())
