"""Film scans and effects work, against writers and readers that the product does not use for that format."""

import struct

import cv2
import numpy as np
import OpenEXR
import pytest
import tifffile
from PIL import Image, PngImagePlugin

import steadyframe as sf
from steadyframe.media.images.stills import read_still
from steadyframe.media.inputs import open_clip
from tests.ffmpeg import decode, ffmpeg, needs_ffmpeg, picture_stream
from tests.media.copying import copy
from tests.networks import Gain, Upscaler

CODES = np.random.default_rng(0).integers(65536, size=(16, 24, 5), dtype=np.uint16)
VALUES = CODES / np.float32(65535)
ACES = (0.7347, 0.2653, 0.0, 1.0, 0.0001, -0.077, 0.32168, 0.33767)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.mark.parametrize("values", [CODES, VALUES, VALUES.astype(np.float16), (CODES >> 8).astype(np.uint8)])
@pytest.mark.parametrize("storage", [{"compression": "lzw", "predictor": True}, {"tile": (16, 16), "byteorder": ">"}])
@pytest.mark.parametrize("is_planar", [False, True])
@pytest.mark.parametrize(
    ("colours", "extras"),
    [(3, []), (3, ["assocalpha"]), (3, ["unspecified"]), (3, ["unspecified", "unassalpha"]), (1, ["unassalpha"])],
)
def test_tiff_is_read_as_its_specification_says(tmp_path, values, storage, is_planar, colours, extras):
    samples = values[..., : colours + len(extras)]
    tifffile.imwrite(
        path := tmp_path / "a.tif",
        np.moveaxis(samples, 2, 0) if is_planar else samples,
        photometric="rgb" if colours == 3 else "minisblack",
        planarconfig="separate" if is_planar else "contig",
        extrasamples=extras,
        **storage,
    )
    frame, info = next((clip := open_clip(tmp_path)).frames()), clip.info
    wanted = samples.astype(float) / (1 if samples.dtype.kind == "f" else np.iinfo(samples.dtype).max)
    if extras[-1:] in ([], ["unspecified"]):
        assert frame.alpha is None
    else:
        np.testing.assert_allclose(frame.alpha, wanted[..., -1], atol=1e-6)
    divisor = np.where(wanted[..., -1:] > 0, wanted[..., -1:], 1) if extras == ["assocalpha"] else 1
    most = np.inf if samples.dtype.kind == "f" else 1
    np.testing.assert_allclose(frame.pixels, np.minimum(wanted[..., :colours] / divisor, most), rtol=1e-5)
    assert (info.linear, info.bits, info.files) == (samples.dtype.kind == "f", 8 * samples.itemsize, [path])


def test_tiff_that_is_inverted_or_of_twelve_bits(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", CODES[..., 0], photometric="miniswhite")
    np.testing.assert_allclose(read_still(tmp_path / "a.tif").frame.pixels[..., 0], 1 - VALUES[..., 0], atol=1e-6)
    packed = "".join(f"{code:012b}" for code in CODES[..., 0].ravel() >> 4)
    strip = int(packed, 2).to_bytes(len(packed) // 8)
    tags = {256: 24, 257: 16, 258: 12, 259: 1, 262: 1, 273: 8, 278: 16, 279: len(strip)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    content = struct.pack("<4sI", b"II*\0", 8 + len(strip)) + strip + struct.pack("<H", len(tags)) + entries + bytes(4)
    (tmp_path / "b.tif").write_bytes(content)
    np.testing.assert_allclose(
        read_still(tmp_path / "b.tif").frame.pixels[..., 0] * 4095, CODES[..., 0] >> 4, atol=0.01
    )


@pytest.mark.parametrize(
    ("samples", "extras"),
    [
        (CODES[..., :3], []),
        (CODES[..., :4], [0]),
        (CODES, [2, 0]),
        (np.dstack([(VALUES[..., :3] * CODES[..., 3:4]).astype(np.uint16), CODES[..., 3]]), [1]),
        (100 * VALUES[..., :3], []),
    ],
)
def test_tiff_comes_back_bit_for_bit(folder, samples, extras):
    tifffile.imwrite(folder / "0.tiff", samples, photometric="rgb", extrasamples=extras)
    copy(folder, out := folder.with_name("out"), codec="tiff", kind=None)
    with tifffile.TiffFile(out / "0.tif") as written:
        np.testing.assert_array_equal(written.asarray(), samples, strict=True)
        assert list(written.pages.first.extrasamples) == extras
    if not extras:
        np.testing.assert_array_equal(cv2.imread(str(out / "0.tif"), -1)[..., ::-1], samples)


def test_infrared_is_no_alpha_and_is_named_where_it_is_lost(folder):
    tifffile.imwrite(folder / "0.tif", CODES[..., :4], photometric="rgb", extrasamples=["unspecified"])
    with pytest.warns(sf.SteadyframeWarning, match="dropped: channel 4.*codec='tiff'"):
        copy(folder, out := folder.with_name("out"))
    np.testing.assert_array_equal(cv2.imread(str(out / "0.png"), -1)[..., ::-1], CODES[..., :3])


def dpx_of(codes):
    """A log scan by SMPTE 268M: three 10-bit codes in each big-endian word, with a header longer than FFmpeg's."""
    height, width, _ = codes.shape
    header, words = bytearray(2048), codes.astype(np.uint32) @ np.uint32([1 << 22, 1 << 12, 1 << 2])
    struct.pack_into(">4sI8sI", header, 0, b"SDPX", 2048, b"V2.0", 2048 + words.nbytes)
    struct.pack_into(">HHII", header, 768, 0, 1, width, height)
    struct.pack_into(">4B2HI", header, 800, 50, 1, 1, 10, 1, 0, 2048)
    struct.pack_into(">I", header, 1920, 0x01020304)  # the timecode
    return bytes(header) + words.astype(">u4").tobytes()


def test_a_dpx_scan_is_read_in_full_and_comes_back_byte_for_byte(folder):
    for number in (0, 1):
        (folder / f"scan.{86400 + number}.dpx").write_bytes(dpx_of(CODES[..., number : number + 3] >> 6))
    np.testing.assert_allclose(next(open_clip(folder).frames()).pixels * 1023, CODES[..., :3] >> 6, atol=1e-3)
    copy(folder, out := folder.with_name("out"), codec="dpx")
    assert all((out / path.name).read_bytes() == path.read_bytes() for path in folder.iterdir())
    sf.run(Upscaler(), folder, folder.with_name("larger"), codec="dpx")
    assert read_still(folder.with_name("larger") / "scan.86400.dpx").bits == 10


@needs_ffmpeg
@pytest.mark.parametrize(("stored", "channels"), [("rgb24", 3), ("gbrp12le", 3), ("rgba64be", 4), ("gray16le", 1)])
def test_dpx_of_other_depths_comes_back_bit_for_bit(folder, stored, channels):
    given = {1: "gray16le", 3: "rgb48le", 4: "rgba64le"}[channels]
    samples = CODES[..., :channels].astype("<u2").tobytes()
    ffmpeg(f"-f rawvideo -pix_fmt {given} -s 24x16 -i - -pix_fmt {stored}", folder / "1.dpx", feed=samples)
    frame = next(open_clip(folder).frames())
    layers = frame.pixels if frame.alpha is None else np.dstack([frame.pixels, frame.alpha])
    np.testing.assert_allclose(layers, VALUES[..., :channels], atol=0.01)
    copy(folder, out := folder.with_name("out"), codec="dpx")
    assert (out / "1.dpx").read_bytes() == (folder / "1.dpx").read_bytes()


@needs_ffmpeg
def test_eight_bits_become_dpx_of_ten_and_tiff_of_sixteen(folder):
    Image.fromarray(codes := (CODES[..., :3] >> 8).astype(np.uint8)).save(folder / "0.png")
    copy(folder, folder.with_name("dpx"), codec="dpx")
    copy(folder, folder.with_name("tiff"), codec="tiff")
    planes = np.frombuffer(ffmpeg("-i", folder.with_name("dpx") / "0.dpx", "-f rawvideo -"), "<u2")
    np.testing.assert_array_equal(planes.reshape(3, 16, 24)[[2, 0, 1]], np.moveaxis(codes / 255 * 1023, 2, 0).round())
    np.testing.assert_array_equal(
        cv2.imread(str(folder.with_name("tiff") / "0.tif"), -1)[..., ::-1], codes * np.uint16(257)
    )


@pytest.mark.parametrize("kept", [0, 900, 2500])
def test_a_dpx_cut_short_is_named(tmp_path, kept):
    (tmp_path / "short.dpx").write_bytes(dpx_of(CODES[..., :3] >> 6)[:kept])
    with pytest.raises(sf.SteadyframeError, match=r"short\.dpx cannot be read"):
        read_still(tmp_path / "short.dpx")


def test_a_format_that_cannot_hold_the_frames_is_refused(folder):
    OpenEXR.File({}, {"RGB": VALUES[..., :3].copy()}).write(str(folder / "0.exr"))
    with pytest.raises(sf.SteadyframeError, match="codec='dpx' cannot hold floating-point"):
        copy(folder, folder.with_name("out"), codec="dpx", kind=None)
    with pytest.raises(sf.SteadyframeError, match="dpx or tiff for a folder"):
        copy(folder, folder.with_name("out"), codec="h264")
    assert list(folder.parent.iterdir()) == [folder]


@needs_ffmpeg
def test_targa_with_alpha(folder):
    codes = (CODES[..., :4] >> 8).astype(np.uint8)
    ffmpeg("-f rawvideo -pix_fmt rgba -s 24x16 -i -", folder / "1.tga", feed=codes.tobytes())
    copy(folder, out := folder.with_name("out"))
    with Image.open(out / "1.png") as written:
        np.testing.assert_array_equal(written, codes)


@pytest.mark.parametrize("fault", ["large text", "large profile", "bad EXIF"])
@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_a_png_is_read_whatever_its_metadata(folder, fault, mode):
    (text := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", "x" * 2_000_000, zip=True)
    extras = {"large text": {"pnginfo": text}, "large profile": {"icc_profile": bytes(2_000_000)}}
    image = Image.fromarray((CODES[..., :3] >> 8).astype(np.uint8)).convert(mode)
    image.save(folder / "0.png", **extras.get(fault, {"exif": b"not a TIFF header"}))
    np.testing.assert_allclose(next(open_clip(folder).frames()).pixels * 255, image.convert("RGB"), atol=1e-3)


def read_parts(path):
    parts = OpenEXR.File(str(path), separate_channels=True).parts
    return [(part.header, {name: one.pixels for name, one in part.channels.items()}) for part in parts]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_an_exr_comes_back_bit_for_bit_with_its_header_passes_parts_and_overscan(folder, dtype):
    windows = {"dataWindow": ((-2, 3), (21, 18)), "displayWindow": ((0, 0), (19, 15))}
    header = {name: tuple(np.int32(corner) for corner in corners) for name, corners in windows.items()}
    header |= {"chromaticities": ACES, "pixelAspectRatio": 2.0, "owner": "A studio"}
    beauty = {name: VALUES[..., index].astype(dtype) for index, name in enumerate("RGBA")} | {"Z": 9 * VALUES[..., 4]}
    ids = {"id": CODES[..., 0].astype(np.uint32) << 15}
    parts = [OpenEXR.Part(dict(header), dict(beauty), "beauty"), OpenEXR.Part(dict(header), dict(ids), "ids")]
    OpenEXR.File(parts).write(str(folder / "s.1001.exr"))
    copy(folder, out := folder.with_name("out"), kind=None)
    for (found, channels), wanted in zip(read_parts(out / "s.1001.exr"), (beauty, ids), strict=True):
        assert channels.keys() == wanted.keys()
        for name, plane in wanted.items():
            np.testing.assert_array_equal(channels[name], plane, strict=True)
        np.testing.assert_allclose(found["chromaticities"], ACES, atol=1e-6)
        np.testing.assert_array_equal(found["dataWindow"], windows["dataWindow"])
        assert (found["pixelAspectRatio"], found["owner"]) == (2, "A studio")


def test_an_exr_grows_its_data_window_for_what_a_model_adds_and_names_lost_passes(folder):
    class Lifted(Gain):
        def forward(self, x):
            return super().forward(x) + 1

    header = {
        "dataWindow": (np.int32([2, 0]), np.int32([25, 15])),
        "displayWindow": (np.int32([0, 0]), np.int32([25, 15])),
    }
    planes = {name: VALUES[..., index].copy() for index, name in enumerate("RGBZ")}
    OpenEXR.File(header | {"chromaticities": ACES}, dict(planes)).write(str(folder / "0.exr"))
    sf.run(Lifted(), folder, folder.with_name("out"))
    ((_, channels),) = read_parts(folder.with_name("out") / "0.exr")
    np.testing.assert_allclose(channels["R"], np.pad(planes["R"], ((0, 0), (2, 0))) + 1)
    np.testing.assert_array_equal(channels["Z"], np.pad(planes["Z"], ((0, 0), (2, 0))))
    with pytest.warns(sf.SteadyframeWarning, match="dropped: Z"):
        sf.run(Upscaler(), folder, folder.with_name("larger"))
    ((found, channels),) = read_parts(folder.with_name("larger") / "0.exr")
    assert ("chromaticities" in found, sorted(channels), channels["R"].shape) == (True, ["B", "G", "R"], (32, 52))


@needs_ffmpeg
def test_a_video_of_aces_shows_its_colours_and_its_shape(folder):
    srgb_to_aces = [[0.43963, 0.38299, 0.17738], [0.08978, 0.81344, 0.09678], [0.01754, 0.11155, 0.87091]]  # published
    light = np.float32([0.6, 0.2, 0.05])
    aces = np.tile(np.float32(srgb_to_aces) @ light, (16, 24, 1))
    OpenEXR.File({"chromaticities": ACES, "pixelAspectRatio": 2.0}, {"RGB": aces}).write(str(folder / "0.exr"))
    copy(folder, out := folder.with_name("out.mov"), codec="prores", kind=None)
    stream = picture_stream(out)
    assert stream["display_aspect_ratio"] == "3:1"
    np.testing.assert_allclose(decode(out)[0, 8, 12], 1.055 * light ** (1 / 2.4) - 0.055, atol=0.015)


def test_the_other_eye_and_deep_samples_of_an_exr_are_kept_or_named(folder):
    samples = np.empty((16, 24), object)
    for row, column in np.ndindex(samples.shape):
        samples[row, column] = VALUES[row, column, : 1 + column % 3].copy()
    eyes = [OpenEXR.Part({"view": view}, {"RGB": VALUES[..., :3].copy()}, view) for view in ("left", "right")]
    deep = OpenEXR.Part({"type": OpenEXR.deepscanline, "compression": OpenEXR.ZIPS_COMPRESSION}, {"Z": samples}, "deep")
    OpenEXR.File([*eyes, deep]).write(str(folder / "0.exr"))
    copy(folder, out := folder.with_name("out"), kind=None)
    _, (_, right), (_, depths) = read_parts(out / "0.exr")
    np.testing.assert_array_equal(right["G"], VALUES[..., 1])
    np.testing.assert_array_equal(np.concatenate(depths["Z"].ravel()), np.concatenate(samples.ravel()))
    with pytest.warns(sf.SteadyframeWarning, match=r"dropped: Z, right\.B"):
        copy(folder, folder.with_name("compared"), kind=None, compare=True)
