"""Processed clips as other tools leave them."""

import numpy as np
import pytest

import steadyframe as sf
from tests.ffmpeg import decode, encode, ffmpeg, needs_ffmpeg, picture_stream, sound, times
from tests.filtering import pumping, toned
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
        (FRAMES[:, ::-1, ::-1], "upside down"),
        (1 - FRAMES[:, :, ::-1], "mirrored"),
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


@pytest.mark.parametrize("offset", [5, 40, -25])
def test_an_offset_of_any_size_is_found_in_clips_of_one_length(offset, tmp_path):
    frames = panning(100, height=32, width=48)
    source, processed = frames[max(0, -offset) :][:60], 1 - frames[max(0, offset) :][:60]
    with pytest.raises(sf.SteadyframeError, match=f"an offset of {offset}\\."):
        sf.deflicker(source, processed)


def test_clips_in_the_wrong_order_are_warned_of():
    with pytest.warns(sf.SteadyframeWarning, match="may be swapped"):
        sf.deflicker(pumping(toned(FRAMES), 0.1).clip(0, 1), FRAMES, smooth=0)


def test_steady_class_scores_are_not_taken_for_a_swapped_source():
    scores = np.concatenate([FRAMES / 4, np.repeat(1 - FRAMES.sum(3, keepdims=True) / 4, 2, 3) / 2], 3)
    assert sf.deflicker(pumping(FRAMES, 0.1).clip(0, 1), scores, smooth=0).shape == scores.shape


@pytest.mark.parametrize("count", [21, 9])
def test_the_part_that_both_have_is_rendered(tmp_path, count):
    clips = paired(tmp_path, FRAMES[:count])
    with pytest.warns(sf.SteadyframeWarning, match=f"The last {24 - count} are left out"):
        sf.deflicker(*clips, smooth=0)
    np.testing.assert_allclose(read_frames(tmp_path / "out"), FRAMES[:count], atol=1 / 255)
    assert sf.deflicker(*clips[:2], tmp_path / "opening", end=0.2).frames == 5


@needs_ffmpeg
@pytest.mark.parametrize("rate", ["16", "10:round=up", "40"])
def test_a_clip_at_another_rate_is_paired_by_time_and_gets_the_sources_sound(tmp_path, rate):
    frames = panning(50, height=32, width=48)
    source = encode(
        tmp_path / "in.mkv", frames, "-pix_fmt yuv444p -c:v ffv1 -c:a flac", inputs=["-f lavfi -i sine=d=2"]
    )
    ffmpeg("-i", source, f"-an -vf fps={rate} -c:v ffv1", truth := tmp_path / "truth.mkv")
    ffmpeg("-i", truth, "-vf eq=brightness=0.05*sin(n*n):eval=frame -c:v ffv1", made := tmp_path / "made.mkv")
    sf.deflicker(source, made, out := tmp_path / "out.mkv", codec="ffv1")
    np.testing.assert_allclose(times(out), times(made), atol=1.1e-3)
    sf.deflicker(truth, made, frame_for_frame := tmp_path / "expected.mkv", codec="ffv1")
    np.testing.assert_array_equal(decode(out), decode(frame_for_frame))
    np.testing.assert_array_equal(sound(out), sound(source))


@needs_ffmpeg
def test_a_rate_that_is_only_a_label_is_seen_through_and_a_folders_is_asked_for(tmp_path):
    frames = panning(50, height=32, width=48)
    source = encode(tmp_path / "in.mkv", frames, "-pix_fmt yuv444p -c:v ffv1")
    ffmpeg("-r 16 -i", source, "-frames:v 33 -vf negate -c:v ffv1", first := tmp_path / "first.mkv")
    with pytest.warns(sf.SteadyframeWarning, match="The last 17 are left out"):
        sf.deflicker(source, first, tmp_path / "out.mp4", smooth=0)
    assert times(tmp_path / "out.mp4")[1] == 0.04
    halved = write_frames(tmp_path / "halved", 1 - frames[::2])
    with pytest.raises(sf.SteadyframeError, match=r"at about 12\.5 frames a second"):
        sf.deflicker(source, halved, tmp_path / "halved.mp4")
    assert sf.deflicker(source, halved, tmp_path / "halved.mp4", fps=12.5).frames == 25


@needs_ffmpeg
def test_a_clip_with_its_own_remux_is_the_same_clip_twice(tmp_path):
    film = encode(tmp_path / "in.mp4", pumping(FRAMES).clip(0, 1), "-pix_fmt yuv420p")
    ffmpeg("-i", film, "-c copy", remux := tmp_path / "in.mkv")
    sf.deflicker(None, film, tmp_path / "alone")
    sf.deflicker(remux, film, tmp_path / "twice")
    np.testing.assert_array_equal(read_frames(tmp_path / "twice"), read_frames(tmp_path / "alone"))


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
