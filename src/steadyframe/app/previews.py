"""Each tab's preview. A worker of its own keeps the clip open, and writes the frames as images for the player."""

import functools
import secrets
import shutil
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from steadyframe.app import sample
from steadyframe.app.settings import RenderSettings
from steadyframe.app.worker import Status, Worker, run_once
from steadyframe.app.workspace import readable
from steadyframe.errors import SteadyframeError, require, warn, warnings_sent_to
from steadyframe.image.pixels import Pixels, to_integers
from steadyframe.media.images.folder import frame_suffix, write_frame
from steadyframe.media.inputs import open_clip
from steadyframe.models.spec import ModelSpec
from steadyframe.progress import OnProgress, Progress
from steadyframe.render.proxy import Proxy

SECONDS = 3
HEIGHTS = (360, 720, 1080)

_ABANDONED_AFTER_S = 120
_JPEG_QUALITY = 95


@dataclass(frozen=True)
class Wanted:
    """All that decides a preview."""

    settings: RenderSettings
    start_s: float
    height: int
    model: ModelSpec | None = None
    changed_ns: tuple[int, ...] = ()
    """When the clip, the source and each painting were last written."""

    @classmethod
    def of(cls, settings: RenderSettings, start_s: float, height: int, models: Mapping[str, ModelSpec]) -> "Wanted":
        settings = replace(settings.checked(models), format=RenderSettings.format)
        require(height in HEIGHTS, "The preview's size", height, f"one of {HEIGHTS}")
        paths = map(Path, filter(None, [settings.clip, settings.source, *settings.keys.values()]))
        changed_ns = tuple(path.stat().st_mtime_ns if path.exists() else 0 for path in paths)
        return cls(settings, max(0, start_s or 0), height, models.get(settings.model), changed_ns)


@dataclass
class _Tab:
    worker: Worker | None = None
    wanted: Wanted | None = None
    status: Status | None = None
    folders: list[tuple[Path, Status]] = field(default_factory=list)
    seen_s: float = field(default_factory=time.monotonic)


class Previews:
    def __init__(self, folder: Path) -> None:
        """All that the server may send from `folder` is written there by this."""
        self._folder, self._lock = folder, threading.Lock()
        self._tabs: dict[str, _Tab] = {}

    def show(self, name: str, wanted: Wanted) -> None:
        with self._lock:
            tab = self._tabs.setdefault(name, _Tab())
            if tab.wanted == wanted and tab.status and tab.status.state in ("working", "done"):
                return
            if not (tab.worker and tab.worker.is_open):
                tab.worker = Worker()
            self._tidy(tab)
            folder = self._folder / secrets.token_hex(16)
            tab.wanted, tab.status = wanted, tab.worker.start(functools.partial(write_preview, wanted, folder))
            tab.folders.append((folder, tab.status))

    def refuse(self, name: str, error: SteadyframeError | None) -> None:
        """Show a mistake, or nothing, in the place of the preview."""
        with self._lock:
            tab = self._tabs.setdefault(name, _Tab())
            tab.wanted, tab.status = None, Status("failed", error=str(error)) if error else None

    def save_frame(self, name: str, index: int) -> str:
        """At full size, to paint on. Returns its path within the folder."""
        if not (tab := self._tabs.get(name)) or not tab.wanted:
            raise SteadyframeError("Open a clip first.")
        clip, folder = readable(tab.wanted.settings.clip), self._folder / secrets.token_hex(16)
        task = functools.partial(_write_frame, clip, index, folder)
        return run_once(task).relative_to(self._folder).as_posix()

    def for_the_page(self, name: str) -> dict[str, Any] | None:
        """Asking shows that a tab is in view. The workers of those that long have not been give up their memory."""
        with self._lock:
            tab = self._tabs.setdefault(name, _Tab())
            tab.seen_s = time.monotonic()
            for other in self._tabs.values():
                is_busy = other.status and other.status.state == "working"
                if other.worker and not is_busy and tab.seen_s - other.seen_s > _ABANDONED_AFTER_S:
                    other.worker.close()
                    other.worker = None
            return tab.status.for_the_page() | {"preview": tab.status.result} if tab.status else None

    @staticmethod
    def _tidy(tab: _Tab) -> None:
        """The last whole preview stays, since the page may still be loading it."""
        whole = [folder for folder, status in tab.folders if status.state == "done"]
        for folder, status in list(tab.folders):
            if status.state != "working" and folder not in whole[-1:]:
                shutil.rmtree(folder, ignore_errors=True)
                tab.folders.remove((folder, status))


def write_preview(wanted: Wanted, folder: Path, on_progress: OnProgress) -> dict[str, Any]:
    """Each image has a frame before the filter on the left, and after it on the right, so they cannot drift apart."""
    settings = wanted.settings
    if Path(settings.clip).parent == sample.SOURCE.parent:
        sample.make_sample(on_progress)
    on_progress(Progress("Opening the clip", 0))
    changed_ns = wanted.changed_ns[: 1 + bool(settings.source)]
    proxy, warnings = _opened(
        settings.clip, settings.source, wanted.model, settings.kind, settings.cutout, settings.rate, changed_ns
    )
    for warning in warnings:
        warn(warning)
    span = proxy.span(wanted.start_s, SECONDS)
    folder.mkdir()

    def save(index: int, before: Pixels, after: Pixels) -> None:
        image = Image.fromarray(to_integers(np.hstack([before, after]), 8))
        image.save(folder / f"{index}.jpg", quality=_JPEG_QUALITY, subsampling=0)

    finding = proxy.show(
        span,
        wanted.height,
        save,
        smooth=settings.smooth,
        key=settings.key,
        texture=settings.texture,
        on_progress=on_progress,
    )
    info, length = proxy.pair.info, proxy.pair.length or 0
    return {
        "folder": folder.name,
        "first": span.start,
        "times": [float(proxy.pair.clock.time_of(index)) for index in range(span.start, span.stop + 1)],
        "pixelAspect": float(info.pixel_aspect),
        "seconds": float(proxy.pair.clock.time_of(length)),
        "name": Path(settings.clip).name,
        "facts": f"{info.width}x{info.height}, {length} frames at {float(info.rate):.4g} a second",
        "finding": finding,
        "smooth": settings.smooth,
    }


@functools.lru_cache(1)
def _opened(
    clip: str, source: str, model: ModelSpec | None, kind: str, cutout: bool, fps: float | None, changed_ns: object
) -> tuple[Proxy, list[str]]:
    """With the warnings that opening it gave, which hold for every preview of it."""
    with warnings_sent_to((warnings := list[str]()).append):
        if model:
            return Proxy.of_model(model, clip, kind=kind or None, cutout=cutout, fps=fps), warnings
        return Proxy.of_clips(source or None, clip, kind=kind or None, cutout=cutout, fps=fps), warnings


def _write_frame(path: Path, index: int, folder: Path, on_progress: OnProgress) -> Path:
    clip = open_clip(path)
    require(index in range(clip.info.frames), "The key frame", index, f"from 0 to {clip.info.frames - 1}")
    folder.mkdir()
    with clip.reading() as read:
        write_frame(file := folder / f"frame-{index}{frame_suffix(clip.info, None)}", index, read(index), clip.info)
    return file
