"""Train a colorizer, watch it flicker, steady it, and report."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from steadyframe.errors import SteadyframeError, some
from steadyframe.experiments import samples
from steadyframe.experiments.colorizer import train_colorizer
from steadyframe.image.camera import drift
from steadyframe.image.pixels import Pixels
from steadyframe.image.tensors import from_batch, to_batch
from steadyframe.media.clip import DEFAULT_RATE, ClipInfo
from steadyframe.media.clips import write_video
from steadyframe.media.frame import ClipFrame
from steadyframe.media.stills import read_still, write_png
from steadyframe.metrics.measurement import Measurement
from steadyframe.models.loading import save
from steadyframe.models.model import luma
from steadyframe.progress import OnProgress
from steadyframe.render.run import run
from steadyframe.storage import check_output, staged
from steadyframe.training.record import Training
from steadyframe.training.stabilize import stabilize

_SHORT_SIDE_PX = 256
_CLIP_FRAMES = 40
_WRITTEN = {"photos", "clip.mp4", "before.pth", "after.pth", "compare.mp4", "report.html", "overview.png", ".DS_Store"}


@dataclass(frozen=True)
class Demo:
    folder: str
    measurement: Measurement

    def __str__(self) -> str:
        return f"{self.measurement}\n\nOpen {Path(self.folder, 'report.html')}, or play compare.mp4 beside it."


def run_demo(
    folder: Path,
    *,
    device: str | None,
    force: bool,
    on_progress: OnProgress,
    colorizer_steps: int = 700,
    minutes: float = 1.0,
) -> Demo:
    """Neither training sees the photograph that the clip is made from."""
    check_output(folder, force=force, folder=True)
    if folder.exists() and (others := sorted({path.name for path in folder.iterdir()} - _WRITTEN)):
        raise SteadyframeError(f"{folder} holds more than an earlier demo ({some(others)}). Choose another folder.")
    photos = {path.stem: _read(path) for path in samples.PHOTOS}
    before = train_colorizer([to_batch([photo])[0] for photo in photos.values()], colorizer_steps, 0, on_progress)

    with staged(folder) as draft:
        (draft / "photos").mkdir(parents=True)
        for name, photo in photos.items():
            for index, part in enumerate(_quarters(photo)):
                write_png(draft / "photos" / f"{name}-{index}.png", ClipFrame(part), 8)
        clip = _film(_read(samples.FILMED), draft / "clip.mp4")
        trainings: list[Training] = []
        after = stabilize(
            before,
            draft / "photos",
            minutes=minutes,
            clip=clip,
            report=draft / "report.html",
            device=device,
            on_progress=on_progress,
            on_finish=trainings.append,
        )
        save(before, draft / "before.pth")
        save(after, draft / "after.pth")
        run(after, clip, draft / "compare.mp4", compare=before, device=device, on_progress=on_progress)
        measurement = trainings[0].clip
        assert measurement
    return Demo(str(folder), measurement)


def _read(path: Path) -> Pixels:
    return samples.at_short_side(read_still(path).frame.pixels, _SHORT_SIDE_PX)


def _quarters(photo: Pixels) -> list[Pixels]:
    """Of so few photographs only one would be held out, and the strength would be set by its colours alone."""
    return [part for half in np.split(photo, 2) for part in np.split(half, 2, axis=1)]


def _film(photo: Pixels, path: Path) -> Path:
    """A black and white clip of a camera drifting over the photograph."""
    grey = luma(to_batch([photo]))
    height, width = photo.shape[:2]
    tick = 1 / DEFAULT_RATE
    info = ClipInfo(
        path=path.parent, frames=_CLIP_FRAMES, width=width, height=height, rate=DEFAULT_RATE, time_base=tick
    )
    write_video(path, (ClipFrame(from_batch(image)[0]) for image in drift(grey, _CLIP_FRAMES)), info, quality=8)
    return path
