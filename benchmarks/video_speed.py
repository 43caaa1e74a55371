"""`deflicker` and `run` beside the work that they cannot avoid. Needs the program ffmpeg."""

import itertools
import subprocess
import tempfile
from pathlib import Path

import av
import torch
import typer
from timing import median_seconds

import steadyframe as sf
from steadyframe.cli import options
from steadyframe.image.tensors import to_batch
from steadyframe.media.inputs import open_clip
from steadyframe.media.video.codecs import CODECS
from steadyframe.models.devices import choose_device
from steadyframe.models.model import device_of
from steadyframe.models.spec import ModelSpec
from steadyframe.models.working_copy import zero_negligible_weights

H264 = {**CODECS["h264"].options, "crf": str(CODECS["h264"].quality)}


def main(
    model: options.ModelName,
    video: Path,
    model_frames: int = 24,
    rounds: int = 3,
    weights: options.Weights = None,
    range_: options.Range = "0..1",
    bgr: options.Bgr = False,
    output: options.OutputKey = None,
    device: options.Device = None,
) -> None:
    network = ModelSpec(model, weights, range_, None, bgr, output).load()
    zero_negligible_weights(network)  # the baseline gets this too, or subnormal weights would decide the result
    with tempfile.TemporaryDirectory() as scratch:
        time_deflicker(video, Path(scratch), rounds)
        time_run(network.to(choose_device(device)), video, Path(scratch), model_frames, rounds)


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
    frame, device = to_batch([next(open_clip(short).frames()).pixels]), device_of(network)
    candidates = {
        "codecs": lambda: transcode([short], out),
        "model": torch.no_grad()(lambda: [network(frame.to(device)).cpu().shape for _ in range(count)]),
        "run": lambda: sf.run(network, short, out, device=device, force=True),
    }
    codecs, alone, ours = median_seconds(candidates, rounds).values()
    print(f"{count} frames: the model {alone:.1f} s, the codecs {codecs:.1f} s")
    print(f"run {ours:.1f} s, {ours / (alone + codecs):.2f} times their sum")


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


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


if __name__ == "__main__":
    typer.run(main)
