"""What the filter costs beside another checkout's: CPU time and memory on one core, and wall time on two.

    git worktree add ../baseline COMMIT
    python benchmarks/filter_speed.py VIDEO --baseline ../baseline

Wall times mean something only on idle cores. It needs Linux.
"""

import itertools
import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import av
import cv2
import numpy as np
import typer

CHECKOUT = Path(__file__).parent.parent
CASES = {
    "live matte": 360,
    "depth": 360,
    "smooth": 1080,
    "fine": 1080,
    "no source": 1080,
    "smooth 4K": 2160,
}


def main(
    video: Path,
    baseline: Annotated[Path, typer.Option(help="The root of the other checkout.")],
    case: Annotated[list[str] | None, typer.Option(help=f"Any of {', '.join(CASES)} and cores.")] = None,
    frames: int = 42,
    rounds: int = 3,
) -> None:
    """VIDEO is scaled to each size. The whole command is timed at the video's own."""
    for name in case or [*CASES, "cores"]:
        if name == "cores":
            compare_cores(video)
            continue
        # They take turns, so that whatever else the machine does falls on both alike.
        costs = [[apart(root, 1, cost, video, name, frames) for root in (CHECKOUT, baseline)] for _ in range(rounds)]
        (cpu_ms, megabytes), (old_ms, old_megabytes) = np.median(costs, axis=0)
        ratio = statistics.median(new[0] / old[0] for new, old in costs)
        print(
            f"{name}, {CASES[name]}p: {cpu_ms:.0f} CPU-ms a frame, {ratio:.2f} of the baseline's {old_ms:.0f}; "
            f"{megabytes:.0f} MB against {old_megabytes:.0f}"
        )


def compare_cores(video: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        processed, output = Path(scratch, "processed.mp4"), Path(scratch, "output.mp4")
        write_flickering(video, processed)
        one, two = (apart(CHECKOUT, cores, seconds_to_deflicker, video, processed, output) for cores in (1, 2))
    print(f"deflicker in one process: {two:.1f} s on two cores, {two / one:.2f} of the {one:.1f} s on one")


def apart(root: Path, cores: int, function: Callable, *arguments: object):
    """In a new process, since a peak of memory never falls and a package is imported only once."""
    with multiprocessing.get_context("spawn").Pool(1, set_up, (root, cores)) as pool:
        return pool.apply(function, arguments)


def set_up(root: Path, cores: int) -> None:
    sys.path.insert(0, str(root / "src"))
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-cores:])
    cv2.setNumThreads(cores)


def cost(video: Path, name: str, count: int) -> tuple[float, float]:
    """CPU milliseconds a frame, and megabytes."""
    import steadyframe as sf

    kind, height = {"live matte": "matte", "depth": "depth"}.get(name, "picture"), CASES[name]
    engine = sf.Deflicker(kind, lookahead=0) if name == "live matte" else sf.Deflicker(kind)
    random, seconds, before = np.random.default_rng(0), 0.0, 0
    for picture in itertools.islice(pictures(video), count):
        source = cv2.resize(picture, (height * 16 // 9, height)) / np.float32(255)
        processed = source * np.float32(random.normal(0.8, 0.03))
        if name in ("fine", "depth"):
            processed += 0.03 * random.standard_normal((*source.shape[:2], 1), np.float32)
        if kind != "picture":
            processed = (4 * processed[..., :1] - 1.5).clip(0, 1) if kind == "matte" else processed[..., :1] + 1
        before, began = before or peak_kb(), time.process_time()
        engine.push(None if name == "no source" else source, processed)
        seconds += time.process_time() - began
    began = time.process_time()
    engine.flush()
    return 1000 * (seconds + time.process_time() - began) / count, (peak_kb() - before) / 1024


def seconds_to_deflicker(source: Path, processed: Path, output: Path) -> float:
    import steadyframe as sf

    return sf.deflicker(source, processed, output, workers=1, force=True).seconds


def write_flickering(video: Path, path: Path) -> None:
    random = np.random.default_rng(0)
    with av.open(path, "w") as output:
        stream = output.add_stream("libx264", rate=25, options={"crf": "15", "preset": "veryfast"})
        stream.height, stream.width = next(pictures(video)).shape[:2]
        for picture in pictures(video):
            frame = av.VideoFrame.from_ndarray(cv2.convertScaleAbs(picture, alpha=random.normal(0.8, 0.03)))
            output.mux(stream.encode(frame))
        output.mux(stream.encode())


def pictures(video: Path):
    with av.open(video) as container:
        yield from (frame.to_ndarray(format="rgb24") for frame in container.decode(video=0))


def peak_kb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


if __name__ == "__main__":
    typer.run(main)
