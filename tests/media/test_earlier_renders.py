"""A render that a release stopped goes on as it began, or is refused. It is never joined to frames of another form."""

import json
import zlib
from fractions import Fraction

import numpy as np
import OpenEXR
import pytest
import tifffile

import steadyframe as sf
from steadyframe.media.inputs import open_clip
from tests.ffmpeg import encode, needs_ffmpeg, picture_stream, times
from tests.footage import panning, write_frames
from tests.media.copying import copy


def stopped_in_version_1(source, output, **options):
    """Two frames are rendered with these options, and the work folder is given the form that version 1 had."""

    def stop(progress):
        if progress.count == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        copy(source, output, on_progress=stop, **options)
    work = output.with_name(f"{output.name}.partial")
    (segment,) = work.glob("000000-000001.all*")
    checksum = zlib.crc32(repr([open_clip(source).sampled_checksum(range(2))]).encode())
    segment.rename(work / f"000000-000001.{checksum:08x}{segment.suffix if segment.is_file() else ''}")
    record = json.loads((work / "render.json").read_text())
    record["settings"] |= {"codec": None} | ({"fps": 23.976} if "fps" in options else {})
    (work / "render.json").write_text(json.dumps(record | {"version": 1}))


def test_the_checksum_of_a_video_is_the_one_that_version_1_stored(tmp_path):
    content = b"YUV4MPEG2 W4 H2 F25:1 Ip A1:1 C420jpeg\nFRAME\nabcdefghijklFRAME\nmnopqrstuvwx"
    (tmp_path / "in.y4m").write_bytes(content)
    assert open_clip(tmp_path / "in.y4m").sampled_checksum(range(2)) == 707059356


@needs_ffmpeg
@pytest.mark.filterwarnings("ignore:Many players cannot show")
def test_ten_bits_that_began_in_h264_end_in_it(tmp_path):
    source = encode(tmp_path / "in.mkv", panning(4), "-c:v ffv1 -pix_fmt yuv420p10le")
    stopped_in_version_1(source, out := tmp_path / "out.mp4", codec="h264")
    assert copy(source, out).resumed == 2
    assert (picture_stream(out)["codec_name"], len(times(out))) == ("h264", 4)


def test_a_rate_that_was_taken_as_typed_goes_on(tmp_path, monkeypatch):
    source, out = write_frames(tmp_path / "in", panning(4)), tmp_path / "out.mp4"
    with monkeypatch.context() as earlier:
        earlier.setattr("steadyframe.media.inputs.frame_rate", lambda fps: Fraction(2997, 125))
        stopped_in_version_1(source, out, fps=23.976)
    assert copy(source, out, fps=23.976).resumed == 2
    np.testing.assert_allclose(times(out), np.arange(4) * 1001 / 24000)


def test_exr_goes_on_without_the_passes_that_its_first_frames_lack(tmp_path):
    (source := tmp_path / "in").mkdir()
    for index, frame in enumerate(panning(3).astype(np.float16)):
        OpenEXR.File({}, {"RGB": frame, "Z": frame[..., 0].copy()}).write(str(source / f"{index}.exr"))
    stopped_in_version_1(source, out := tmp_path / "out", kind=None)
    with pytest.warns(sf.SteadyframeWarning, match="dropped: Z"):
        assert copy(source, out, kind=None).resumed == 2
    channels = OpenEXR.File(str(out / "2.exr")).channels()
    assert (list(channels), channels["RGB"].pixels.dtype) == (["RGB"], np.float32)


def test_frames_that_were_misread_are_not_joined(tmp_path):
    (source := tmp_path / "in").mkdir()
    for index, frame in enumerate((panning(3) * 65535).astype(np.uint16)):
        tifffile.imwrite(source / f"{index}.tif", np.moveaxis(frame, 2, 0), photometric="rgb", planarconfig="separate")
    stopped_in_version_1(source, out := tmp_path / "out")
    with pytest.raises(sf.SteadyframeError, match="an earlier steadyframe misread"):
        copy(source, out)
    assert copy(source, out, force=True).resumed == 0
