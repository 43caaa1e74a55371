"""FFmpeg's own programs, as a writer and a reader that share no code with the product.

Starting one takes longer than most tests, so none runs twice on the same input, and PyAV gives packets and raw codes.
"""

import hashlib
import json
import pickle
import re
import shutil
import subprocess
from pathlib import Path

import av
import numpy as np
import pytest

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffprobe"), reason="ffmpeg and ffprobe are not installed")

_RESULTS = {}
_MOST_KEPT_BYTES = 500_000


def ffmpeg(*arguments, feed=None):
    """A string is split into words. Give a path as a Path."""
    words = [word for one in arguments for word in (one.split() if isinstance(one, str) else [one])]
    *inputs, output = [Path(word) if Path(word).is_absolute() else word for word in map(str, words)]
    return _run(["ffmpeg", "-v", "error", "-y", *inputs], output, feed or b"")


def _run(command, output=None, feed=b""):
    """A command that names anything but plain files, such as a pattern or a log, always runs."""
    files = [word for word in command if isinstance(word, Path)]
    key = None
    if all(file.is_file() for file in files) and "%" not in str(output):
        inputs = [(word.suffix, word.read_bytes()) if word in files else word for word in command]
        key = hashlib.sha256(pickle.dumps((inputs, getattr(output, "suffix", output), feed))).digest()
    if key in _RESULTS:
        printed, written = _RESULTS[key]
        if written is not None:
            output.write_bytes(written)
        return printed
    done = subprocess.run(
        [str(word) for word in (*command, output) if word is not None], input=feed, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    written = output.read_bytes() if isinstance(output, Path) and output.is_file() else None
    if key and len(done.stdout) + len(written or b"") < _MOST_KEPT_BYTES:
        _RESULTS[key] = done.stdout, written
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


def packets(path, stream="v:0"):
    """Each one's time, position and size."""
    kind, _, index = stream.partition(":")
    with av.open(str(path)) as file:
        track = getattr(file.streams, {"v": "video", "a": "audio", "s": "subtitles"}[kind])[int(index or 0)]
        return [(float(one.pts * one.time_base), one.pos, one.size) for one in file.demux(track) if one.pts is not None]


def stored_planes(path):
    """Each frame's planes of 8-bit codes, with no conversion."""
    with av.open(str(path)) as file:
        return [
            [np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width] for plane in frame.planes]
            for frame in file.decode(video=0)
        ]


def zero_packet(path, number, stream="v:0"):
    _, position, size = packets(path, stream)[number]
    with path.open("r+b") as file:
        file.seek(position + 4 * (path.suffix == ".mkv"))  # past the block's header
        file.write(bytes(size))


def probe(path, *options):
    return json.loads(
        _run(["ffprobe", "-v", "error", "-of", "json", "-show_streams", "-show_format", *options, Path(path)])
    )


def picture_stream(path):
    return next(stream for stream in probe(path)["streams"] if stream["codec_type"] == "video")


def times(path, stream="v:0"):
    return sorted(time for time, _, _ in packets(path, stream))


def sound(path, rate=48000):
    return np.frombuffer(ffmpeg("-i", path, f"-map 0:a:0 -ac 1 -ar {rate} -f f32le -"), np.float32)


def decode(path, *, alpha=False):
    """As a player shows it: upright, (T, H, W, 3 or 4) in 0..1."""
    with av.open(str(path)) as file:
        decoder = "-c:v libvpx-vp9" if file.streams.video[0].name == "vp9" else ""
    convert = f"-vf scale=flags=accurate_rnd+full_chroma_int -pix_fmt {'rgba' if alpha else 'rgb24'}"
    images = ffmpeg(decoder, "-i", path, "-map 0:v:0 -fps_mode passthrough", convert, "-c:v pam -f image2pipe -")
    header = re.match(rb"(?s)P7\nWIDTH (\d+)\nHEIGHT (\d+)\nDEPTH (\d).*?ENDHDR\n", images)
    width, height, channels = map(int, header.groups())
    rows = np.frombuffer(images, np.uint8).reshape(-1, header.end() + height * width * channels)
    return rows[:, header.end() :].reshape(-1, height, width, channels) / 255
