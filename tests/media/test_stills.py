import struct
import zlib

import cv2
import numpy as np
import OpenEXR
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps

import steadyframe as sf
from steadyframe.media.arrays import ArrayClip
from steadyframe.media.clip import ClipFrame
from steadyframe.media.images.exr import write_exr
from steadyframe.media.images.stills import STILL_SUFFIXES, find_files, read_still
from tests.footage import photo, read_frames, write_frames, write_image
from tests.media.copying import copy
from tests.networks import Gain

PICTURE = Image.fromarray((photo(height=24, width=40) * 255).round().astype(np.uint8))


def test_images_are_found_in_natural_order_and_clutter_is_passed_over(tmp_path):
    wanted = ["a b/снимок 1.webp", "frame2.JPG", "Frame9.tiff", "frame10.png"]
    for name in [*wanted, ".DS_Store", "._frame2.jpg", "Thumbs.db", "notes.txt", ".cache/1.png"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        PICTURE.save(tmp_path / name) if name in wanted else (tmp_path / name).write_text("clutter")
    found = find_files(tmp_path, STILL_SUFFIXES)
    assert found == [tmp_path / name for name in wanted]
    assert {read_still(path).frame.pixels.shape for path in found} == {(24, 40, 3)}


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, suffix, orientation):
    exif, path = Image.Exif(), tmp_path / f"turned{suffix}"
    exif[0x0112] = orientation
    PICTURE.save(path, exif=exif, **({} if suffix == ".tif" else {"quality": 100, "subsampling": 0, "lossless": True}))
    tagged = PICTURE.copy()
    tagged.info["exif"] = exif.tobytes()
    np.testing.assert_allclose(read_still(path).frame.pixels * 255, ImageOps.exif_transpose(tagged), atol=5)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("L", ".png"), ("1", ".png"), ("P", ".png"), ("P", ".tif"), ("CMYK", ".jpg"), ("CMYK", ".tif"), ("L", ".tif")],
)
def test_other_modes_give_the_colours_that_pillow_shows(tmp_path, mode, suffix):
    PICTURE.convert(mode).save(path := tmp_path / f"picture{suffix}")
    frame = read_still(path).frame
    with Image.open(path) as expected:
        np.testing.assert_allclose(np.broadcast_to(frame.pixels, (24, 40, 3)) * 255, expected.convert("RGB"), atol=3)
    assert frame.alpha is None


@pytest.mark.parametrize(("mode", "suffix"), [("RGBA", ".png"), ("LA", ".png"), ("RGBA", ".tif"), ("RGBA", ".webp")])
def test_alpha_is_kept_apart_and_leaves_the_colours_alone(tmp_path, mode, suffix):
    picture = PICTURE.convert(mode)
    picture.putalpha(100)
    picture.save(path := tmp_path / f"picture{suffix}", **({"lossless": True} if suffix == ".webp" else {}))
    frame = read_still(path).frame
    np.testing.assert_allclose(np.broadcast_to(frame.pixels, (24, 40, 3)) * 255, picture.convert("RGB"), atol=2)
    np.testing.assert_allclose(frame.alpha, 100 / 255, atol=1e-6)


def test_sixteen_bits_survive_a_run(tmp_path):
    values = np.random.default_rng(0).integers(65536, size=(20, 30, 3), dtype=np.uint16)
    (tmp_path / "in").mkdir()
    tifffile.imwrite(tmp_path / "in/0.tif", values, photometric="rgb")
    sf.run(Gain(), tmp_path / "in", tmp_path / "out")
    np.testing.assert_array_equal(cv2.imread(str(tmp_path / "out/0.png"), -1)[..., ::-1], values)


def test_linear_light_survives_a_run_unclipped(tmp_path):
    light = np.random.default_rng(0).lognormal(0, 3, (20, 30, 3)).astype(np.float32)
    light[0, 0] = [-0.01, 222_000, 0]
    (tmp_path / "in").mkdir()
    OpenEXR.File({}, {"RGB": light}).write(str(tmp_path / "in/0.exr"))
    sf.run(Gain(), tmp_path / "in", tmp_path / "out")
    np.testing.assert_array_equal(OpenEXR.File(str(tmp_path / "out/0.exr")).channels()["RGB"].pixels, light)


def test_radiance_files_are_linear_and_pass_float16(tmp_path):
    header = b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 2 +X 2\n"
    (tmp_path / "sun.hdr").write_bytes(header + bytes([128, 64, 32, 128 + 18]) * 4)
    np.testing.assert_allclose(read_still(tmp_path / "sun.hdr").frame.pixels[0, 0], [2**17, 2**16, 2**15], rtol=0.02)


def test_nan_is_named_with_its_file(tmp_path):
    OpenEXR.File({}, {"RGB": np.full((4, 4, 3), np.nan, np.float32)}).write(str(tmp_path / "bad.exr"))
    with pytest.raises(sf.SteadyframeError, match=r"bad\.exr holds NaN"):
        read_still(tmp_path / "bad.exr")


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".webp", ".exr"])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_file_cut_short_is_named(tmp_path, suffix, kept):
    path = tmp_path / f"short{suffix}"
    OpenEXR.File({}, {"RGB": photo()}).write(str(path)) if suffix == ".exr" else write_image(path, photo())
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(sf.SteadyframeError, match=f"short{suffix} cannot be read"):
        read_still(path)


@pytest.mark.parametrize("side", [9000, 40_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    content = bytearray(write_image(tmp_path / "huge.png", photo()).read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "huge.png").write_bytes(content)
    with pytest.raises(sf.SteadyframeError, match="limit of 67,108,864 pixels"):
        read_still(tmp_path / "huge.png")


@pytest.mark.parametrize("fault", ["unreadable", "another size"])
def test_a_bad_frame_in_a_clip_is_an_error_and_leaves_nothing(tmp_path, clip, fault):
    source = write_frames(tmp_path / "in", read_frames(clip))
    (source / "005.png").write_text("no image") if fault == "unreadable" else write_image(source / "005.png", photo())
    with pytest.raises(sf.SteadyframeError, match=r"005\.png"):
        copy(source, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("count", [1, 2, 3, 4, 21])
def test_an_exr_reads_back_with_the_channels_that_it_was_given(tmp_path, count):
    values = np.random.default_rng(0).normal(size=(5, 7, count)).astype(np.float32)
    write_exr(tmp_path / "a.exr", ClipFrame(values), ArrayClip(values[None], holds_outputs=True).info, None)
    frame = read_still(tmp_path / "a.exr").frame
    np.testing.assert_array_equal(frame.pixels, values)
    assert frame.alpha is None


def test_an_exr_shows_its_display_window(tmp_path):
    def window(*corners):
        return tuple(np.array(corner, np.int32) for corner in corners)

    header = {"dataWindow": window((-2, 3), (3, 6)), "displayWindow": window((0, 0), (7, 4))}
    OpenEXR.File(header, {"Y": (values := np.arange(24, dtype=np.float32).reshape(4, 6))}).write(
        str(tmp_path / "a.exr")
    )
    wanted = np.zeros((5, 8))
    wanted[3:, :4] = values[:2, 2:]
    np.testing.assert_array_equal(read_still(tmp_path / "a.exr").frame.pixels[..., 0], wanted)


def test_blenders_layers_and_premultiplied_alpha(tmp_path):
    alpha = np.tile(np.float32([0, 0.25, 0.5, 1]), (4, 1))
    stored = {name: level * np.maximum(alpha, 0.1) for name, level in zip("RGB", (2, 1, 0.5), strict=True)} | {
        "A": alpha
    }
    layers = {f"ViewLayer.Combined.{name}": plane for name, plane in stored.items()}
    layers |= {f"ViewLayer.{name}": 0 * alpha for name in ("AO.R", "AO.G", "AO.B", "Depth.Z")}
    (tmp_path / "in").mkdir()
    OpenEXR.File({}, dict(layers)).write(str(tmp_path / "in/0001.exr"))
    np.testing.assert_allclose(read_still(tmp_path / "in/0001.exr").frame.pixels[0, 1:], [[2, 1, 0.5]] * 3)
    sf.run(Gain(), tmp_path / "in", tmp_path / "out")
    written = OpenEXR.File(str(tmp_path / "out/0001.exr"), separate_channels=True).channels()
    for name, plane in layers.items():  # with the glow where alpha is zero
        np.testing.assert_array_equal(written[name].pixels, plane)


@pytest.mark.parametrize(("mode", "name"), [("RGB", "0.jpg"), ("RGB", "0.png"), ("RGB", "0.tif"), ("P", "0.tif")])
def test_an_icc_profile_stays_with_frames_and_is_named_for_a_video(tmp_path, mode, name):
    profile = (
        ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
        .tobytes()
        .replace("sRGB".encode("utf-16-be"), "Wide".encode("utf-16-be"))
    )
    (tmp_path / "in").mkdir()
    PICTURE.convert(mode).save(tmp_path / "in" / name, icc_profile=profile)
    copy(tmp_path / "in", tmp_path / "out")
    with Image.open(tmp_path / "out/0.png") as written:
        assert written.info["icc_profile"] == profile
    copy(tmp_path / "in", tmp_path / "tiff", codec="tiff")
    with Image.open(tmp_path / "tiff/0.tif") as written:
        assert written.info["icc_profile"] == profile
    with pytest.warns(sf.SteadyframeWarning, match="ICC profile is dropped"):
        copy(tmp_path / "in", tmp_path / "out.mp4")


def folder_of(path, names):
    path.mkdir()
    for name in names.split():
        PICTURE.save(path / name)
    return path


def test_a_sequence_keeps_its_names_and_its_gaps_and_strays_are_named(tmp_path):
    source = folder_of(tmp_path / "in", "sh2.1001.jpg sh2.1002.jpg sh2.1003.jpg sh2.1007.jpg poster.jpg")
    with pytest.warns(sf.SteadyframeWarning, match=r"poster\.jpg|between sh2\.1003\.jpg and sh2\.1007\.jpg") as said:
        copy(source, tmp_path / "out", start=0.04)
    assert len(said) == 2
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [f"sh2.{n}.png" for n in (1002, 1003, 1007)]
