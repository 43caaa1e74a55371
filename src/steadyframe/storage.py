"""What steadyframe puts on disk: outputs that appear whole, files with a version, and the identity of a job."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from steadyframe.errors import SteadyframeError, option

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
            raise SteadyframeError(
                f"{path} already exists. Choose another name, or pass {option('force', True)} to replace it."
            )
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


@dataclass(frozen=True)
class Format:
    """A kind of file that steadyframe stores. `migrations` lead from version 1 to the present one, a step each."""

    name: str
    migrations: tuple[Callable[[dict[str, Any]], dict[str, Any]], ...] = ()

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def stamped(self, content: Mapping[str, Any]) -> dict[str, Any]:
        return {"format": self.name, "version": self.version, **content}

    def opened(self, content: object, path: Path) -> dict[str, Any]:
        """What was read from `path`, as the present version would have written it."""
        version = content.get("version") if isinstance(content, dict) else None
        if not isinstance(content, dict) or content.get("format") != self.name or not isinstance(version, int):
            raise SteadyframeError(f"{path} is not a {self.name} file. Move it, or choose another output.")
        if version > self.version:
            raise SteadyframeError(f"{path} is from a newer steadyframe. Upgrade, or choose another output.")
        for migrate in self.migrations[version - 1 :]:
            content = migrate(content)
        return content


def differences(then: Mapping[str, object], now: Mapping[str, object]) -> str:
    """How a job differs from the stored one that it would add to. Empty if it is the same job.

    >>> differences({"seed": 0, "model": "9f2c", "batch": 4}, {"seed": 1, "model": "77b0", "batch": 4})
    'seed was 0 and is now 1; the model differed'
    """
    return "; ".join(
        f"the {name} differed" if name in _FINGERPRINTS else f"{name} was {then.get(name)} and is now {now.get(name)}"
        for name in {**then, **now}
        if now.get(name) != then.get(name)
    )


def fingerprint_files(files: Iterable[Path]) -> str:
    """The same after their folder has moved, and different if a file is added, removed or resized."""
    return hashlib.sha256(repr([(path.name, path.stat().st_size) for path in files]).encode()).hexdigest()


def _nearest_existing(path: Path) -> Path:
    return next(parent for parent in path.absolute().parents if parent.exists())
