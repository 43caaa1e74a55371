"""`deflicker` and `run` beside the work that they cannot avoid, and how both grow with a clip's length.

Needs the programs ffmpeg and GNU time.
"""

import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import torch
import typer
from timing import median_seconds

import steadyframe as sf
from steadyframe.cli import options
from steadyframe.image.tensors import to_batch
from steadyframe.media.clips import open_clip
from steadyframe.media.encoding import CODECS
from steadyframe.models.placement import zero_negligible_weights

H264 = {**CODECS["h264"].options, "crf": str(CODECS["h264"].quality)}


def main(
    model: options.ModelSpec,
    video: Path,
    model_frames: int = 24,
    rounds: int = 3,
    weights: options.Weights = None,
    range_: options.Range = "0..1",
    bgr: options.Bgr = False,
    output: options.OutputKey = None,
) -> None:
    network = options.ModelOptions(model, weights, range_, None, bgr, output).load()
    zero_negligible_weights(network)  # the baseline gets this too, or subnormal weights would decide the result
    with tempfile.TemporaryDirectory() as scratch:
        time_deflicker(video, Path(scratch), rounds)
        time_run(network, video, Path(scratch), model_frames, rounds)
        measure_growth(video, Path(scratch))


def time_deflicker(video: Path, scratch: Path, rounds: int) -> None:
    processed, out, info = scratch / "processed.mp4", scratch / "out.mp4", open_clip(video).info
    ffmpeg("-i", video, "-vf", "negate", processed)
    candidates = {
        "codecs": lambda: transcode([video, processed], out),
        "deflicker": lambda: sf.deflicker(video, processed, out, force=True),
    }
    codecs, ours = median_seconds(candidates, rounds).values()
    print(f"{info.frames} frames of {info.width}x{info.height}: decoding and encoding alone {codecs:.1f} s")
    print(f"deflicker {ours:.1f} s, {ours / codecs:.2f} times that, {info.frames / ours:.1f} frames a second")


def time_run(network: torch.nn.Module, video: Path, scratch: Path, count: int, rounds: int) -> None:
    short, out = scratch / "short.mp4", scratch / "out.mp4"
    ffmpeg("-i", video, "-frames:v", count, short)
    frame = to_batch([next(open_clip(short).frames()).pixels])
    candidates = {
        "codecs": lambda: transcode([short], out),
        "model": torch.no_grad()(lambda: [network(frame).shape for _ in range(count)]),
        "run": lambda: sf.run(network, short, out, device="cpu", force=True),
    }
    codecs, alone, ours = median_seconds(candidates, rounds).values()
    print(f"{count} frames: the model {alone:.1f} s, the codecs {codecs:.1f} s")
    print(f"run {ours:.1f} s, {ours / (alone + codecs):.2f} times their sum")


def measure_growth(video: Path, scratch: Path) -> None:
    (scratch / "identity.py").write_text("from torch.nn import Identity")
    small = scratch / "1.mp4"
    ffmpeg("-i", video, "-an", "-vf", "scale=-2:360", small)
    ffmpeg("-stream_loop", 9, "-i", small, "-c", "copy", scratch / "10.mp4")
    for command in ("deflicker", "run"):
        costs = []
        for clip in (small, scratch / "10.mp4"):
            first = clip if command == "deflicker" else f"{scratch / 'identity.py'}:Identity"
            costs.append(cost_of(command, first, clip, "-o", scratch / "out.mp4", "--force", "--json"))
        (short_s, short_mib), (long_s, long_mib) = costs
        print(f"{command}, ten times the length at 360p: {long_s / short_s:.1f} times the time, ", end="")
        print(f"{long_mib / short_mib:.2f} times the memory ({short_mib:.0f} to {long_mib:.0f} MiB)")


def transcode(sources: list[Path], out: Path) -> None:
    """Decode each source to RGB and encode the last, with PyAV alone and the product's encoder settings."""
    streams = [av.open(source).streams.video[0] for source in sources]
    with av.open(out, "w") as container:
        encoder = container.add_stream("libx264", streams[-1].average_rate, options=H264)
        encoder.width, encoder.height = streams[-1].width, streams[-1].height
        for stream in (*streams, encoder):
            stream.thread_type = "AUTO"
        decoded = zip(*(stream.container.decode(stream) for stream in streams), strict=True)
        pictures = ([frame.to_ndarray(format="rgb24") for frame in frames][-1] for frames in decoded)
        for frame in itertools.chain(map(av.VideoFrame.from_ndarray, pictures), [None]):
            container.mux(encoder.encode(frame))


def cost_of(*arguments: object) -> tuple[float, float]:
    """The seconds that a command spends on its frames, and the peak MiB of its process."""
    command = ["time", "--format=%M", sys.executable, "-m", "steadyframe", *map(str, arguments)]
    finished = subprocess.run(command, capture_output=True, check=True)
    return json.loads(finished.stdout)["seconds"], int(finished.stderr.split()[-1]) / 1024


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


if __name__ == "__main__":
    typer.run(main)
