"""The app's preview of a 1080p pair, beside its own length and a render of the same range. Needs the program ffmpeg."""

import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import typer

import steadyframe as sf
from steadyframe.app.previews import HEIGHTS, SECONDS, Wanted, write_preview
from steadyframe.app.settings import RenderSettings
from steadyframe.progress import ignore

FLICKER = "eq=brightness='0.06*(random(1)-0.5)':eval=frame"
START_S = 6


def main(video: Path, height: int = HEIGHTS[0], baseline: bool = True) -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        source, processed = str(scratch / "source.mp4"), str(scratch / "processed.mp4")
        for path, filters in ((source, "scale=1920:1080"), (processed, f"{FLICKER},scale=1920:1080")):
            encoding = ["-an", "-t", "13", "-r", "25", "-vf", filters, "-preset", "superfast", "-g", "50", path]
            subprocess.run(["ffmpeg", "-v", "error", "-stream_loop", "-1", "-i", video, *encoding], check=True)

        def preview(settings: RenderSettings, start_s: float) -> Callable[[], object]:
            folder = Path(tempfile.mkdtemp(dir=scratch), "frames")
            return lambda: write_preview(Wanted(settings, start_s, height), folder, ignore)

        pair, weaker = (RenderSettings(clip=processed, source=source, smooth=smooth) for smooth in (0.8, 0.6))
        report("Opening the pair, and its first preview", preview(pair, 0))
        report("Another point", preview(pair, START_S))
        report("Another strength", preview(weaker, START_S))
        if baseline:
            same = {"start": START_S, "end": START_S + SECONDS, "height": height, "compare": True}
            report("deflicker on that range", lambda: sf.deflicker(source, processed, scratch / "out.mp4", **same))


def report(name: str, work: Callable[[], object]) -> None:
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    work()
    wall_s, cpu_s = time.perf_counter() - wall_s, time.process_time() - cpu_s
    print(f"{name}: {wall_s:.1f} s, {wall_s / SECONDS:.1f} times its length, and {cpu_s:.1f} CPU-seconds", flush=True)


if __name__ == "__main__":
    typer.run(main)
