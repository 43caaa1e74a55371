import io
import resource
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

import steadyframe as sf
from tests.commands import steadyframe
from tests.ffmpeg import encode, ffmpeg, needs_ffmpeg
from tests.footage import panning
from tests.media.copying import copy

pytestmark = needs_ffmpeg


def assert_refused(source, message):
    with pytest.raises(sf.SteadyframeError, match=f"{source.name}.*{message}"):
        copy(source, source.with_name("out.mp4"))
    assert list(source.parent.iterdir()) == [source]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", ""),
        ("a.mp4", "-movflags +faststart"),
        ("a.mkv", ""),
        ("a.webm", "-b:v 2M -deadline realtime"),
        ("a.avi", "-c:v mjpeg"),
    ],
)
def test_a_truncated_file(tmp_path, name, options):
    source = encode(tmp_path / name, np.random.default_rng(0).random((30, 32, 48, 3)), options)
    source.write_bytes(source.read_bytes()[: source.stat().st_size * 6 // 10])
    assert_refused(source, "truncated")


@pytest.mark.parametrize(
    ("name", "content"), [("a.mp4", b""), ("a.mp4", b"<html>404</html>"), ("a.txt", b"hi\n" * 999)]
)
def test_a_file_that_is_no_video(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert_refused(tmp_path / name, "(is not a video|has no video stream)")


def test_sound_alone(tmp_path):
    ffmpeg("-f lavfi -i sine=d=0.2", tmp_path / "sound.mp4")
    assert_refused(tmp_path / "sound.mp4", "has no video stream")


def test_a_frame_past_the_limit(tmp_path):
    Image.new("1", (8448, 8192)).save(picture := io.BytesIO(), "PNG")
    with av.open(tmp_path / "huge.mov", "w") as file:
        packet = av.Packet(picture.getvalue())
        packet.stream, packet.pts = file.add_mux_stream("png", 25, width=8448, height=8192), 0
        packet.time_base, packet.duration = Fraction(1, 25), 1
        file.mux(packet)
    assert_refused(tmp_path / "huge.mov", "8448x8192, past the limit")


@pytest.mark.parametrize("name", ["out.mp4", "frames"])
def test_a_full_disk_ends_the_run_and_leaves_nothing(tmp_path, name):
    source = encode(tmp_path / "in.mp4", panning(30), "-pix_fmt yuv420p")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
    try:
        done = steadyframe("run", "torch.nn:Identity", source, "-o", tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert done.code == 2, done.err
    assert "Could not write" in done.err
    assert "Traceback" not in done.err
    assert list(tmp_path.iterdir()) == [source]
