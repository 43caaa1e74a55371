"""Watch a style network flicker, and then steady it both ways: by training, and with the filter."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw

from steadyframe.demo.network import WEIGHTS, Glass
from steadyframe.errors import SteadyframeError, some
from steadyframe.experiments import datasets
from steadyframe.image.affine import drift
from steadyframe.image.pixels import Pixels
from steadyframe.image.tensors import from_batch, to_batch
from steadyframe.kinds.picture import Picture
from steadyframe.media.clip import DEFAULT_RATE, ClipFrame, ClipInfo
from steadyframe.media.images.png import write_png
from steadyframe.media.images.stills import read_still
from steadyframe.media.inputs import open_clip, write_video
from steadyframe.metrics.measurement import Measurement
from steadyframe.models.load import load, save
from steadyframe.models.runner import Runner
from steadyframe.progress import OnProgress
from steadyframe.render.deflicker import deflicker
from steadyframe.report.page import write_report
from steadyframe.report.preview import Preview, make_preview
from steadyframe.storage import check_output, staged, write_file
from steadyframe.training.plan import Plan
from steadyframe.training.result import Training
from steadyframe.training.stabilize import stabilize

_SHORT_SIDE_PX = 192
_CLIP_FRAMES = 24
_GRAIN = 0.01
_STEPS = 300
_PANELS = ("As it was", "Trained", "Filtered")
_WRITTEN = {"photos", "clip.mp4", "processed.mp4", "before.pth", "after.pth", "compare.mp4", "report.html"}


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
    on_start: Callable[[Plan], None],
    on_progress: OnProgress,
    steps: int = _STEPS,
) -> Demo:
    """The clip judges the run, but no step trains on the photograph that it is made from."""
    check_output(folder, force=force, folder=True)
    names = {path.name for path in folder.glob("[!.]*") if path.stem != "overview"}
    if others := sorted(names - _WRITTEN):
        raise SteadyframeError(f"{folder} holds more than an earlier demo ({some(others)}). Choose another folder.")

    with staged(folder) as draft:
        (draft / "photos").mkdir(parents=True)
        for path in datasets.TRAINING_PHOTOS:
            write_png(draft / "photos" / f"{path.stem}.png", ClipFrame(_read(path, 2 * _SHORT_SIDE_PX)), 8)
        _write(draft / "clip.mp4", _filmed(_read(datasets.TEST_PHOTO, _SHORT_SIDE_PX)))
        before = load(Glass(), weights=WEIGHTS)
        trainings: list[Training] = []
        after = stabilize(
            before,
            draft / "photos",
            clip=draft / "clip.mp4",
            keep_style=False,  # which would need a download
            steps=steps,
            device=device,
            on_start=on_start,
            on_progress=on_progress,
            on_finish=trainings.append,
        )
        save(before, draft / "before.pth")
        save(after, draft / "after.pth")

        source = [frame.pixels for frame in open_clip(draft / "clip.mp4").frames()]
        old, new = (np.stack(Runner(model, Picture()).unchecked_outputs(source)) for model in (before, after))
        outputs = np.stack([old, new, deflicker(np.stack(source), old, kind="picture")], axis=1)
        _write(draft / "processed.mp4", list(old))
        _write(draft / "compare.mp4", [np.hstack(list(panels)) for panels in outputs])
        frames = zip(source, map(list, outputs), strict=True)
        preview = make_preview(Picture(), _PANELS, frames, source="clip.mp4", fps=float(DEFAULT_RATE))
        (training,) = trainings
        assert training.clip
        write_report(draft / "report.html", "A small style network, steadied", preview, training.clip, training)
        write_file(draft / "overview.webp", _animation(preview))
    return Demo(str(folder), training.clip)


def _read(path: Path, short_side_px: int) -> Pixels:
    return datasets.at_short_side(read_still(path).frame.pixels, short_side_px)


def _filmed(photo: Pixels) -> list[Pixels]:
    """A camera drifts over the photograph, with a little grain."""
    frames, random = from_batch(torch.cat(list(drift(to_batch([photo]), _CLIP_FRAMES)))), np.random.default_rng(0)
    return [frame + _GRAIN * random.standard_normal(frame.shape, np.float32) for frame in frames]


def _write(path: Path, frames: list[Pixels]) -> None:
    height, width = frames[0].shape[:2]
    tick = 1 / DEFAULT_RATE
    info = ClipInfo(path=path.parent, frames=len(frames), width=width, height=height, rate=DEFAULT_RATE, time_base=tick)
    write_video(path, map(ClipFrame, frames), info, quality=8)


def _animation(preview: Preview) -> bytes:
    """A WebP file: the panels side by side, with their labels."""
    pictures = [
        Image.fromarray(np.hstack(panels)) for panels in zip(*(one.frames for one in preview.panels), strict=True)
    ]
    for picture in pictures:
        for index, panel in enumerate(preview.panels):
            corner = (8 + index * picture.width // len(preview.panels), 4)
            ImageDraw.Draw(picture).text(
                corner, panel.label, "white", font_size=18, stroke_width=3, stroke_fill="black"
            )
    buffer = io.BytesIO()
    pictures[0].save(buffer, "WEBP", save_all=True, append_images=pictures[1:], duration=80, loop=0, quality=70)
    return buffer.getvalue()
