"""A frame is the same, at the same time, whether it is reached by playing or by seeking."""

import contextlib
import itertools
import pickle
import warnings

import av
import imagecodecs
import numpy as np
import pytest
from PIL import Image

import steadyframe as sf
from steadyframe.media.inputs import open_clip
from steadyframe.media.video import decoder
from tests.ffmpeg import decode, ffmpeg, needs_ffmpeg, pattern, zero_packet
from tests.field_coding import field_coded_h264
from tests.footage import psnr
from tests.media.copying import copy

pytestmark = needs_ffmpeg

OPEN_GOP = "-c:v libx264 -x264-params open-gop=1:keyint=12:bframes=3:b-adapt=0:scenecut=0"
FILES = {
    "open-gop.mp4": OPEN_GOP,
    "open-gop.mkv": OPEN_GOP,
    "open-gop.ts": OPEN_GOP,
    "open-gop.h264": OPEN_GOP,
    "h264.avi": OPEN_GOP,
    "hevc.mp4": "-c:v libx265 -preset ultrafast -x265-params keyint=12:log-level=none",
    "mpeg2.mpg": "-c:v mpeg2video -bf 2 -g 12 -q:v 2",
    "mpeg4.avi": "-c:v mpeg4 -bf 2 -g 12 -q:v 2",
    "vp9.webm": "-g 12 -deadline realtime -cpu-used 8",
    "prores.mov": "-c:v prores",
    "animated.gif": "",
    "animated.png": "-f apng",
}


def assert_seeks(clip, starts):
    whole = list(clip.frames())
    assert len(whole) == clip.info.frames
    for start in starts:
        with contextlib.closing(clip.frames(start)) as frames:
            for found, wanted in zip(itertools.islice(frames, 3), whole[start : start + 3], strict=True):
                assert found.time_s == wanted.time_s
                assert np.array_equal(found.pixels, wanted.pixels), f"from frame {start}"
    with clip.reading() as frame_at:
        for index in [*starts[:-1], 0]:
            np.testing.assert_array_equal(frame_at(index).pixels, whole[index].pixels)
    return whole


def nearest(frames, played):
    """For each frame, the index of the played one that is most like it."""
    found, played = np.stack([frame.pixels.ravel() for frame in frames]), played.reshape(len(played), -1)
    return (np.square(played).sum(1) - 2 * found @ played.T).argmin(1).tolist()


def times_of(frames):
    return [float(frame.time_s) for frame in frames]


@pytest.mark.parametrize("name", FILES)
def test_every_frame_once_from_zero_and_from_anywhere(tmp_path, name, monkeypatch):
    ffmpeg(pattern(2.4), FILES[name], source := tmp_path / name)
    clip = pickle.loads(pickle.dumps(open_clip(source)))
    whole = assert_seeks(clip, [1, 12, 29, 41, 47, 59, 60])
    np.testing.assert_allclose(times_of(whole), np.arange(60) / 25, atol=1e-3)
    played = decode(source)
    assert nearest(whole, played) == list(range(60))

    if not name.startswith("animated"):  # whose frames each build on the last
        decoded, frames_of = [], decoder._frames_of
        monkeypatch.setattr(decoder, "_frames_of", lambda *a: (decoded.append(1) or one for one in frames_of(*a)))
        assert len(list(clip.frames(58))) == 2
        assert 2 <= len(decoded) <= 36


def test_a_cut_that_opens_on_frames_whose_references_are_gone(tmp_path):
    ffmpeg(pattern(2), OPEN_GOP, whole := tmp_path / "whole.mkv")
    ffmpeg("-i", whole, "-c copy -bsf:v noise=drop=lt(n\\,9)", source := tmp_path / "cut.mkv")
    with av.open(source) as container:
        packets = sum(packet.size > 0 for packet in container.demux())
    frames = assert_seeks(open_clip(source), [0, 5, 30])
    assert len(frames) == len(decode(source)) < packets
    assert frames[0].time_s == 0


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv"])
@pytest.mark.parametrize("packet", [24, 33])
def test_a_lost_frame_is_named_and_the_rest_keep_their_places(tmp_path, name, packet):
    ffmpeg(pattern(2.4), "-g 12 -bf 0 -sc_threshold 0", source := tmp_path / name)
    intact = decode(source)
    zero_packet(source, packet)
    with pytest.warns(sf.SteadyframeWarning, match=rf"damaged at 00:00:0{packet / 25:.2f}"):
        frames = assert_seeks(open_clip(source), [packet - 1, packet, packet + 1, 40])
    np.testing.assert_array_equal(frames[packet].pixels, frames[packet - 1].pixels)
    assert psnr(np.stack([frame.pixels for frame in frames[36:]]), intact[36:]) > 25
    assert len(frames) == 60


def test_damage_that_matroska_steps_over_is_named(tmp_path):
    ffmpeg(pattern(4), "-g 25 -bf 0 -sc_threshold 0 -cluster_time_limit 900", source := tmp_path / "in.mkv")
    with av.open(source) as container:
        position = [packet.pos for packet in container.demux()][60]
    with source.open("r+b") as file:
        file.seek(position - 8)
        file.write(bytes(64))
    with pytest.warns(sf.SteadyframeWarning, match=r"damaged at 00:00:02\.3"):
        clip = open_clip(source)
    with warnings.catch_warnings(action="ignore"):
        frames = assert_seeks(clip, [55, 62, 70])
    assert len(decode(source)) <= len(frames) < 100
    assert times_of(frames)[-1] == pytest.approx(3.96)


def test_missing_packets_are_named(tmp_path):
    ffmpeg(pattern(2), "-bf 0 -bsf:v noise=drop=between(n\\,30\\,32)", source := tmp_path / "in.mp4")
    with pytest.warns(sf.SteadyframeWarning, match=r"at 00:00:01\.16, or dropped frames there"):
        assert open_clip(source).time_of(30) == pytest.approx(33 / 25)


def test_packed_b_frames_come_in_order_at_one_rate(tmp_path):
    ffmpeg(pattern(2), "-c:v libxvid -bf 2 -g 12 -q:v 2", source := tmp_path / "in.avi")
    frames, played = assert_seeks(open_clip(source), [1, 29, 30, 31, 40]), decode(source)
    assert nearest(frames, played) == list(range(len(played)))
    np.testing.assert_allclose(times_of(frames), np.arange(len(played)) / 25)


def test_a_frame_whose_fields_are_coded_apart_is_one_frame(tmp_path):
    levels = 40 + 8 * np.arange(20)
    (raw := tmp_path / "in.h264").write_bytes(field_coded_h264(levels))
    ffmpeg("-i", raw, "-c copy -bsf:v setts=ts=N*DURATION", source := tmp_path / "in.mp4")
    for path in (raw, source):
        with pytest.warns(sf.SteadyframeWarning, match="deinterlaced"):
            frames = assert_seeks(open_clip(path), [1, 18])
        np.testing.assert_allclose([frame.pixels.mean() for frame in frames], decode(path).mean((1, 2, 3)), atol=0.01)
        np.testing.assert_allclose(times_of(frames), np.arange(20) / 25, atol=1e-3)
        assert (open_clip(path).info.rate, frames[-1].duration_s * 25) == (25, 1)


def test_an_empty_packet_is_a_repeated_frame(tmp_path):
    ffmpeg(pattern(1), "-vf fps=5,fps=25 -c:v libtheora -q:v 8 -g 100", source := tmp_path / "in.ogv")
    frames = assert_seeks(open_clip(source), [3, 12])
    assert frames[-1].time_s + frames[-1].duration_s == pytest.approx(1, abs=0.17)
    assert len({frame.pixels.tobytes() for frame in frames}) >= 5


def test_hidden_vp8_frames_are_not_counted(tmp_path):
    options = f"-c:v libvpx -auto-alt-ref 1 -lag-in-frames 16 -b:v 40k -passlogfile {tmp_path / 'log'}"
    for number in (1, 2):
        ffmpeg(pattern(2), options, f"-pass {number}", source := tmp_path / "in.webm")
    np.testing.assert_allclose(times_of(assert_seeks(open_clip(source), [20])), np.arange(50) / 25, atol=2e-3)


@pytest.mark.parametrize("stamp", ["if(eq(N\\,20)\\,PREV_OUTPTS\\,PTS)", "PTS+90000"])
def test_times_that_repeat_or_begin_late(tmp_path, stamp):
    ffmpeg(pattern(2), f"-bf 0 -g 10 -bsf:v setts=ts={stamp}", source := tmp_path / "in.mkv")
    np.testing.assert_allclose(times_of(assert_seeks(open_clip(source), [19, 21])), np.arange(50) / 25, atol=1e-3)


def test_interlaced_frames_are_those_of_ffmpegs_bwdif_from_wherever_they_begin(tmp_path):
    ffmpeg(pattern(0.4), "-c:v mpeg2video -q:v 2", tmp_path / "a.m2v")
    fields = "-vf tinterlace=interleave_top,setfield=tff -flags +ilme+ildct -c:v mpeg2video -q:v 2"
    ffmpeg(pattern(1, rate=50), fields, tmp_path / "b.m2v")
    (source := tmp_path / "in.m2v").write_bytes((tmp_path / "a.m2v").read_bytes() + (tmp_path / "b.m2v").read_bytes())
    ffmpeg("-i", source, "-vf bwdif=send_frame:deint=interlaced -c:v ffv1", wanted := tmp_path / "wanted.mkv")
    with pytest.warns(sf.SteadyframeWarning, match="deinterlaced"):
        frames = assert_seeks(open_clip(source), [9, 10, 11, 23, 34])
    luma = np.array([0.299, 0.587, 0.114])
    found = np.stack([frame.pixels for frame in frames]) @ luma
    assert psnr(found, decode(wanted) @ luma) > psnr(found, decode(source) @ luma) + 6


def test_a_size_that_changes_is_scaled_to_the_first(tmp_path):
    ffmpeg(pattern(0.4), tmp_path / "a.h264")
    ffmpeg(pattern(0.4), "-vf scale=48:32", tmp_path / "b.h264")
    (source := tmp_path / "in.h264").write_bytes(b"".join((tmp_path / f"{name}.h264").read_bytes() for name in "ab"))
    frames = assert_seeks(open_clip(source), [15])
    assert psnr(np.stack([frame.pixels for frame in frames]), decode(source)) > 24


def test_an_animated_webp(tmp_path):
    ffmpeg(pattern(0.4), "-pix_fmt bgra -c:v png", lossless := tmp_path / "in.mov")
    ffmpeg("-i", lossless, "-c:v libwebp_anim -lossless 1", source := tmp_path / "in.webp")
    frames = assert_seeks(clip := open_clip(source), [4])
    np.testing.assert_allclose([frame.pixels for frame in frames], decode(lossless), atol=1e-6)
    np.testing.assert_allclose(times_of(frames), np.arange(10) / 25)
    assert not clip.info.alpha


def test_an_animated_avif_with_alpha(tmp_path):
    frames = np.array([np.full((64, 64, 4), (200, 30 * index, 40, 255 - 40 * index)) for index in range(6)], np.uint8)
    first, *rest = map(Image.fromarray, frames)
    first.save(source := tmp_path / "in.avif", save_all=True, append_images=rest, duration=40, quality=95, speed=10)
    found = assert_seeks(open_clip(source), [4])
    np.testing.assert_allclose([np.dstack([frame.pixels, frame.alpha]) for frame in found], frames / 255, atol=0.02)
    np.testing.assert_allclose(times_of(found), np.arange(6) / 25)
    assert copy(source, tmp_path / "out.webm").frames == 6


def test_an_animated_avif_keeps_its_depth(tmp_path):
    codes = np.full((3, 64, 64, 3), 500, np.uint16) + np.arange(3, dtype=np.uint16)[:, None, None, None]
    (source := tmp_path / "in.avif").write_bytes(imagecodecs.avif_encode(codes, 100, bitspersample=10, speed=10))
    np.testing.assert_allclose([frame.pixels * 1023 for frame in open_clip(source).frames()], codes, atol=0.6)
