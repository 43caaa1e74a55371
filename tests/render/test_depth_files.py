"""Depth as other tools write it, and as a video shows it."""

import re
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import torch
from scipy import ndimage

import steadyframe as sf
from tests import maps
from tests.commands import steadyframe
from tests.ffmpeg import decode, encode, ffmpeg, needs_ffmpeg
from tests.filtering import gain_db, pumping
from tests.footage import panning, read_frames, write_frames
from tests.killing import stopped

SOURCE = panning(12)
SHAPES = ndimage.gaussian_filter(SOURCE[..., 0], (0, 4, 4))
TRUTH = 0.05 + 0.8 * (SHAPES.max() - SHAPES)[..., None] / np.ptp(SHAPES)
DEPTH = pumping(TRUTH).clip(0, 1)


def painted(depth, name):
    return (
        depth.repeat(3, 3) if name == "grey" else matplotlib.colormaps[name](depth[..., 0], bytes=True)[..., :3] / 255
    )


def unpainted(pictures, name):
    """The nearest values on the map, and how far the furthest pixel is from it."""
    colours = painted(np.linspace(0, 1, 256)[None, None, :, None], name)[0, 0]
    distances = np.linalg.norm(pictures[..., None, :] - colours, axis=-1)
    return distances.argmin(-1)[..., None] / 255, distances.min(-1).max()


SPARSE = np.s_[:, ::4, ::4]


@pytest.mark.parametrize("name", ["grey", "inferno", "Spectral", "turbo", "viridis", "magma"])
def test_grey_or_painted_depth_is_steadied_as_depth_and_keeps_its_colours(name, tmp_path):
    clip = write_frames(tmp_path / "depth", painted(DEPTH, name))
    assert sf.deflicker(SOURCE, clip, tmp_path / "out").kind == "depth"
    values, distance = unpainted(read_frames(tmp_path / "out")[SPARSE], name)
    assert distance < 4 / 255
    assert gain_db(TRUTH[SPARSE], DEPTH[SPARSE], values) > 3
    sf.deflicker(SOURCE, clip, tmp_path / "copy", smooth=0)
    np.testing.assert_array_equal(read_frames(tmp_path / "copy"), read_frames(clip))


@pytest.mark.parametrize(("name", "axis", "band"), [("inferno", 2, 10), ("grey", 1, 0)])
@pytest.mark.parametrize("source", [None, SOURCE], ids=["alone", "with the source too"])
def test_depth_beside_its_source_comes_back_in_place(name, axis, band, source):
    def beside(pictures):
        return np.concatenate([SOURCE, np.ones_like(SOURCE).take(range(band), axis), pictures], axis)

    frames = painted(DEPTH, name).astype(np.float32)
    np.testing.assert_allclose(sf.deflicker(source, beside(frames)), beside(sf.deflicker(SOURCE, frames)), atol=1e-6)


def test_a_grey_sky_over_a_landscape_is_one_picture(tmp_path):
    sky = np.broadcast_to(np.linspace(0.9, 0.7, 64, dtype=np.float32)[:, None, None], SOURCE.shape)
    assert sf.deflicker(None, np.concatenate([sky, SOURCE], 1), tmp_path / "out", smooth=0).kind == "picture"


@needs_ffmpeg
def test_grey_video_with_a_tint_is_depth_and_keeps_its_own_scale(tmp_path):
    clip = encode(tmp_path / "in.mkv", DEPTH.repeat(3, 3), "-vf format=yuv420p,lutyuv=u=126:v=129 -c:v ffv1")
    result = sf.deflicker(SOURCE, clip, tmp_path / "out.mkv", codec="ffv1", smooth=0)
    assert (result.kind, "(black)" in result.finding) == ("depth", False)
    assert np.abs(decode(tmp_path / "out.mkv") - DEPTH).mean() < 1.5 / 255


def read_by_its_scale(result):
    low, high = map(float, re.search(r"from (\S+) \(black\) to (\S+) \(white\)", result.finding).groups())
    grey = np.frombuffer(ffmpeg("-i", Path(result.path), "-pix_fmt gray16le -f rawvideo -"), "<u2").reshape(-1, 16, 24)
    return low + (high - low) * grey / (255 << 8)  # as FFmpeg widens white


RAMP = np.linspace(0.1, 0.3, 24) * np.ones((40, 16, 1))
RAMP[17:19, 4:12, 4:12], RAMP[27, 4:12, 4:12] = 0.9, 0.01
"""Things come near and go far only between the probed frames."""
MODEL = maps.Then(torch.nn.Identity(), lambda x: 2 + 20 * x[:, :1])


@needs_ffmpeg
def test_a_video_holds_a_range_that_grows_later_even_across_a_stop(tmp_path):
    stopped(MODEL, RAMP, tmp_path / "out.mkv", 20, codec="ffv1")
    result = sf.run(MODEL, RAMP, tmp_path / "out.mkv", codec="ffv1")
    assert result.resumed == 20
    np.testing.assert_allclose(read_by_its_scale(result), 2 + 20 * RAMP, atol=0.01)


@needs_ffmpeg
def test_a_range_that_is_given_is_kept_and_may_run_from_far_to_near(tmp_path):
    result = sf.run(MODEL, RAMP, tmp_path / "out.mkv", codec="ffv1", depth_range="10..3")
    assert "from 10 (black) to 3 (white)" in result.finding
    np.testing.assert_allclose(read_by_its_scale(result), (2 + 20 * RAMP).clip(3, 10), atol=0.01)


def test_a_pipe_says_that_it_clips(capfdbinary):
    with pytest.warns(sf.SteadyframeWarning, match="clipped.*depth_range="):
        sf.run(MODEL, RAMP, "-")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("out.mp4 --depth-range far", "two numbers"),
        ("out --depth-range 1..2", "folder"),
        ("a.mp4 --depth-range 1..2", "is a picture"),
    ],
)
def test_a_range_that_cannot_act_is_refused(arguments, words, clip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert words in steadyframe("deflicker", clip, "-o", *arguments.split()).err
