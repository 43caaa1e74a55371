"""Timing, sound and subtitles."""

import re
import warnings

import av
import numpy as np
import pytest

import steadyframe as sf
from tests.ffmpeg import encode, ffmpeg, needs_ffmpeg, pattern, probe, sound, stored_planes, times, zero_packet
from tests.footage import panning
from tests.media.copying import copy
from tests.networks import Gain

pytestmark = needs_ffmpeg

TONE = "-f lavfi -i sine=440:d=0.6"


def track_hashes(path):
    return ffmpeg("-i", path, "-map 0:a -map 0:s -c copy -f streamhash -").splitlines()


def assert_tone(path, seconds):
    samples = sound(path)
    power, pitches = np.abs(np.fft.rfft(samples)) ** 2, np.fft.rfftfreq(len(samples), 1 / 48000)
    assert len(samples) / 48000 == pytest.approx(seconds, abs=0.07)
    assert power[np.abs(pitches - 440) < 15].sum() > 0.9 * power.sum()


def onsets(path):
    """When the picture turns white, and when the sound begins, each time, as a player has it."""
    lit = np.diff([int(frame[0].mean() > 128) for frame in stored_planes(path)]) > 0
    raw = ffmpeg(
        "-copyts -i", path, "-map 0:a:0 -af aresample=8000:async=1:min_hard_comp=0.01:first_pts=0 -ac 1 -f f32le -"
    )
    loud = np.flatnonzero(np.abs(np.frombuffer(raw, np.float32)) > 0.05)
    return np.array(times(path)[1:])[lit], loud[np.diff(loud, prepend=-9999) > 2000] / 8000


def clapper(path, seconds, *options):
    """A flash and a beep, 0.4 s into each second."""
    during = "between(mod(t\\,1)\\,0.399\\,0.59)"
    flash = f"-f lavfi -i color=black:32x32:r=25:d={seconds},negate=enable={during}"
    ffmpeg(flash, f"-f lavfi -i aevalsrc=0.5*sin(2764*t)*{during}:s=48000:d={seconds}", *options, path)
    return path


@pytest.mark.parametrize(("suffix", "smooth"), [(".mp4", 0.8), (".mkv", 0)])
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
    copy(source, out)
    before, after = (times(path)[0] - times(path, "a:0")[0] for path in (source, out))
    assert abs(before) > 0.25
    assert after == pytest.approx(before, abs=0.002)
    assert len(times(out)) == 10


def test_ntsc_rate_and_length_are_exact(tmp_path):
    ffmpeg("-f lavfi -i testsrc=s=64x48:r=30000/1001 -frames:v 12 -pix_fmt yuv420p", source := tmp_path / "in.mp4")
    copy(source, tmp_path / "out.mp4")
    before, after = (probe(path)["streams"][0] for path in (source, tmp_path / "out.mp4"))
    assert (after["avg_frame_rate"], after["duration"]) == ("30000/1001", before["duration"])


def test_a_folder_takes_the_rate_given(tmp_path, clip):
    copy(clip, tmp_path / "out.mp4", fps=10)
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
        sf.deflicker(film, tmp_path / "frames", out, smooth=0)
    assert track_hashes(out) == track_hashes(film)
    for stream in ("a:0", "a:1", "s:0"):
        np.testing.assert_allclose(times(out, stream), times(film, stream), atol=1e-3)
    assert probe(out)["streams"][2]["tags"]["language"] == "fra"


def test_what_does_not_fit_is_transcoded_or_named_before_the_work(tmp_path, film, recwarn):
    warned_at_first_frame = []
    copy(film, out := tmp_path / "out.webm", on_progress=lambda _: warned_at_first_frame.append(len(recwarn)))
    messages = " ".join(str(warning.message) for warning in recwarn)
    assert warned_at_first_frame[0] == 3
    assert "(aac), so it is transcoded" in messages
    assert "subtitle track 3" in messages
    assert [stream["codec_name"] for stream in probe(out)["streams"]] == ["vp9", "opus", "opus", "webvtt"]
    assert_tone(out, 0.6)


@pytest.mark.filterwarnings("ignore:.*so it is transcoded")
@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
def test_a_clock_that_restarts_or_leaps_keeps_the_sound_in_step(tmp_path, suffix):
    parts = [
        clapper(tmp_path / "part.ts", 1, f"-c:v libx264 -c:a aac -output_ts_offset {at}").read_bytes()
        for at in (5, 0, 900)
    ]
    (source := tmp_path / "in.ts").write_bytes(b"".join(parts))
    with warnings.catch_warnings(action="ignore"):  # the cuts break the stream's counters
        copy(source, out := tmp_path / f"out{suffix}")
    flashes, beeps = onsets(out)
    np.testing.assert_allclose(np.diff(times(out)), 0.04, atol=1e-3)
    np.testing.assert_allclose(flashes, [0.4, 1.4, 2.4], atol=0.03)
    np.testing.assert_allclose(beeps, flashes, atol=0.025)


@pytest.mark.filterwarnings("ignore:.*so it is transcoded")
@pytest.mark.parametrize(
    ("name", "options", "suffix"),
    [
        ("in.mp4", "", ".mp4"),
        ("in.mp4", "", ".mkv"),
        ("in.mkv", "-c:a flac -frame_size 32768", ".webm"),
        ("in.ts", "-c:v libx264", ".mov"),
        ("in.avi", "-c:v ffv1 -c:a pcm_s24le", ".mov"),
    ],
)
def test_a_range_has_its_own_frames_and_sound_from_zero(tmp_path, name, options, suffix, monkeypatch):
    monkeypatch.setattr("steadyframe.media.tracks.excerpt._MARGIN_S", 1)
    source = clapper(tmp_path / name, 5, options)
    result = copy(source, out := tmp_path / f"out{suffix}", start="00:00:02.2", end=3.8)
    flashes, beeps = onsets(out)
    assert result.frames == 40
    np.testing.assert_allclose(times(out), np.arange(40) / 25, atol=0.01)
    np.testing.assert_allclose([flashes, beeps], [[0.2, 1.2]] * 2, atol=0.012)
    assert len(sound(out)) / 48000 == pytest.approx(1.6, abs=0 if "pcm" in options else 0.04)


def test_a_range_past_the_end_is_refused_with_the_length(tmp_path, clip):
    with pytest.raises(sf.SteadyframeError, match=r"start=9.*00:00:00\.32 long"):
        copy(clip, tmp_path / "out", start=9)


def test_sound_that_an_edit_list_cuts_stays_cut(tmp_path):
    ffmpeg(
        "-ss 1.2 -i", clapper(tmp_path / "whole.mp4", 2, "-sc_threshold 0"), "-c copy", source := tmp_path / "in.mp4"
    )
    copy(source, out := tmp_path / "out.mkv")
    np.testing.assert_allclose(onsets(out), [[0.2]] * 2, atol=0.01)


@pytest.mark.parametrize(
    ("name", "options", "suffix", "codec"),
    [
        ("in.avi", "-c:a pcm_s16le -ac 2", ".mp4", "aac"),
        ("in.avi", "-c:a pcm_s16le -ac 2", ".mov", "pcm_s16le"),
        ("in.mov", "-c:a pcm_s24le -ac 6", ".mp4", "aac"),
        ("in.mkv", "-c:a pcm_s16le -ac 6", ".webm", "opus"),
        ("in.mkv", "-c:a aac -bsf:a setts=ts=if(eq(N\\,9)\\,PREV_OUTPTS\\,PTS)", ".mp4", "aac"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*so it is transcoded")
def test_awkward_sound_comes_out_as_players_can_decode_it(tmp_path, name, options, suffix, codec):
    ffmpeg(pattern(0.6), TONE, "-c:v mjpeg", options, source := tmp_path / name)
    copy(source, out := tmp_path / f"out{suffix}")
    assert probe(out)["streams"][1]["codec_name"] == codec
    assert_tone(out, 0.6)


@pytest.mark.parametrize(("codec", "suffix"), [("ac3", ".webm"), ("aac", ".mp4")])
def test_sound_whose_layout_changes(tmp_path, codec, suffix):
    for channels in (2, 6):
        ffmpeg(TONE, f"-ar 48000 -c:a {codec} -ac {channels}", tmp_path / f"{channels}.{codec}")
    (both := tmp_path / f"both.{codec}").write_bytes(b"".join((tmp_path / f"{n}.{codec}").read_bytes() for n in (2, 6)))
    ffmpeg(pattern(1.2), "-i", both, "-c:a copy", source := tmp_path / "in.ts")
    with pytest.warns(sf.SteadyframeWarning, match="transcoded"):
        copy(source, out := tmp_path / f"out{suffix}")
    assert_tone(out, 1.24)


@pytest.mark.filterwarnings("ignore:.*so it is transcoded")
@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
def test_damaged_sound_is_named_and_stays_in_step(tmp_path, suffix):
    zero_packet(source := clapper(tmp_path / "in.mp4", 2), 45, "a:0")
    with pytest.warns(sf.SteadyframeWarning, match=r"audio track 1 .* is damaged at 00:00:00\.9"):
        copy(source, out := tmp_path / f"out{suffix}")
    np.testing.assert_allclose(*onsets(out), atol=0.012)


@pytest.mark.filterwarnings("ignore:.*so it is transcoded")
def test_text_subtitles_are_converted_and_cut_to_the_range(tmp_path, film):
    copy(film, tmp_path / "a.mp4")
    copy(tmp_path / "a.mp4", tmp_path / "b.mkv")
    copy(tmp_path / "b.mkv", tmp_path / "c.webm", start=0.2, end=0.32)
    whole, cut = (ffmpeg("-copyts -i", tmp_path / name, "-f srt -").decode() for name in ("a.mp4", "c.webm"))
    assert re.search(r"(?s)00:00:00,1[02]\d --> 00:00:00,4[02]\d.*Hello", whole)
    assert re.search(r"(?s)00:00:00,00\d --> 00:00:00,12\d.*Hello", cut)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_timecode_chapters_cover_and_names_are_kept_with_no_warning(tmp_path, suffix):
    chapters = "".join(f"[CHAPTER]\nTIMEBASE=1/5\nSTART={at}\nEND={at + 1}\ntitle=Part {at}\n" for at in range(3))
    (tmp_path / "tags").write_text(f";FFMETADATA1\ntitle=Holiday\n{chapters}")
    ffmpeg(pattern(0.04), cover := tmp_path / "cover.png")
    tracks = "-map 0 -map 1 -map 2 -map_metadata 3 -c:v:1 copy -disposition:v:1 attached_pic -timecode 09:59:59:22"
    names = "-metadata:s:a language=fra -metadata:s:a title=Commentary -metadata:s:v:0 language=deu"
    ffmpeg(pattern(0.6), TONE, "-i", cover, "-i", tmp_path / "tags", tracks, names, source := tmp_path / "in.mp4")
    copy(source, out := tmp_path / f"out{suffix}", start=0.2)
    found = probe(out, "-show_chapters")
    pictures, voice = ({key.lower(): value for key, value in one["tags"].items()} for one in found["streams"][:2])
    assert (pictures["timecode"], pictures["language"], voice["language"]) == ("10:00:00:02", "deu", "fra")
    assert (voice["handler_name"], found["format"]["tags"]["title"]) == ("Commentary", "Holiday")
    assert [(float(one["start_time"]), one["tags"]["title"]) for one in found["chapters"]] == [
        (0, "Part 1"),
        (0.2, "Part 2"),
    ]
    assert ffmpeg("-i", out, "-map 0:v:1 -c copy -f data -") == cover.read_bytes()


@pytest.mark.filterwarnings("ignore:.*so it is transcoded")
@pytest.mark.parametrize(
    ("count", "options", "suffix"),
    [
        *((count, "-c:a pcm_s16le", suffix) for count in (3, 4, 6) for suffix in (".mp4", ".webm")),
        (4, "-af channelmap=channel_layout=quad -c:a flac", ".webm"),
    ],
)
def test_every_channel_of_a_recorder_stays_whole_and_apart(tmp_path, count, options, suffix):
    pitches = 1000 * np.arange(1, count + 1)
    tones = (0.3 * np.sin(2 * np.pi * np.outer(np.arange(9600) / 48000, pitches))).astype("<f4")
    inputs = f"{pattern(0.2)} -guess_layout_max 0 -f f32le -ar 48000 -ac {count} -i -"
    ffmpeg(inputs, "-c:v mjpeg", options, source := tmp_path / "in.mkv", feed=tones.tobytes())
    copy(source, out := tmp_path / f"out{suffix}")
    channels = np.frombuffer(ffmpeg("-i", out, "-map 0:a -f f32le -"), np.float32).reshape(-1, count)[2400:7200]
    levels = np.abs(np.fft.rfft(channels, axis=0))[pitches // 10] / 2400
    np.testing.assert_allclose(levels, 0.3 * np.eye(count), atol=0.03)


@pytest.mark.parametrize("name", ["in.ts", "in.vob"])
def test_audio_that_begins_past_ffmpegs_probe_is_kept_at_its_time(tmp_path, name):
    noise = "-f lavfi -i color=gray:64x48:r=25:d=14,noise=alls=60:allf=t"
    ffmpeg(noise, "-itsoffset 12", TONE, "-ar 48000 -c:v mpeg2video -q:v 2 -c:a ac3", source := tmp_path / name)
    with av.open(source) as container:
        assert not any(track.sample_rate for track in container.streams.audio)
    copy(source, out := tmp_path / "out.mkv", start=11.8, end=12.8)
    assert times(out, "a:0")[0] == pytest.approx(0.2, abs=0.02)
    assert_tone(out, 0.6)


@pytest.mark.parametrize("suffix", [".mov", ".mp4"])
def test_a_phones_date_place_and_capture_rate_are_kept(tmp_path, suffix):
    tags = {
        "com.apple.quicktime.creationdate": "2024-05-01T12:00:00+0200",
        "com.apple.quicktime.location.ISO6709": "+10.0000+020.0000/",
        "com.android.capture.fps": "240",
        "title": "Holiday",
    }
    given = [f"-metadata {key}={value}" for key, value in tags.items()]
    ffmpeg(pattern(0.08), "-movflags use_metadata_tags", *given, source := tmp_path / "in.mov")
    copy(source, out := tmp_path / f"out{suffix}")
    assert probe(out)["format"]["tags"].items() >= tags.items()
