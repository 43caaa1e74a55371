"""Outputs are checked before the work starts, and appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from steadyframe.errors import SteadyframeError

PathLike = str | os.PathLike[str]

_FINGERPRINTS = ("model", "images", "clips", "data")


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


def differences(then: Mapping[str, object], now: Mapping[str, object]) -> str:
    """How a command's settings differ from those of the work that it would add to. Later settings do not count.

    >>> differences({"seed": 0, "model": "9f2c", "batch": 4}, {"seed": 1, "model": "77b0", "batch": 4, "new": 1})
    'seed was 0 and is now 1; the model differed'
    """
    return "; ".join(
        f"the {name} differed" if name in _FINGERPRINTS else f"{name} was {value} and is now {now.get(name)}"
        for name, value in then.items()
        if now.get(name) != value
    )


def _nearest_existing(path: Path) -> Path:
    return next(parent for parent in path.absolute().parents if parent.exists())
