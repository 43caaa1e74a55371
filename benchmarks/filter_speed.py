"""What the filter costs: CPU time and memory on one core, and the whole command beside a plain copy on all cores."""

import itertools
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import av
import cv2
import numpy as np
import typer

import steadyframe as sf

CASES = [("smooth", 1080), ("fine", 1080), ("no source", 1080), ("smooth", 2160), ("fine", 2160), ("live matte", 360)]


def main(video: Path, frames: int = 42) -> None:
    """VIDEO is scaled to each size. The command is timed at the video's own."""
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:  # a peak of memory never falls
        for name, height in CASES:
            cpu_ms, megabytes = pool.apply(engine_cost, (video, name, height, frames))
            print(f"{name}, {height}p: {cpu_ms:.0f} CPU-ms a frame, {megabytes:.0f} MB")
    with tempfile.TemporaryDirectory() as scratch:
        processed, output = Path(scratch, "processed.mp4"), Path(scratch, "output.mp4")
        write_pumping(video, processed)
        copy = sf.deflicker(None, processed, output, smooth=0).seconds
        for name, source in [("with its source", video), ("with no source", None)]:
            result = sf.deflicker(source, processed, output, force=True)
            rate, copies = result.frames / result.seconds, result.seconds / copy
            print(f"deflicker {name}: {rate:.1f} frames a second, {copies:.2f} times as long as a copy")


def engine_cost(video: Path, name: str, height: int, count: int) -> tuple[float, float]:
    cv2.setNumThreads(1)
    engine = sf.Deflicker("matte", lookahead=0) if name == "live matte" else sf.Deflicker()
    random, seconds, before = np.random.default_rng(0), 0.0, 0
    for picture in itertools.islice(pictures(video), count):
        source = cv2.resize(picture, (height * 16 // 9, height)) / np.float32(255)
        processed = source * np.float32(random.normal(0.8, 0.03))
        if name == "fine":
            processed += 0.03 * random.standard_normal((*source.shape[:2], 1), np.float32)
        if name == "live matte":
            processed = (4 * processed[..., :1] - 1.5).clip(0, 1)
        before, began = before or peak_kb(), time.process_time()
        engine.push(None if name == "no source" else source, processed)
        seconds += time.process_time() - began
    began = time.process_time()
    for _ in engine.flush():
        pass
    return 1000 * (seconds + time.process_time() - began) / count, (peak_kb() - before) / 1024


def write_pumping(video: Path, path: Path) -> None:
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
