"""The filter beside its peers, where the right answer is known. Needs the ffmpeg program.

The cases are those of known_truth.py in the shared data folder. Each figure is how many dB nearer to the truth a filter
gets, or for the two clean cases the PSNR itself, up to 60. filter_speed.py times large frames.
"""

import functools
import importlib
import itertools
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
import typer

import steadyframe as sf
from steadyframe.report.tables import columns

FFMPEG_FILTERS = ("deflicker", "atadenoise", "hqdn3d", "tmix")

Frames = np.ndarray
Case = Any
"""As known_truth.py makes it."""
Timed = tuple[Frames, float]
"""A result, and the CPU seconds that it took."""


def main(
    videos: list[Path],
    shared: Annotated[Path, typer.Option(help="The folder that holds known_truth.py.")] = Path("../shared"),
    vapoursynth: Annotated[Path | None, typer.Option(help="A Python that can run degrain.py.")] = None,
    frames: int = 48,
    height: int = 360,
    cases: Annotated[str | None, typer.Option(help="Their names, with commas between. All by default.")] = None,
    seeds: Annotated[int, typer.Option(help="How many to take the mean of.")] = 1,
    peers: bool = True,
) -> None:
    cv2.setNumThreads(1)
    sys.path.append(str(shared))
    truth = importlib.import_module("known_truth")
    names, filters = cases.split(",") if cases else list(truth.CASES), {"steadyframe": ours}
    if peers:
        filters |= {f"ffmpeg {name}": functools.partial(ffmpeg, name) for name in FFMPEG_FILTERS}
    if vapoursynth:
        filters["MVTools Degrain"] = functools.partial(degrain, vapoursynth)
    scores, seconds = defaultdict(list), defaultdict(list)
    for path in videos:
        video = truth.read_video(path, frames, height)
        for case_name, seed in itertools.product(names, range(seeds)):
            case = truth.make(case_name, video, seed)
            for name, steady in filters.items():
                result, spent = steady(case)
                scores[name, case_name].append(truth.score(case, result[..., : case.processed.shape[3]]))
                seconds[name].append(spent / len(result))
    rows = [
        [name, *(f"{np.mean(scores[name, case]):.1f}" for case in names), f"{1000 * np.mean(seconds[name]):.0f}"]
        for name in filters
    ]
    print(columns([["", *names, "CPU-ms a frame"], *rows]))


def ours(case: Case) -> Timed:
    began, options = time.process_time(), {flag.removeprefix("--"): True for flag in case.flags}
    return sf.deflicker(case.source, case.processed, **options), time.process_time() - began


def ffmpeg(name: str, case: Case) -> Timed:
    """In 16 bits, so that rounding costs it nothing."""
    codes = (as_rgb(case.processed) * 65535 + 0.5).astype("<u2")
    raw = ["-f", "rawvideo", "-pix_fmt", "rgb48le", "-s", f"{codes.shape[2]}x{codes.shape[1]}"]
    graph = f"scale=out_range=full:flags=accurate_rnd,format=yuv444p16,{name},scale=in_range=full:flags=accurate_rnd"
    began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = ["ffmpeg", "-v", "error", "-filter_threads", "1", *raw, "-i", "-", "-vf", graph, *raw, "-"]
    output = subprocess.run(command, input=codes.tobytes(), capture_output=True, check=True).stdout
    spent = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - began
    return np.frombuffer(output, "<u2").reshape(codes.shape) / np.float32(65535), spent


def degrain(python: Path, case: Case) -> Timed:
    source, processed = case.source, case.processed
    guide = [cv2.resize(frame, processed.shape[2:0:-1]) for frame in as_rgb(processed if source is None else source)]
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, f"{name}.npy") for name in ("source", "processed", "output")]
        np.save(paths[0], guide)
        np.save(paths[1], as_rgb(processed))
        spent = subprocess.check_output([python, Path(__file__).with_name("degrain.py"), *paths])
        return np.load(paths[2]), float(spent)


def as_rgb(frames: Frames) -> Frames:
    return frames.repeat(3 // frames.shape[3], 3)


if __name__ == "__main__":
    typer.run(main)
