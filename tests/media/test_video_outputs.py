"""GIF, encoders in hardware, and the limits of the codecs."""

import os
import re
import subprocess
import sys
from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence

import steadyframe as sf
from steadyframe.media.video import codecs, gif
from tests.ffmpeg import decode, ffmpeg, needs_ffmpeg, pattern, picture_stream, times
from tests.footage import panning, psnr
from tests.media.copying import copy


def read_gif(path):
    """RGBA in 0..1, and each frame's milliseconds."""
    with Image.open(path) as image:
        assert image.info["loop"] == 0
        shown = [(np.asarray(one.convert("RGBA")) / 255, one.info["duration"]) for one in ImageSequence.Iterator(image)]
    return np.stack([frame for frame, _ in shown]), [duration for _, duration in shown]


@pytest.mark.parametrize("sampled_pixels", [5000, 10**6])
def test_a_gif_has_one_palette_from_all_its_segments_and_still_parts_stay_still(tmp_path, monkeypatch, sampled_pixels):
    monkeypatch.setattr("steadyframe.render.segments.MOST_FRAMES", 4)
    monkeypatch.setattr(gif, "_SAMPLED_PIXELS", sampled_pixels)
    frames = np.concatenate([panning(5), panning(4, "coffee")])
    frames[:, 40:] = frames[0, 40:]
    copy(frames, tmp_path / "out.gif", fps=30)
    shown, durations = read_gif(tmp_path / "out.gif")
    assert min(psnr(a[..., :3], b) for a, b in zip(shown, frames, strict=True)) > 32
    assert not np.ptp(shown[:, 40:], axis=0).any()
    assert durations == [30, 40, 30] * 3


def test_a_gif_of_few_colours_is_exact_and_keeps_its_holes(tmp_path):
    random = np.random.default_rng(0)
    colours = np.column_stack([random.integers(100, 130, (200, 3)), np.full(200, 255)]).astype(np.uint8)
    frames = colours[random.integers(200, size=(3, 16, 24))]
    for index, frame in enumerate(frames):
        frame[:, 8 * index : 8 * index + 8] = 0
    copy(frames, tmp_path / "out.gif")
    shown, _ = read_gif(tmp_path / "out.gif")
    np.testing.assert_allclose(shown * shown[..., 3:], frames / 255)


def test_a_gif_drops_the_frames_that_browsers_would_slow_down(tmp_path):
    copy(panning(12, height=16, width=24), tmp_path / "out.gif", fps=120)
    assert read_gif(tmp_path / "out.gif")[1] == [20] * 5


@needs_ffmpeg
def test_a_gif_names_the_audio_that_it_drops_and_keeps_the_shape(tmp_path):
    ffmpeg(pattern(0.2), "-f lavfi -i sine=d=0.2 -vf setsar=2", source := tmp_path / "in.mp4")
    with pytest.warns(sf.SteadyframeWarning, match=r"audio track 1 \(aac\) is dropped|square pixels") as said:
        copy(source, tmp_path / "out.gif", start=0.08)
    assert (len(said), read_gif(tmp_path / "out.gif")[0].shape) == (2, (3, 64, 192, 4))
    with pytest.raises(sf.SteadyframeError, match="left out for gif"):
        copy(source, tmp_path / "other.gif", quality=10)


@pytest.mark.parametrize("name", codecs.HARDWARE_CODECS)
def test_a_hardware_encoder_works_or_is_refused_before_the_clip_is_read(tmp_path, name):
    try:
        codecs.check_encoding(out := tmp_path / "out.mp4", name, 20)
    except sf.SteadyframeError:
        (unreadable := tmp_path / "in.mp4").write_text("no video")
        with pytest.raises(sf.SteadyframeError, match=f"{name} cannot be opened.*codec='{name.split('_')[0]}'"):
            copy(unreadable, out, codec=name)
        assert list(tmp_path.iterdir()) == [unreadable]
    else:
        copy(frames := panning(6, height=256, width=320), out, codec=name)
        assert psnr(decode(out), frames) > 28


@pytest.mark.parametrize("name", [name for name in codecs.HARDWARE_CODECS if name in av.codecs_available])
def test_quality_becomes_options_that_the_hardware_encoder_has(name):
    supported = av.CodecContext.create(name, "w").supported_options
    known = {option.name: option for option in (*supported.generic, *supported.private)}
    best, worst = (codecs.encoder_options(name, quality) for quality in (0, 51))
    assert best != worst
    for key, value in (*best.items(), *worst.items()):
        if re.fullmatch(r"\d+", value):
            assert known[key].min <= int(value) <= known[key].max
        else:
            assert value.lstrip("+") in [choice.name for choice in known[key].choices]


@needs_ffmpeg
def test_the_path_for_hardware_with_x264_standing_in(tmp_path, monkeypatch):
    stand_in = replace(codecs.ALL_CODECS["h264_nvenc"], encoder="libx264", at_quality=codecs.CODECS["h264"].at_quality)
    monkeypatch.setitem(codecs.ALL_CODECS, "h264_nvenc", stand_in)
    monkeypatch.setattr("steadyframe.render.segments.MOST_FRAMES", 3)
    copy(frames := panning(7), out := tmp_path / "out.mp4", codec="h264_nvenc", quality=5)
    assert psnr(decode(out), frames) > 30
    np.testing.assert_allclose(times(out), np.arange(7) / 25)
    with pytest.raises(sf.SteadyframeError, match="h264_nvenc takes only even sides"):
        copy(frames[:, 1:], tmp_path / "odd.mp4", codec="h264_nvenc")


@needs_ffmpeg
@pytest.mark.parametrize(
    ("stored", "size", "name", "wanted"),
    [
        ("yuv420p10le", "96x64", "out.mov", ("hevc", "yuv420p10le", "hvc1")),
        ("yuv444p12le", "96x64", "out.mp4", ("hevc", "yuv420p10le", "hvc1")),
        ("yuv420p10le", "48x30", "out.mp4", ("av1", "yuv420p10le", "av01")),
        ("yuv420p10le", "96x64", "out.m4v", ("h264", "yuv420p", "avc1")),
    ],
)
@pytest.mark.filterwarnings("ignore:The depth falls")
def test_more_than_eight_bits_get_a_codec_that_players_show(tmp_path, stored, size, name, wanted):
    ffmpeg(f"-f lavfi -i testsrc2={size} -frames:v 2 -c:v ffv1 -pix_fmt {stored}", source := tmp_path / "in.mkv")
    copy(source, tmp_path / name)
    stream = picture_stream(tmp_path / name)
    assert (stream["codec_name"], stream["pix_fmt"], stream["codec_tag_string"]) == wanted


def test_a_segment_of_two_frames_is_written_as_hevc_whatever_was_in_memory(tmp_path):
    ffmpeg("-f lavfi -i testsrc2=96x64 -frames:v 2 -c:v ffv1", tmp_path / "in.mkv")
    command = [sys.executable, "-m", "steadyframe", "deflicker", "in.mkv", "-o", "out.mp4", "--codec", "hevc"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"MALLOC_PERTURB_": "1"}, check=True)  # glibc fills it
    assert list(times(tmp_path / "out.mp4")) == pytest.approx([0, 1 / 25])


@pytest.mark.parametrize(
    ("width", "codec", "message"),
    [(48, "hevc", "hevc takes frames from 64x16"), (17_000, "h264", "to 16384x16384"), (33_000, None, "on a side")],
)
def test_a_size_that_an_encoder_cannot_take_is_refused(tmp_path, width, codec, message):
    with pytest.raises(sf.SteadyframeError, match=message):
        copy(np.zeros((2, 18, width, 3), np.uint8), tmp_path / "out.mkv", codec=codec)
    assert not list(tmp_path.iterdir())
