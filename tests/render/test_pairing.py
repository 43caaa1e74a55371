"""Processed clips as other tools leave them."""

import numpy as np
import pytest

import steadyframe as sf
from tests.ffmpeg import encode, ffmpeg, needs_ffmpeg, picture_stream, sound
from tests.footage import panning, read_frames, write_frames

FRAMES = panning(24)


def paired(tmp_path, processed):
    return write_frames(tmp_path / "source", FRAMES), write_frames(tmp_path / "processed", processed), tmp_path / "out"


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (FRAMES[:, :, :64], r"96x64.*64x64"),
        (1 - FRAMES[3:] ** 2, "an offset of 3"),
        (FRAMES[[0, 0, *range(22)]], "an offset of -2"),
        (np.delete(FRAMES, 11, 0), "an offset of 1"),
    ],
)
def test_clips_that_do_not_match_are_refused_with_the_figures(tmp_path, frames, message):
    with pytest.raises(sf.SteadyframeError, match=message):
        sf.deflicker(*paired(tmp_path, frames))


def test_an_offset_is_found_behind_a_black_opening(tmp_path):
    frames = np.concatenate([0 * FRAMES[:14], FRAMES])
    clips = write_frames(tmp_path / "source", frames[:-2]), write_frames(tmp_path / "processed", frames[2:])
    with pytest.raises(sf.SteadyframeError, match="an offset of 2"):
        sf.deflicker(*clips, tmp_path / "out")


def test_a_few_frames_fewer_at_the_end_are_left_out(tmp_path):
    with pytest.warns(sf.SteadyframeWarning, match="The last 3 are left out"):
        sf.deflicker(*paired(tmp_path, FRAMES[:21]), smooth=0)
    np.testing.assert_allclose(read_frames(tmp_path / "out"), FRAMES[:21], atol=1 / 255)


@needs_ffmpeg
@pytest.mark.parametrize(
    ("aspect", "made", "shown"),
    [("1", "192:120,setsar=1", "8:5"), ("4/3", "128:64,setsar=1", "2:1"), ("4/3", "192:128,setsar=1", "2:1")],
)
def test_rounded_sides_and_square_pixels(tmp_path, aspect, made, shown):
    source = encode(tmp_path / "in.mp4", FRAMES[:4], f"-vf setsar={aspect} -pix_fmt yuv420p")
    ffmpeg("-i", source, f"-vf scale={made}", processed := tmp_path / "made.mp4")
    sf.deflicker(source, processed, tmp_path / "out.mp4")
    assert picture_stream(tmp_path / "out.mp4")["display_aspect_ratio"] == shown


@needs_ffmpeg
def test_its_own_sound_is_kept_if_the_source_has_none_and_named_if_it_has(tmp_path):
    silent = encode(tmp_path / "silent.mp4", FRAMES, "-pix_fmt yuv420p")
    for pitch in (440, 880):
        ffmpeg("-i", silent, f"-f lavfi -i sine={pitch}:d=0.96 -c:v copy", tmp_path / f"{pitch}.mp4")
    sf.deflicker(silent, tmp_path / "880.mp4", tmp_path / "scored.mp4", smooth=0)
    np.testing.assert_array_equal(sound(tmp_path / "scored.mp4"), sound(tmp_path / "880.mp4"))
    with pytest.warns(sf.SteadyframeWarning, match=r"880\.mp4 differs, and is left out"):
        sf.deflicker(tmp_path / "440.mp4", tmp_path / "880.mp4", tmp_path / "both.mp4", smooth=0)
    np.testing.assert_array_equal(sound(tmp_path / "both.mp4"), sound(tmp_path / "440.mp4"))
