"""Files, folders and frames in memory all go the same way, and so come out the same."""

import av
import numpy as np
import OpenEXR
import pytest
import torch
from PIL import Image

import steadyframe as sf
from steadyframe.filter import deflicker as engine
from steadyframe.render.pair import Pair
from steadyframe.render.processed import Processed
from steadyframe.render.stages import FromClip, Smoothed
from tests.ffmpeg import decode, ffmpeg, needs_ffmpeg
from tests.filtering import pumping, toned
from tests.footage import as_tensor, panning, read_frames, write_frames
from tests.networks import Aliasing

SOURCE = (255 * panning(10)).round().astype(np.uint8)
RADII = 20 + np.random.default_rng(0).normal(0, 1.2, (10, 1, 1))
INSIDE = RADII - np.hypot(*np.mgrid[-32:32, -48:48])
CODES = {
    "matte": (255 * (INSIDE / 3).clip(0, 1)).round().astype(np.uint8),
    "classes": np.where(INSIDE > 8, 7, np.where(INSIDE > 0, 3, 0)).astype(np.uint8),
    "picture": (255 * pumping(toned(SOURCE / 255)).clip(0, 1)).round().astype(np.uint8),
}


def as_png(codes, unit, folder):
    return write_frames(folder / "png", codes / 255), folder / "png-out", lambda out: pngs(out).astype(float)


def as_exr(codes, unit, folder):
    (clip := folder / "exr").mkdir()
    for index, frame in enumerate((codes / unit).astype(np.float32)):
        OpenEXR.File({}, {"Y": frame}).write(str(clip / f"{index:03}.exr"))

    def read(out):
        return unit * np.stack([OpenEXR.File(str(path)).channels()["Y"].pixels for path in sorted(out.iterdir())])

    return clip, folder / "exr-out", read


def as_video(codes, unit, folder):
    layouts = "-pix_fmt gray" if codes.ndim == 3 else "-pix_fmt rgb24"
    ffmpeg("-f rawvideo -s 96x64", layouts, "-i - -c:v ffv1", folder / "in.mkv", feed=codes.tobytes())

    def read(out):
        return pngs(out)[..., 0].astype(float) if codes.ndim == 3 else pngs(out).astype(float)

    return folder / "in.mkv", folder / "video-out", read


def pngs(folder):
    return np.stack([np.asarray(Image.open(path)) for path in sorted(folder.iterdir())])


@needs_ffmpeg
@pytest.mark.parametrize("has_source", [True, False])
@pytest.mark.parametrize("kind", CODES)
def test_the_same_data_has_one_kind_and_one_result_however_it_is_held(kind, has_source, tmp_path):
    codes, unit = CODES[kind], 1 if kind == "classes" else 255
    source = write_frames(tmp_path / "source", SOURCE / 255) if has_source else None
    arrays = SOURCE if has_source else None
    expected = sf.deflicker(arrays, codes, kind=kind).astype(float)
    assert np.abs(expected - codes).max() > 2
    results = {"bytes": sf.deflicker(arrays, codes), "floats": unit * sf.deflicker(arrays, codes / unit)}
    if codes.ndim == 3:
        results["grey RGB"] = sf.deflicker(arrays, codes[..., None].repeat(3, 3))[..., 1]
    for form in (as_png, as_video) if kind == "picture" else (as_png, as_exr, as_video):  # RGB in EXR is light
        clip, out, read = form(codes, unit, tmp_path)
        assert sf.deflicker(source, clip, out).kind == kind
        results[form.__name__] = read(out)
    for name, result in results.items():
        assert np.abs(result - expected).max() <= 1, name


@pytest.mark.parametrize("dimming", [1, 0.12])
def test_grey_footage_with_no_source_is_a_picture_however_dark_or_hard(dimming, tmp_path):
    hard = (2.5 * SOURCE.mean(3) / 255 - 0.9).clip(0, 1) * dimming
    assert sf.deflicker(None, write_frames(tmp_path / "in", hard), tmp_path / "out", smooth=0).kind == "picture"


def test_tensors_come_back_in_the_layout_that_they_had():
    source, processed = SOURCE / np.float32(255), CODES["picture"] / np.float32(255)
    expected = torch.from_numpy(sf.deflicker(source, processed))
    torch.testing.assert_close(sf.deflicker(torch.from_numpy(source), torch.from_numpy(processed)), expected)
    torch.testing.assert_close(sf.deflicker(as_tensor(source), as_tensor(processed)), expected.permute(0, 3, 1, 2))


def test_run_takes_frames_in_memory_and_reports_progress(tmp_path):
    reports, clip = [], write_frames(tmp_path / "in", SOURCE / 255)
    outputs = sf.run(Aliasing(), SOURCE, smooth=0.8, on_progress=reports.append)
    assert [(report.count, report.total) for report in reports] == [(count, 10) for count in range(1, 11)]
    sf.run(Aliasing(), clip, tmp_path / "out", smooth=0.8)
    np.testing.assert_allclose(outputs, read_frames(tmp_path / "out"), atol=0.51 / 255)
    assert sf.run(Aliasing(), as_tensor(SOURCE / 255), start=0.2).shape == (5, 3, 64, 96)


@needs_ffmpeg
def test_frames_in_memory_go_to_a_video_at_the_rate_given(tmp_path):
    source, processed = write_frames(tmp_path / "in", SOURCE / 255), CODES["picture"]
    sf.deflicker(source, processed, tmp_path / "out.mkv", codec="ffv1", fps=12)
    with av.open(tmp_path / "out.mkv") as video:
        assert video.streams.video[0].guessed_rate == 12
    assert np.abs(255 * decode(tmp_path / "out.mkv") - sf.deflicker(SOURCE, processed)).mean() < 1


def test_a_second_stage_uses_the_flow_that_the_first_found(monkeypatch):
    pair, steps, find = Pair.open(SOURCE, CODES["picture"], None), [], engine.step_between
    monkeypatch.setattr(engine, "step_between", lambda *scenes: steps.append(1) or find(*scenes))
    once = Smoothed(FromClip(pair, *Processed.probe(pair.processed, pair.source, None)), 0.8, keeps_source=True)
    assert len(list(Smoothed(once, 0.8).frames(range(10)))) == len(steps) == 10
