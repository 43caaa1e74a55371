"""What segments, resuming, workers and ranges cost, each beside a baseline in the same run.

Needs the programs ffmpeg, taskset and GNU time, two cores, and the `cluster` extra.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import typer
from timing import median_seconds
from video_speed import ffmpeg

import steadyframe as sf
from steadyframe.media.inputs import open_clip
from steadyframe.media.video.encoding import choose_encoding
from steadyframe.media.video.writer import write_segment
from steadyframe.render.pair import prefetched
from steadyframe.render.work_folder import work_folder_for

MODELS = '''
import time
import torch
from torch import nn
from torch.nn import Identity


def small():
    torch.manual_seed(0)
    middle = [layer for _ in range(3) for layer in (nn.Conv2d(32, 32, 3, padding=1), nn.ReLU())]
    return nn.Sequential(nn.Conv2d(3, 32, 3, padding=1), *middle, nn.Conv2d(32, 3, 3, padding=1), nn.Sigmoid())


class Slow(nn.Module):
    """Half a second a frame, with a line in a file for each."""

    def forward(self, x):
        if x.shape[2] == 360:
            time.sleep(0.5)
            print(file=open("frames.log", "a"), flush=True)
        return x
'''


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    mib: float


def main(video: Path, measures: list[str] = typer.Argument(None), rounds: int = 3) -> None:  # noqa: B008
    """MEASURES are any of: segments, workers, start, growth, kill, sameness. By default, all."""
    video, everything = video.absolute(), (segments, workers, start, growth, kill, sameness)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        Path("models.py").write_text(MODELS)
        with_sound = "-f lavfi -i sine -shortest -map 0:v:0 -map 1 -vf scale=-2:360"
        ffmpeg("-i", video, *with_sound.split(), "clip.mp4")
        for measure in everything:
            if not measures or measure.__name__ in measures:
                measure(rounds)


def segments(rounds: int) -> None:
    """With the cheapest work that there is, so that the segments' share is at its largest."""
    clip = looped(1000)

    def in_one_piece(job, _):
        encoding = choose_encoding(job.options.path, job.info, None, None)
        with prefetched(job.frames(job.span.frames, Counter())) as frames:
            write_segment(Path("plain.mkv"), frames, job.info, encoding)

    def render():
        sf.deflicker(None, clip, "out.mp4", smooth=0, force=True)

    plain = mock.patch("steadyframe.render.deflicker.render", in_one_piece)(render)
    without, with_them = median_seconds({"plain": plain, "segments": render}, rounds).values()
    sizes = Path("out.mp4").stat().st_size - Path("sound.aac").stat().st_size, Path("plain.mkv").stat().st_size
    print(f"1000 frames, only decoded and encoded: {without:.1f} s straight into a silent file")
    print(f"In segments, joined with the sound: {with_them:.1f} s, {with_them / without - 1:+.1%}")
    print(f"The pictures take {sizes[0] / sizes[1] - 1:+.1%} more bytes")


def workers(rounds: int) -> None:
    arguments = "run", "models.py:small", looped(480), "-o", "out.mp4", "--force", "--kind", "picture"
    one, two = cost_of(*arguments, cores="0").wall_s, cost_of(*arguments, "--workers", 2).wall_s
    print(f"480 frames, the whole command: {one:.0f} s on one core, and {two:.0f} s with two workers on two")
    print(f"That is {one / two:.2f} times as fast")


def start(rounds: int) -> None:
    ffmpeg("-stream_loop", -1, "-i", "clip.mp4", "-t", 3600, "-c", "copy", "hour.mp4")
    for name in ("hour.mp4", "hour.mkv", "hour.ts"):
        if not Path(name).exists():
            ffmpeg("-i", "hour.mp4", "-c", "copy", name)
        renders = {
            at: lambda at=at, name=name: sf.deflicker(None, name, "out.mp4", smooth=0, start=at, end=at + 2, force=True)
            for at in (0, 3590)
        }
        first, last = median_seconds(renders, rounds).values()
        print(f"Two seconds of {name}: {first:.1f} s at its beginning, {last:.1f} s at its end")


def growth(rounds: int) -> None:
    """Time is that of the processors, less what a render of one frame takes."""
    clips = [looped(frames) for frames in (1, 300, 3000)]
    for name, words in {"run": ("run", "models.py:Identity"), "deflicker": ("deflicker",)}.items():
        fixed, short, long = (cost_of(*words, clip, "-o", "out.mp4", "--force") for clip in clips)
        ratio = (long.cpu_s - fixed.cpu_s) / (short.cpu_s - fixed.cpu_s)
        print(f"{name}, 3000 frames against 300: {ratio:.1f} times the time, ", end="")
        print(f"{long.mib / short.mib:.2f} times the memory ({short.mib:.0f} to {long.mib:.0f} MiB)")


def kill(rounds: int) -> None:
    """At its worst, which is just before a segment is finished."""
    work, log, most = work_folder_for(Path("slow.mp4")), Path("frames.log"), 0
    with subprocess.Popen(
        command("run", "models.py:Slow", looped(300), "-o", "slow.mp4"), stderr=subprocess.DEVNULL
    ) as process:
        while len(work.segments()) < 2:
            most = max(most, (log.exists() and len(log.read_text())) - work.done())
            time.sleep(0.1)
        process.kill()
    print(f"A kill would lose at most {most} frames of a model that takes 0.5 s for each: {most / 2:.0f} s of work")


def sameness(rounds: int) -> None:
    source = looped(400)
    ffmpeg(
        "-i", source, "-c:a", "copy", "-vf", "eq=brightness=0.06*sin(n*n):eval=frame,noise=alls=12:allf=t", "made.mp4"
    )

    def stop(progress):
        if progress.done > 0.7:
            raise KeyboardInterrupt

    sf.deflicker(source, "made.mp4", "unbroken.mkv", codec="ffv1")
    sf.deflicker(source, "made.mp4", "shared.mkv", codec="ffv1", workers=2)
    with contextlib.suppress(KeyboardInterrupt):
        sf.deflicker(source, "made.mp4", "resumed.mkv", codec="ffv1", on_progress=stop)
    sf.deflicker(source, "made.mp4", "resumed.mkv", codec="ffv1")
    unbroken = open_clip(Path("unbroken.mkv"))
    for name in ("resumed", "shared"):
        clip = open_clip(Path(f"{name}.mkv"))
        pairs = zip(clip.frames(), unbroken.frames(), strict=True)
        errors, lags = zip(
            *((np.abs(a.pixels - b.pixels).mean(), abs(a.time_s - b.time_s)) for a, b in pairs), strict=True
        )
        alike = not any(lags) and clip.audio_checksum == unbroken.audio_checksum
        print(f"Filtered and {name}: the worst frame is off by {255 * max(errors):.3f} of 255")
        print(f"The times and the sound are {'the same' if alike else 'DIFFERENT'}")


def looped(frames: int) -> str:
    """The clip, over and over, with its sound beside it in sound.aac."""
    evenly = "-vf setpts=N/FRAME_RATE/TB -af asetpts=N/SR/TB -preset veryfast"
    ffmpeg("-stream_loop", -1, "-i", "clip.mp4", "-frames:v", frames, *evenly.split(), name := f"{frames}.mp4")
    ffmpeg("-i", name, "-vn", "-c", "copy", "sound.aac")
    return name


def command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "steadyframe", *map(str, arguments)]


def cost_of(*arguments: object, cores: str = "0,1") -> Cost:
    timed = ["taskset", "-c", cores, "time", "--format=%e %U %S %M", *command(*arguments)]
    finished = subprocess.run(timed, capture_output=True, check=True)
    wall_s, user_s, system_s, kib = map(float, finished.stderr.split()[-4:])
    return Cost(wall_s, user_s + system_s, kib / 1024)


if __name__ == "__main__":
    typer.run(main)
