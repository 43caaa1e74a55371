"""Renders of whole clips. They belong to the folder, not to a tab, so they outlast a reload and the app itself.

Format "steadyframe app render", version 1. `steadyframe-app/.renders/NAME.json` holds the `settings` and the `command`
of the output `steadyframe-app/NAME` and, once that is whole, its `summary` and `warnings`.
"""

import itertools
import json
import os
import re
import threading
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from steadyframe.app.settings import RenderSettings
from steadyframe.app.worker import Status, Worker
from steadyframe.app.workspace import HOME, inside
from steadyframe.errors import SteadyframeError, warn
from steadyframe.models.spec import ModelSpec
from steadyframe.storage import Format, write_file

APP_RENDER = Format("steadyframe app render")

_RECORDS = HOME / ".renders"
_LONGEST_STEM = 48
_SECONDS_TO_STOP = 20


@dataclass
class Render:
    output: Path
    settings: RenderSettings
    command: str
    status: Status = field(default_factory=Status)
    worker: Worker | None = None

    @classmethod
    def read(cls, record: Path) -> "Render":
        try:
            stored = APP_RENDER.opened(json.loads(record.read_bytes()), record)
        except (OSError, json.JSONDecodeError, UnicodeError) as error:
            raise SteadyframeError(f"{record} cannot be read.") from error
        render = cls(HOME / record.stem, RenderSettings(**stored["settings"]), stored["command"])
        render.status.warnings = stored["warnings"]
        render.status.end("done" if stored["summary"] else "stopped", stored["summary"])
        return render

    @property
    def record(self) -> Path:
        return inside(_RECORDS / f"{self.output.name}.json")

    def write(self) -> None:
        content = {"settings": asdict(self.settings), "command": self.command}
        content |= {"summary": self.status.result, "warnings": self.status.warnings}
        write_file(self.record, json.dumps(APP_RENDER.stamped(content), indent=1).encode())

    def for_the_page(self) -> dict[str, Any]:
        return self.status.for_the_page() | {
            "name": self.output.name,
            "command": self.command,
            "summary": self.status.result,
            "isStopping": self.status.state == "working" and not (self.worker and self.worker.is_open),
            "isThere": self.output.exists(),
        }


class Renders:
    def __init__(self, models: Mapping[str, ModelSpec]) -> None:
        self._models, self._lock = models, threading.RLock()
        self._renders: dict[str, Render] = {}
        self._finishers: list[threading.Thread] = []
        for record in sorted(inside(_RECORDS).glob("*.json"), key=lambda path: path.lstat().st_mtime):
            try:
                self._renders[record.stem] = Render.read(record)
            except SteadyframeError as error:
                warn(f"Skipped: {error}")

    def output_for(self, settings: RenderSettings) -> Path:
        """That of an unfinished render with these settings, or else one that would replace nothing."""
        for render in list(self._renders.values()):
            if render.settings == settings and render.status.state != "done":
                return render.output
        stem = re.sub(r"[^\w-]+", "-", Path(settings.clip).absolute().stem)[:_LONGEST_STEM].strip("-") or "clip"
        endings = itertools.chain(["steady"], (f"steady-{number}" for number in itertools.count(2)))
        outputs = (HOME / f"{stem}-{ending}{settings.format}" for ending in endings)
        return next(
            output
            for output in outputs
            if output.name not in self._renders and not any(map(os.path.lexists, (output, Path(f"{output}.partial"))))
        )

    def start(self, settings: RenderSettings) -> None:
        """It goes on with an unfinished render that has the same settings."""
        with self._lock:
            self._start(settings := settings.checked(self._models), self.output_for(settings))

    def go_on(self, name: str) -> None:
        with self._lock:
            if render := self._renders.get(name):
                try:
                    self._start(render.settings.checked(self._models), render.output)
                except SteadyframeError as error:
                    render.status.end("failed", error=str(error))

    def cancel(self, name: str) -> None:
        if (render := self._renders.get(name)) and render.worker:
            render.worker.close()

    def forget(self, name: str) -> None:
        """Its files stay."""
        with self._lock:
            if (render := self._renders.get(name)) and render.status.state != "working":
                self._renders.pop(name).record.unlink(missing_ok=True)

    def result(self, name: str) -> Path | None:
        render = self._renders.get(name)
        is_whole = render and render.status.state == "done" and not render.output.is_symlink()
        return inside(render.output) if render and is_whole and render.output.exists() else None

    def for_the_page(self) -> list[dict[str, Any]]:
        return [render.for_the_page() for render in reversed(list(self._renders.values()))]

    def close(self) -> None:
        for name in list(self._renders):
            self.cancel(name)
        for finisher in self._finishers:
            finisher.join(_SECONDS_TO_STOP)

    def _start(self, settings: RenderSettings, output: Path) -> None:
        if (earlier := self._renders.get(output.name)) and earlier.status.state in ("working", "done"):
            return
        render = Render(output, settings, settings.command(self._models, output))
        task = partial(settings.render, self._models, inside(output))
        render.write()
        render.worker = worker = Worker()
        render.status, self._renders[output.name] = worker.start(task), render

        def finish() -> None:
            render.status.ended.wait()
            worker.close()
            with self._lock:
                if render.status.state == "done" and self._renders.get(output.name) is render:
                    render.write()

        self._finishers.append(finisher := threading.Thread(target=finish, daemon=True))
        finisher.start()
