"""The folder in which the app started, which is the current one. The page reads and writes nothing outside it."""

import filecmp
import os
import shutil
from pathlib import Path

from steadyframe.errors import SteadyframeError
from steadyframe.media.clip import VIDEO_SUFFIXES
from steadyframe.media.images.stills import STILL_SUFFIXES
from steadyframe.storage import free_name, write_errors

HOME = Path("steadyframe-app")
"""For results, dropped files and the sample."""

_PLAYLIST = b"ffconcat"
"""FFmpeg reads a file that begins so as a list of other files, whatever its suffix."""


def inside(path: str | Path) -> Path:
    """The path from the current folder, with its links followed. One that leads elsewhere is refused."""
    root = Path.cwd().resolve()
    try:
        whole = Path(os.path.realpath(Path(path).expanduser()))
    except (OSError, RuntimeError, ValueError):
        raise SteadyframeError(f"{path} is not a path. Check how it is spelled.") from None
    if not whole.is_relative_to(root):
        raise SteadyframeError(
            f"{path} lies outside {root}, where the app started. Drop the file on the page, or start the app in a "
            "folder that holds it."
        )
    relative = whole.relative_to(root)
    return whole if str(relative).startswith("-") else relative  # which a command would take for an option or a pipe


def readable(typed: str) -> Path:
    """A clip or an image that the page names. File managers copy a path with quotes around it."""
    path = inside(typed.strip().strip('"'))
    try:
        if path.is_dir():
            for frame in path.iterdir():
                if frame.suffix.lower() in STILL_SUFFIXES:
                    inside(frame)
        elif path.exists():
            _check_is_media(path)
    except OSError as error:
        raise SteadyframeError(f"Cannot read {path}: {error.strerror}.") from error
    return path


def keep(name: str, uploads: Path) -> Path:
    """Move a dropped file from `uploads` to where a command can name it. The same file is kept once."""
    if not (upload := Path(name).resolve()).is_relative_to(uploads):
        raise SteadyframeError(f"{name} was not dropped on the page.")
    _check_is_media(upload)
    path = inside(HOME / "uploads") / upload.name
    with write_errors(path):
        if path.is_file() and filecmp.cmp(upload, path, shallow=False):
            upload.unlink()
            return path
        path.parent.mkdir(parents=True, exist_ok=True)
        return Path(shutil.move(upload, free_name(path) if os.path.lexists(path) else path))


def _check_is_media(path: Path) -> None:
    if path.is_file() and path.suffix.lower() in {*VIDEO_SUFFIXES, *STILL_SUFFIXES, ".avif"}:
        with path.open("rb") as file:
            if file.read(len(_PLAYLIST)) != _PLAYLIST:
                return
    raise SteadyframeError(f"{path.name} is not a video or an image. Give one such as .mp4, .mov or .png.")
