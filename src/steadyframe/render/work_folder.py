"""The folder beside an output that holds a render until it is whole.

Format "steadyframe render", version 2. For `out.mp4` it is `out.mp4.partial`, and holds:

    render.json                     `settings`, with the model's fingerprints; `kind`, the fields that probing found;
                                    `sample`, a few of the model's outputs; and `finished`, the number of frames, once
                                    only moving them is left
    000000-000249.all1a2b3c4d.mkv   a finished segment: its first and last frame, and the checksum of all that was read
                                    for them. For a folder of frames or a video of depth it is a folder
    joined                          the whole video, on its way out
    draft-*/                        what one run is still writing
    lock                            held by that run

Anything else in it is the user's, and is left alone. Version 1 had no fingerprints of code or buffers. Its
segments, whose names lack "all", have a checksum of a sample of their source, and keep it when the render goes on.
"""

import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from steadyframe.errors import SteadyframeError
from steadyframe.storage import Format, check_writable, write_errors, write_file

_INSIDE = ".steadyframe.partial"
_SEGMENT = re.compile(r"(\d{6,})-(\d{6,})\.(all)?([0-9a-f]{8})(\.mkv)?")
_UNFINISHED = re.compile(r"draft-[0-9a-f]{8}|\.steadyframe-partial-.*")


def _from_version_1(record: dict[str, Any]) -> dict[str, Any]:
    """Each command wrote only its own options, and a pipe's length was a very large number."""
    settings = {"key": [], "cutout": False, **record["settings"]}
    return record | {"version": 2, "settings": settings | ({"length": None} if settings["length"] == 2**40 else {})}


RENDER = Format("steadyframe render", (_from_version_1,))


class Segment(NamedTuple):
    path: Path
    frames: range
    checksum: int
    is_sampled: bool
    """Whether the checksum is of version 1."""


@dataclass(frozen=True)
class WorkFolder:
    path: Path

    @property
    def joined(self) -> Path:
        return self.path / "joined"

    @contextmanager
    def claimed(self) -> Iterator[Path]:
        """Keeps other renders out, and gives a folder for drafts. The system frees the lock if the process dies."""
        if self.read() is None and (self.path.is_file() or self.joined.exists() or self.segments()):
            raise SteadyframeError(f"{self.path} is in the way, and holds no record of a render. Move it.")
        lock, drafts = filelock.FileLock(self.path / "lock"), self.path / f"draft-{secrets.token_hex(4)}"
        with write_errors(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(blocking=False)
            except filelock.Timeout:
                raise SteadyframeError(
                    f"Another render is writing to {self.path}. Wait for it, or choose another output."
                ) from None
        try:
            with write_errors(self.path):
                self._remove(_UNFINISHED)  # which also stops any worker that outlived an earlier run
                drafts.mkdir()
            yield drafts
        finally:
            self._remove(_UNFINISHED)
            if is_empty := not self.segments() and not self.joined.exists():
                self._record.unlink(missing_ok=True)
            lock.release()
            if is_empty:
                with suppress(OSError):  # the user's files, or the next render's, are in it
                    (self.path / "lock").unlink(missing_ok=True)
                    self.path.rmdir()

    def is_in_use(self) -> bool:
        return self._record.exists()

    def read(self) -> dict[str, Any] | None:
        try:
            content = json.loads(self._record.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValueError:
            content = None
        return RENDER.opened(content, self._record)

    def write(self, record: Mapping[str, Any]) -> None:
        write_file(self._record, json.dumps(RENDER.stamped(record), indent=1).encode())

    def keep(self, draft: Path, frames: range, checksum: int) -> None:
        draft.rename(self.path / f"{frames[0]:06}-{frames[-1]:06}.all{checksum:08x}{draft.suffix}")

    def segments(self) -> list[Segment]:
        """In order. A worker that was given up for dead may have made some twice, and those are passed over."""
        names = filter(None, (_SEGMENT.fullmatch(path.name) for path in self.path.glob("*")))
        found = [
            Segment(self.path / one[0], range(int(one[1]), int(one[2]) + 1), int(one[4], 16), not one[3])
            for one in names
        ]
        chain: list[Segment] = []
        for segment in sorted(found, key=lambda one: (one.frames.start, -one.frames.stop)):
            if not chain or segment.frames.start >= chain[-1].frames.stop:
                chain.append(segment)
        return chain

    def missing(self, frames: range) -> list[range]:
        """The stretches of `frames` that no segment holds."""
        done = [one.frames for one in self.segments()]
        starts, stops = [frames.start, *(one.stop for one in done)], [*(one.start for one in done), frames.stop]
        gaps = (range(max(a, frames.start), min(b, frames.stop)) for a, b in zip(starts, stops, strict=True))
        return [gap for gap in gaps if gap]

    def done(self) -> int:
        return sum(len(segment.frames) for segment in self.segments())

    def clear(self) -> None:
        self._remove(_SEGMENT)
        self.joined.unlink(missing_ok=True)

    @property
    def _record(self) -> Path:
        return self.path / "render.json"

    def _remove(self, pattern: re.Pattern[str]) -> None:
        for path in [path for path in self.path.glob("*") if pattern.fullmatch(path.name)]:
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)  # a worker may still be writing there
            else:
                path.unlink()


def work_folder_for(output: Path) -> WorkFolder:
    """Beside the output. But it is inside a folder that is a disk of its own, or whose parent cannot be written."""
    place = output.resolve() if output.is_dir() else output.absolute()
    beside, inside = place.parent / f"{place.name}.partial", place / _INSIDE
    if not place.is_dir() or beside.exists():
        return WorkFolder(beside)
    try:
        check_writable(place.parent)
    except OSError:
        return WorkFolder(inside)
    return WorkFolder(inside if os.path.ismount(place) or inside.exists() else beside)
