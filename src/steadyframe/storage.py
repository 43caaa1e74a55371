"""What steadyframe puts on disk: outputs that appear whole, files with a version, and the identity of a job."""

import errno
import hashlib
import itertools
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from steadyframe.errors import SteadyframeError, option, some

PathLike = str | os.PathLike[str]

_FINGERPRINTS = ("model", "buffers", "code", "degrade", "images", "clips", "data")


def check_output(path: Path, *, force: bool, inputs: Iterable[Path] = (), folder: bool = False) -> None:
    """Refuse an output that cannot be written, or that would replace something that it should not."""
    for source in inputs:
        if path.exists() and source.exists() and (path.samefile(source) or path.resolve() in source.resolve().parents):
            raise SteadyframeError(f"Writing {path} would overwrite the input {source}. Choose another output.")
    if path.exists():
        if path.is_dir() != folder:
            kind = "folder" if path.is_dir() else "file"
            raise SteadyframeError(f"The output {path} is an existing {kind}. Choose another name.")
        if not force and (not folder or holds_files(path)):
            raise SteadyframeError(
                f"{path} already exists. Choose another name, or pass {option('force', True)} to replace it."
            )
    try:
        check_writable(_nearest_folder(path))
    except OSError as error:
        raise SteadyframeError(f"Cannot write {path}: {error.strerror}. Choose a folder that you can write.") from error


def holds_files(folder: Path) -> bool:
    """Besides a work folder of ours, and what a newly made disk has."""
    return not all(one.name.startswith((".steadyframe", "lost+found")) for one in folder.iterdir())


def check_writable(folder: Path) -> None:
    """Not with `tempfile`, which on Windows takes a refusal for a name that is in use, and tries others for hours."""
    (trial := _scratch_in(folder)).touch(exist_ok=False)
    trial.unlink()


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same name, and move the file or folder written there to `path` on success.

    It replaces only files that were there at the start, which the caller has checked. A folder keeps its other files.
    """
    with write_errors(path):
        before = set(_files_at(path))
        (scratch := _scratch_in(_nearest_folder(path))).mkdir()
    try:
        draft = scratch / path.name
        yield draft
        with write_errors(path):
            moves = {file: path / file.relative_to(draft) for file in _files_at(draft)}
            if appeared := [one for one in moves.values() if one.exists() and one not in before]:
                spare = shutil.move(draft, free_name(path))
                raise SteadyframeError(f"{some(appeared)} appeared during the work, so the result is in {spare}.")
            move_into_place(moves, force=True)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_file(path: Path, content: bytes) -> None:
    with staged(path) as draft, write_errors(path):
        draft.write_bytes(content)
        flush_to_disk(draft)


def free_name(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def move_into_place(moves: Mapping[Path, Path], *, force: bool) -> None:
    """Move each file to its destination. Without `force`, none is moved if any would replace another."""
    if not force and (taken := [path for path in moves.values() if os.path.lexists(path)]):
        raise SteadyframeError(
            f"{some(taken)} appeared during the work. Move it away, or pass {option('force', True)} to replace it."
        )
    for file, path in moves.items():
        if path.is_dir():
            raise SteadyframeError(f"The output {path} is an existing folder. Move it away.")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            file.replace(path)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            with staged(path) as draft:  # on another disk, where a copy that is cut short must not take the name
                shutil.copyfile(file, draft)
            file.unlink()


def flush_to_disk(file: Path) -> None:
    """Before a rename, or a power cut could leave the new name on an empty file."""
    with file.open("r+b") as opened:
        os.fsync(opened.fileno())


@contextmanager
def write_errors(path: Path) -> Iterator[None]:
    """Name the output in a failed write. Keep the user's model out of this block: its errors must pass intact."""
    try:
        yield
    except OSError as error:
        advice = "Free some space or choose" if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else "Choose"
        raise SteadyframeError(f"Could not write {path}: {error.strerror}. {advice} another place.") from error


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

    A fingerprint that only one of them has is not compared: an earlier release, or another Python, did not take it.

    >>> differences({"seed": 0, "model": "9f2c", "batch": 4}, {"seed": 1, "model": "77b0", "batch": 4})
    'seed was 0 and is now 1; the model differed'
    """
    found = []
    for name in (name for name in {**then, **now} if now.get(name) != then.get(name)):
        if (subject := name.partition(" ")[0]) not in _FINGERPRINTS:
            found.append(f"{name} was {then.get(name)} and is now {now.get(name)}")
        elif name in then and name in now:
            found.append(f"the {subject} differed")
    return "; ".join(dict.fromkeys(found))


def fingerprint_contents(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def fingerprint_files(files: Iterable[Path]) -> str:
    """The same after their folder has moved, and different if a file is added, removed or resized."""
    return hashlib.sha256(repr([(path.name, path.stat().st_size) for path in files]).encode()).hexdigest()


def _files_at(path: Path) -> list[Path]:
    return [one for one in [path, *path.rglob("*")] if one.is_file()]


def _nearest_folder(path: Path) -> Path:
    """An output folder that exists may be a disk of its own, under a parent that cannot be written."""
    return path if path.is_dir() else next(parent for parent in path.absolute().parents if parent.exists())


def _scratch_in(folder: Path) -> Path:
    return folder / f".steadyframe-partial-{secrets.token_hex(4)}"
