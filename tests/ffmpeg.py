"""FFmpeg's own programs, as a writer and a reader that share no code with the product."""

import json
import shutil
import subprocess

import numpy as np
import pytest

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffprobe"), reason="ffmpeg and ffprobe are not installed")


def ffmpeg(*arguments, feed=None):
    """A string is split into words. Give a path as a Path."""
    words = [word for one in arguments for word in (one.split() if isinstance(one, str) else [str(one)])]
    done = subprocess.run(["ffmpeg", "-v", "error", "-y", *words], input=feed or b"", capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def encode(path, frames, *options, inputs=()):
    """(T, H, W, 3 or 4) in 0..1, at 25 frames a second."""
    _, height, width, channels = frames.shape
    source = f"-f rawvideo -pix_fmt {'rgb48le' if channels == 3 else 'rgba64le'} -s {width}x{height} -r 25 -i -"
    ffmpeg(source, *inputs, *options, path, feed=(frames * 65535).round().astype("<u2").tobytes())
    return path


def pattern(seconds, rate=25):
    """The arguments for an input of 96x64 in which no two frames are alike."""
    return f"-f lavfi -i testsrc2=96x64:r={rate}:d={seconds}"


def zero_packet(path, number, stream="v:0"):
    packet = probe(path, "-select_streams", stream, "-show_packets")["packets"][number]
    with path.open("r+b") as file:
        file.seek(int(packet["pos"]) + 4 * (path.suffix == ".mkv"))  # past the block's header
        file.write(bytes(int(packet["size"])))


def probe(path, *options):
    command = ["ffprobe", "-v", "error", "-of", "json", "-show_streams", "-show_format", *options, str(path)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def picture_stream(path):
    return next(stream for stream in probe(path)["streams"] if stream["codec_type"] == "video")


def times(path, stream="v:0"):
    packets = probe(path, "-select_streams", stream, "-show_packets")["packets"]
    return sorted(float(packet["pts_time"]) for packet in packets)


def sound(path, rate=48000):
    return np.frombuffer(ffmpeg("-i", path, f"-map 0:a:0 -ac 1 -ar {rate} -f f32le -"), np.float32)


def decode(path, *, alpha=False):
    """As a player shows it: upright, (T, H, W, 3 or 4) in 0..1."""
    stream = picture_stream(path)
    turned = any(side.get("rotation", 0) % 180 for side in stream.get("side_data_list", []))
    size = (stream["width"], stream["height"]) if turned else (stream["height"], stream["width"])
    decoder = "-c:v libvpx-vp9" if stream["codec_name"] == "vp9" else ""
    convert = f"-vf scale=flags=accurate_rnd+full_chroma_int -pix_fmt {'rgba' if alpha else 'rgb24'}"
    raw = ffmpeg(decoder, "-i", path, "-map 0:v:0 -fps_mode passthrough", convert, "-f rawvideo -")
    return np.frombuffer(raw, np.uint8).reshape(-1, *size, 4 if alpha else 3) / 255
