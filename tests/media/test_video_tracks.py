"""Timing, sound and subtitles."""

import numpy as np
import pytest

import steadyframe as sf
from tests.ffmpeg import encode, ffmpeg, needs_ffmpeg, probe, times
from tests.footage import panning
from tests.networks import Gain

pytestmark = needs_ffmpeg

TONE = "-f lavfi -i sine=440:d=0.6"


def packets_hash(path, stream):
    return ffmpeg("-i", path, f"-map 0:{stream} -c copy -f hash -")


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize("smooth", [0, 0.8])
def test_every_frame_of_a_variable_rate_keeps_its_time(tmp_path, suffix, smooth):
    timing = "-vf settb=1/1000,setpts=N*N*7+N*20 -fps_mode passthrough -enc_time_base 1/1000 -pix_fmt yuv420p"
    source = encode(tmp_path / "in.mkv", panning(10), timing)
    sf.run(Gain(), source, out := tmp_path / f"out{suffix}", smooth=smooth)
    assert len(set(np.diff(times(source)).round(3))) == 9
    np.testing.assert_allclose(times(out), times(source), atol=1e-3)


@pytest.mark.parametrize("names", [("in.mkv", "out.mkv"), ("in.mp4", "out.mp4"), ("in.ts", "out.mp4")])
@pytest.mark.parametrize("late", ["sound", "pictures"])
def test_streams_that_start_apart_stay_in_step(tmp_path, names, late):
    source, out = (tmp_path / name for name in names)
    pictures = encode(tmp_path / "pictures.mp4", panning(10), "-pix_fmt yuv420p")
    delays = ("-itsoffset 0.32", "") if late == "pictures" else ("", "-itsoffset 0.32")
    ffmpeg(delays[0], "-i", pictures, delays[1], TONE, "-c:v copy -c:a aac", source)
    sf.run(Gain(), source, out)
    before, after = (times(path)[0] - times(path, "a:0")[0] for path in (source, out))
    assert abs(before) > 0.25
    assert after == pytest.approx(before, abs=0.002)
    assert len(times(out)) == 10


def test_ntsc_rate_and_length_are_exact(tmp_path):
    ffmpeg("-f lavfi -i testsrc=s=64x48:r=30000/1001 -frames:v 12 -pix_fmt yuv420p", source := tmp_path / "in.mp4")
    sf.run(Gain(), source, tmp_path / "out.mp4")
    before, after = (probe(path)["streams"][0] for path in (source, tmp_path / "out.mp4"))
    assert (after["avg_frame_rate"], after["duration"]) == ("30000/1001", before["duration"])


def test_a_folder_takes_the_rate_given(tmp_path, clip):
    sf.run(Gain(), clip, tmp_path / "out.mp4", fps=10)
    np.testing.assert_allclose(times(tmp_path / "out.mp4"), np.arange(8) / 10)


@pytest.fixture
def film(tmp_path):
    (subtitles := tmp_path / "words.srt").write_text("1\n00:00:00,100 --> 00:00:00,400\nHello\n")
    tracks = "-map 0 -map 1 -map 2 -map 3 -c:a:0 aac -c:a:1 ac3 -metadata:s:a:1 language=fra -pix_fmt yuv420p"
    return encode(tmp_path / "in.mkv", panning(15), tracks, inputs=[TONE, TONE, "-i", subtitles])


@pytest.mark.parametrize("command", ["run", "deflicker"])
def test_all_tracks_are_copied_bit_for_bit(tmp_path, film, command):
    out = tmp_path / "out.mkv"
    if command == "run":
        sf.run(Gain(), film, out)
    else:
        with pytest.warns(sf.SteadyframeWarning, match="cannot hold the sound"):
            sf.run(Gain(), film, tmp_path / "frames")
        sf.deflicker(film, tmp_path / "frames", out)
    for stream in ("a:0", "a:1", "s:0"):
        assert packets_hash(out, stream) == packets_hash(film, stream)
        np.testing.assert_allclose(times(out, stream), times(film, stream), atol=1e-3)
    assert probe(out)["streams"][2]["tags"]["language"] == "fra"


def test_what_does_not_fit_is_transcoded_or_named_before_the_work(tmp_path, film, recwarn):
    warned_at_first_frame = []
    sf.run(Gain(), film, out := tmp_path / "out.webm", on_progress=lambda _: warned_at_first_frame.append(len(recwarn)))
    messages = " ".join(str(warning.message) for warning in recwarn)
    assert warned_at_first_frame[0] == 3
    assert "(aac), so it is transcoded" in messages
    assert "subtitle track 3" in messages
    assert [stream["codec_name"] for stream in probe(out)["streams"]] == ["vp9", "opus", "opus", "webvtt"]
    sound = np.frombuffer(ffmpeg("-i", out, "-map 0:a:0 -ar 8000 -f f32le -"), np.float32)
    assert len(sound) / 8000 == pytest.approx(0.6, abs=0.06)
    assert np.abs(np.fft.rfft(sound)).argmax() * 8000 / len(sound) == pytest.approx(440, abs=3)
