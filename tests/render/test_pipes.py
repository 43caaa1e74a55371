import io
import sys

import numpy as np
import pytest

import steadyframe as sf
from tests.commands import steadyframe
from tests.ffmpeg import decode, encode, ffmpeg, needs_ffmpeg, picture_stream
from tests.footage import panning, psnr, read_frames, write_frames
from tests.killing import stopped
from tests.networks import Gain

pytestmark = needs_ffmpeg

FRAMES = panning(12, height=33, width=48)


@pytest.fixture
def pipe_in(monkeypatch):
    monkeypatch.setattr("steadyframe.media.video.y4m._MOST_OPENING_FRAMES", 4)
    return lambda data: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))


@pytest.fixture
def y4m(tmp_path):
    return encode(tmp_path / "in.y4m", FRAMES, "-pix_fmt yuv444p")


@pytest.mark.parametrize("layout", ["yuv420p", "yuv444p10le", "yuvj420p"])
def test_from_pipe_to_pipe(tmp_path, pipe_in, capfdbinary, layout):
    source = encode(tmp_path / "in.y4m", FRAMES, f"-vf setsar=4/3 -r 30000/1001 -strict -1 -pix_fmt {layout}")
    pipe_in(source.read_bytes())
    finished = steadyframe("run", "torch.nn:Identity", "-", "-o", "-")
    assert (finished.code, finished.out) == (0, "")
    (out := tmp_path / "out.y4m").write_bytes(capfdbinary.readouterr().out)
    for fact in ("pix_fmt", "r_frame_rate", "sample_aspect_ratio", "color_range"):
        assert picture_stream(out)[fact] == picture_stream(source)[fact]
    assert psnr(decode(out), decode(source)) > 38


def test_a_frame_that_lasts_longer_is_repeated(tmp_path, capfdbinary):
    source = encode(tmp_path / "in.mp4", FRAMES, "-vf select=not(between(n\\,4\\,5)) -fps_mode passthrough")
    assert sf.run(Gain(), source, "-").frames == 10
    (out := tmp_path / "out.y4m").write_bytes(capfdbinary.readouterr().out)
    assert psnr(decode(out), decode(source)[[0, 1, 2, 3, 3, 3, *range(4, 10)]]) > 40


def test_a_piped_render_takes_a_range_and_resumes(tmp_path, pipe_in, y4m):
    pipe_in(y4m.read_bytes())
    stopped(Gain(), "-", tmp_path / "out.mkv", 5, start=0.08, codec="ffv1")
    pipe_in(y4m.read_bytes())
    assert sf.run(Gain(), "-", tmp_path / "out.mkv", start=0.08, codec="ffv1").resumed == 5
    np.testing.assert_allclose(decode(tmp_path / "out.mkv"), decode(y4m)[2:], atol=2.1 / 255)


@pytest.mark.parametrize("force", [False, True])
def test_a_stream_that_differs_after_its_opening_is_never_joined_to_the_first(tmp_path, pipe_in, y4m, force):
    pipe_in(y4m.read_bytes())
    stopped(Gain(), "-", tmp_path / "out", 9)
    other = ffmpeg("-i", y4m, "-vf negate=enable=gte(n\\,7) -f yuv4mpegpipe -")
    pipe_in(other)
    with pytest.raises(sf.SteadyframeError, match="emptied" if force else "the source differed") as refusal:
        sf.run(Gain(), "-", tmp_path / "out", force=force)
    assert not hasattr(refusal.value, "__notes__")
    pipe_in(other if force else y4m.read_bytes())
    assert sf.run(Gain(), "-", tmp_path / "out").resumed == (0 if force else 9)


@pytest.mark.parametrize("count", [12, 10])
def test_the_processed_clip_may_be_piped(tmp_path, pipe_in, y4m, count, recwarn):
    pipe_in(ffmpeg("-i", y4m, f"-frames:v {count} -vf negate -f yuv4mpegpipe -"))
    sf.deflicker(write_frames(tmp_path / "source", FRAMES), "-", tmp_path / "out", smooth=0)
    assert psnr(read_frames(tmp_path / "out"), 1 - FRAMES[:count]) > 35
    assert ["last 2 are left out" in str(one.message) for one in recwarn] == [True] * (count < 12)


@pytest.mark.parametrize(
    ("kept", "options", "message"),
    [
        (0, {}, "is not Y4M"),
        (-99, {}, "ends inside a frame"),
        (None, {"start": 5}, "ends before"),
        (None, {"workers": 2}, "cannot be shared"),
    ],
)
def test_mistakes(tmp_path, pipe_in, y4m, kept, options, message):
    pipe_in(y4m.read_bytes()[:kept])
    with pytest.raises(sf.SteadyframeError, match=message):
        sf.run(Gain(), "-", tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
