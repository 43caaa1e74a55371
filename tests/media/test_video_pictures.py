"""What a render must leave alone in a video's pictures."""

import struct
from fractions import Fraction

import numpy as np
import pytest

import steadyframe as sf
from steadyframe.media.inputs import open_clip
from tests.ffmpeg import decode, encode, ffmpeg, needs_ffmpeg, pattern, picture_stream, probe, stored_planes
from tests.footage import panning, psnr, read_frames, write_frames
from tests.media.copying import copy
from tests.networks import Gain, Upscaler

pytestmark = needs_ffmpeg

COLOURS = np.array([[1, 1, 1], [0, 0, 0], [0.8, 0.1, 0.1], [0.1, 0.7, 0.2], [0.2, 0.2, 0.9], [0.5, 0.5, 0.5]])
DISPLAY = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
HDR10 = f"-pix_fmt yuv420p10le -c:v libx265 -x265-params log-level=none:master-display={DISPLAY}:max-cll=1000,400"
PQ = "-color_trc smpte2084 -color_primaries bt2020 -colorspace bt2020nc"


def hdr_tags(path):
    stream = picture_stream(path)
    return [stream[f"color_{name}"] for name in ("transfer", "primaries", "space")]


def hdr10_metadata(path):
    sides = probe(path, "-show_frames")["frames"][0]["side_data_list"]
    return {key: float(Fraction(value)) for side in sides for key, value in side.items() if key != "side_data_type"}


def bars(width=96, height=32):
    return np.broadcast_to(COLOURS[np.arange(width) * 6 // width], (2, height, width, 3))


def centres(picture):
    return picture[len(picture) // 2, (2 * np.arange(6) + 1) * picture.shape[1] // 12]


def assert_colours_are_kept(source, tmp_path):
    def codes(path):
        return [centres(plane).astype(int) for plane in stored_planes(path)[0]]

    copy(source, tmp_path / "frames")
    np.testing.assert_allclose(centres(read_frames(tmp_path / "frames")[0]), COLOURS, atol=2 / 255)
    copy(source, tmp_path / "out.mp4")
    np.testing.assert_allclose(codes(tmp_path / "out.mp4"), codes(source), atol=2)


@pytest.mark.parametrize(("matrix", "tag"), [("bt601", "smpte170m"), ("bt709", "bt709"), ("bt2020", "bt2020nc")])
@pytest.mark.parametrize("span", ["tv", "pc"])
def test_flat_colours_and_their_tags(tmp_path, matrix, tag, span):
    convert = f"-vf scale=out_color_matrix={matrix}:out_range={span}:flags=accurate_rnd,format=yuv420p"
    source = encode(tmp_path / "in.mp4", bars(), convert, f"-colorspace {tag} -color_range {span} -crf 1")
    assert_colours_are_kept(source, tmp_path)
    stream = picture_stream(tmp_path / "out.mp4")
    assert (stream["color_space"], stream["color_range"]) == (tag, span)


@pytest.mark.parametrize(("size", "matrix", "tag"), [((1280, 720), "bt709", "bt709"), ((96, 32), "bt601", "smpte170m")])
def test_untagged_video_is_read_as_players_read_it(tmp_path, size, matrix, tag):
    convert = f"-vf scale=out_color_matrix={matrix}:flags=accurate_rnd,format=yuv420p,setparams=colorspace=unknown"
    source = encode(tmp_path / "in.mp4", bars(*size)[:1], convert, "-crf 1")
    assert "color_space" not in picture_stream(source)
    assert_colours_are_kept(source, tmp_path)
    assert picture_stream(tmp_path / "out.mp4")["color_space"] == tag


@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
def test_ten_bits_and_hdr_tags_are_kept(tmp_path, transfer):
    luma = np.tile(np.linspace(64, 940, 1024).round().astype("<u2"), (16, 1))
    tags = f"-color_trc {transfer} -color_primaries bt2020 -colorspace bt2020nc"
    planes = luma.tobytes() + np.full(luma.size // 2, 512, "<u2").tobytes()
    ffmpeg("-f rawvideo -pix_fmt yuv420p10le -s 1024x16", tags, "-i - -qp 0", tags, tmp_path / "in.mkv", feed=planes)
    copy(tmp_path / "in.mkv", tmp_path / "out.mp4", quality=0)
    stream = picture_stream(tmp_path / "out.mp4")
    assert (stream["pix_fmt"], stream["color_transfer"], stream["color_primaries"]) == (
        "yuv420p10le",
        transfer,
        "bt2020",
    )
    codes = np.frombuffer(ffmpeg("-i", tmp_path / "out.mp4", "-f rawvideo -"), "<u2")[: luma.size].astype(int)
    assert np.abs(codes - luma.ravel()).max() <= 1


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_phone_clip_is_upright_for_the_model_and_the_player(tmp_path, degrees):
    flat = encode(tmp_path / "flat.mp4", panning(2), "-pix_fmt yuv444p -crf 1")
    ffmpeg("-i", flat, f"-c copy -metadata:s:v rotate={degrees}", source := tmp_path / "in.mp4")
    if "side_data_list" not in picture_stream(source):  # FFmpeg 7 has another way to say it
        ffmpeg(f"-display_rotation {degrees} -i", flat, "-c copy", source)
    copy(source, tmp_path / "frames")
    copy(source, tmp_path / "out.mp4", quality=1)
    assert psnr(read_frames(tmp_path / "frames"), decode(source)) > 40
    assert psnr(decode(tmp_path / "out.mp4"), decode(source)) > 40


def test_odd_sides_keep_their_size_times_the_scale(tmp_path):
    source = encode(tmp_path / "in.webm", panning(3, height=45, width=67), "-pix_fmt yuv420p -crf 4 -b:v 0")
    with pytest.warns(sf.SteadyframeWarning, match="odd side"):
        copy(source, tmp_path / "same.mp4")
    assert psnr(decode(tmp_path / "same.mp4"), decode(source)) > 30
    sf.run(Upscaler(), source, tmp_path / "twice.mp4")
    assert decode(tmp_path / "twice.mp4").shape == (3, 90, 134, 3)


@pytest.mark.filterwarnings("ignore:This format gets square pixels")
@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".webm"])
def test_non_square_pixels_keep_the_display_shape(tmp_path, suffix):
    source = encode(tmp_path / "in.mp4", panning(2), "-vf setsar=4/3 -pix_fmt yuv420p")
    sf.run(Upscaler(), source, out := tmp_path / f"out{suffix}")
    assert picture_stream(out)["display_aspect_ratio"] == picture_stream(source)["display_aspect_ratio"] == "2:1"


@pytest.mark.parametrize(
    ("name", "options"),
    [("grey.mkv", "-c:v ffv1 -pix_fmt gray"), ("rgb.mov", "-c:v png -pix_fmt rgb24"), ("old.avi", "-c:v mjpeg -q:v 1")],
)
def test_other_pixel_formats(tmp_path, name, options):
    source = encode(tmp_path / name, panning(3), options)
    copy(source, tmp_path / "out.mkv", codec="ffv1")
    assert psnr(decode(tmp_path / "out.mkv"), decode(source)) > 40


@pytest.mark.parametrize("suffix", [".mov", ".mkv", ".webm"])
def test_alpha_is_kept_where_the_format_has_it(tmp_path, suffix):
    frames = np.concatenate([panning(2), np.broadcast_to(np.linspace(0, 1, 96)[:, None], (2, 64, 96, 1))], 3)
    source = encode(tmp_path / "in.mov", frames, "-c:v png -pix_fmt rgba")
    copy(source, out := tmp_path / f"out{suffix}")
    assert psnr(decode(out, alpha=True)[..., 3], frames[..., 3]) > 40
    with pytest.warns(sf.SteadyframeWarning, match="Alpha is dropped"):
        copy(source, tmp_path / "opaque.m4v")
    copy(out, tmp_path / "frames")
    assert psnr(read_frames(tmp_path / "frames")[..., 3], frames[..., 3]) > 40


def test_alpha_that_is_all_opaque_changes_no_default_and_mp4_keeps_none(tmp_path):
    ffmpeg(pattern(0.2), opaque := tmp_path / "opaque.gif")
    copy(opaque, tmp_path / "opaque.mkv")
    assert picture_stream(tmp_path / "opaque.mkv")["codec_name"] == "h264"
    frames = np.concatenate([panning(3), np.ones((3, 64, 96, 1))], 3)
    frames[2, :32, :, 3] = 0
    source = encode(tmp_path / "in.webm", frames, "-c:v libvpx -auto-alt-ref 0 -pix_fmt yuva420p")
    with pytest.warns(sf.SteadyframeWarning, match="Alpha is dropped"):
        copy(source, tmp_path / "out.mp4", codec="vp9")
    copy(source, tmp_path / "frames")
    assert psnr(read_frames(tmp_path / "frames")[..., 3], frames[..., 3]) > 30


@pytest.mark.parametrize("codec", ["libx264 -qp 0", "ffv1"])
@pytest.mark.parametrize(("siting", "centre"), [("left", 0), ("center", 0.5), ("unspecified", 0)])
def test_chroma_is_read_and_written_where_its_tag_says(tmp_path, codec, siting, centre):
    """A ramp in blue shows by its level where each sample lies."""
    ramp = np.tile(4 * (2 * np.arange(16) + centre) + 64, (8, 1)).astype(np.uint8)
    planes = bytes([128]) * 512 + ramp.tobytes() + bytes([128]) * 128
    tags = f"-c:v {codec} -chroma_sample_location {siting}"
    ffmpeg("-f rawvideo -pix_fmt yuv420p -s 32x16 -i -", tags, source := tmp_path / "in.mkv", feed=planes)
    copy(source, tmp_path / "full.mkv", codec="ffv1")
    copy(source, tmp_path / "out.mp4", quality=0)
    full, half = (stored_planes(tmp_path / name)[0][1][0] for name in ("full.mkv", "out.mp4"))
    np.testing.assert_allclose(full[4:-4], 4 * np.arange(4, 28) + 64, atol=1)
    np.testing.assert_allclose(half[2:-2], 8 * np.arange(2, 14) + 64, atol=1)
    assert picture_stream(tmp_path / "out.mp4")["chroma_location"] == "left"


def test_full_range_keeps_its_contrast_in_prores(tmp_path):
    source = encode(tmp_path / "in.mp4", 0.2 + 0.6 * bars(), "-pix_fmt yuvj420p -crf 1")
    copy(source, tmp_path / "out.mov", codec="prores")
    np.testing.assert_allclose(*(centres(decode(path)[0])[:2] for path in (source, tmp_path / "out.mov")), atol=2 / 255)


@pytest.mark.parametrize("codec", [None, "av1"])
def test_hdr10_metadata_is_kept_or_named(tmp_path, codec):
    source = encode(tmp_path / "in.mkv", panning(2), HDR10)
    copy(source, tmp_path / "out.mp4", codec=codec)
    before, after = map(hdr10_metadata, (source, tmp_path / "out.mp4"))
    assert after == pytest.approx(before, abs=1e-4)
    assert (after["max_luminance"], after["max_content"]) == (1000, 1000)
    with pytest.warns(sf.SteadyframeWarning, match="HDR10 mastering data"):
        copy(source, tmp_path / "out.mov", codec="prores")


@pytest.mark.parametrize(
    ("name", "codec", "layout"), [("a.mp4", None, "yuv420p10le"), ("a.mkv", "ffv1", "yuv444p16le")]
)
def test_plain_values_get_the_codecs_full_depth_with_no_warning(tmp_path, clip, name, codec, layout):
    sf.run(Gain(), clip, tmp_path / name, kind="depth", codec=codec)
    assert picture_stream(tmp_path / name)["pix_fmt"] == layout


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", None), ("a.mp4", "hevc"), ("a.webm", None), ("a.mov", "prores"), ("a.mkv", "ffv1")]
)
def test_each_codec_at_its_default_is_close_to_the_source(tmp_path, name, codec):
    source = encode(tmp_path / "in.mp4", panning(4, height=128, width=192), "-pix_fmt yuv420p -crf 20")
    copy(source, tmp_path / name, codec=codec)
    assert picture_stream(tmp_path / name)["codec_name"] == (codec or {"a.mp4": "h264", "a.webm": "vp9"}[name])
    assert psnr(decode(tmp_path / name), decode(source)) > 37


def test_quality_trades_size(tmp_path, clip):
    for quality in (5, 35):
        copy(clip, tmp_path / f"{quality}.mp4", quality=quality)
    assert (tmp_path / "5.mp4").stat().st_size > 2 * (tmp_path / "35.mp4").stat().st_size


@pytest.mark.parametrize(("span", "luma", "chroma", "black"), [("tv", 219, 219, 16), ("pc", 255, 255, 0)])
def test_ycgco_is_read_as_the_standard_says(tmp_path, span, luma, chroma, black):
    red, green, blue = bars().transpose(3, 0, 1, 2)
    y, cg, co = green / 2 + (red + blue) / 4, green / 2 - (red + blue) / 4, (red - blue) / 2  # ITU-T H.273
    codes = np.stack([black + luma * y, 128 + chroma * cg, 128 + chroma * co], 1).round().astype(np.uint8)
    tags = f"-c:v libx264 -qp 0 -colorspace ycgco -color_range {span}"
    ffmpeg("-f rawvideo -pix_fmt yuv444p -s 96x32 -i -", tags, source := tmp_path / "in.mkv", feed=codes.tobytes())
    copy(source, tmp_path / "out.mp4")
    np.testing.assert_allclose(centres(decode(tmp_path / "out.mp4")[0]), COLOURS, atol=3 / 255)


@pytest.mark.parametrize(("tag", "name"), [("bt2020c", "BT.2020 constant luminance"), ("ictcp", "ICtCp")])
def test_other_colour_matrices_are_named(tmp_path, tag, name):
    ffmpeg(pattern(0.1), f"-c:v libx264 -colorspace {tag}", source := tmp_path / "in.mkv")
    with pytest.raises(sf.SteadyframeError, match=f"in.mkv stores its colour as {name}.*Convert it first"):
        copy(source, tmp_path / "out.mp4")
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(("stored", "dtype", "step"), [("yuv420p", "u1", 1), ("yuv422p10le", "<u2", 4)])
def test_luma_past_legal_white_and_black_goes_through_the_filter(tmp_path, stored, dtype, step):
    luma = np.tile(np.arange(256) * step, (16, 1)).astype(dtype)
    planes = luma.tobytes() + np.full(luma.size // (2 if "420" in stored else 1), 128 * step, dtype).tobytes()
    ffmpeg(f"-f rawvideo -pix_fmt {stored} -s 256x16 -i - -c:v ffv1", source := tmp_path / "in.mkv", feed=3 * planes)
    sf.deflicker(None, source, tmp_path / "out.mkv", codec="ffv1", kind="picture")
    written = np.frombuffer(ffmpeg("-i", tmp_path / "out.mkv", "-f rawvideo -"), dtype)[: luma.size]
    np.testing.assert_allclose(written.astype(int), luma.ravel(), atol=1)


def test_hdr_goes_through_a_folder_and_back_but_its_matte_is_not_hdr(tmp_path):
    source = encode(tmp_path / "in.mkv", 0.1 + 0.8 * bars(), HDR10, PQ, "-vf scale=out_color_matrix=bt2020")
    copy(source, tmp_path / "frames")
    assert b"cICP\x09\x10\x00\x01" in (tmp_path / "frames/000000.png").read_bytes()
    with pytest.warns(sf.SteadyframeWarning, match="depth falls from 16 to 10"):
        copy(tmp_path / "frames", back := tmp_path / "back.mp4")
    assert hdr_tags(back) == hdr_tags(source) == ["smpte2084", "bt2020", "bt2020nc"]
    assert hdr10_metadata(back) == pytest.approx(hdr10_metadata(source))
    np.testing.assert_allclose(centres(decode(back)[0]), 0.1 + 0.8 * COLOURS, atol=0.02)
    with pytest.warns(sf.SteadyframeWarning, match="drops the tags for HDR"):
        copy(source, tmp_path / "scans", codec="dpx")
    sf.deflicker(
        source, write_frames(tmp_path / "mattes", bars()[..., 0] > 0.6), out := tmp_path / "m.mp4", kind="matte"
    )
    assert hdr_tags(out) == ["bt709"] * 3


@pytest.mark.parametrize("options", ["-c:v prores_ks", "-c:v v210"])
def test_a_containers_crop_is_applied(tmp_path, options):
    whole = encode(tmp_path / "whole.mov", panning(2), options)
    content = bytearray(whole.read_bytes())
    movie = content.rfind(b"moov")
    entry = content.find(b"stsd", movie) + 12
    boxes = (content.find(box, movie) - 4 for box in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd"))
    for at in (entry, *boxes):
        struct.pack_into(">I", content, at, struct.unpack_from(">I", content, at)[0] + 40)
    # A clean aperture of 80x48, whose centre is 3 pixels right of the frame's and 2 above it.
    content[entry + 86 : entry + 86] = struct.pack(">I4s8i", 40, b"clap", 80, 1, 48, 1, 3, 1, -2, 1)
    (source := tmp_path / "in.mov").write_bytes(content)
    cropped, uncropped = (next(open_clip(path).frames()).pixels for path in (source, whole))
    np.testing.assert_allclose(cropped, uncropped[6:54, 11:91], atol=1e-6)


def test_a_video_can_be_read_at_a_smaller_size(tmp_path):
    clip = open_clip(encode(tmp_path / "in.mkv", bars(), "-c:v ffv1"))
    small = next(clip.scaled((48, 16)).frames()).pixels
    assert (small.shape, clip.info.width) == ((16, 48, 3), 96)
    np.testing.assert_allclose(centres(small), COLOURS, atol=2 / 255)
