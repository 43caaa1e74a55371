"""A render that is stopped, in any way, goes on to the result of one that was not."""

import errno
import itertools
import json
import multiprocessing
import os
import random
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import torch

import steadyframe as sf
from tests import maps
from tests.commands import steadyframe
from tests.ffmpeg import decode, encode, ffmpeg, needs_ffmpeg, sound, times
from tests.footage import panning, psnr, read_frames, write_frames, write_image
from tests.killing import die_while, stopped
from tests.networks import Aliasing, Gain

STORED = Path(__file__).parents[1] / "stored"
FRAMES = panning(30, height=32, width=48)
UNEVEN = "-vf settb=1/1000,setpts=N*N+N*20 -fps_mode passthrough -enc_time_base 1/1000"


@pytest.fixture(autouse=True)
def _short_segments(monkeypatch):
    monkeypatch.setattr("steadyframe.render.segments.MOST_FRAMES", 7)


@pytest.fixture
def film(tmp_path):
    return encode(
        tmp_path / "in.mkv", FRAMES, UNEVEN, "-pix_fmt yuv420p -g 8 -c:a aac", inputs=["-f lavfi -i sine=d=1.5"]
    )


@needs_ffmpeg
@pytest.mark.parametrize("name", ["out.mkv", "frames"])
def test_a_render_killed_at_random_moments_ends_as_an_unbroken_one_with_no_litter(tmp_path, film, name):
    flickering = write_frames(tmp_path / "made", FRAMES * np.random.default_rng(0).uniform(0.8, 1, (30, 1, 1, 1)))
    options = ["--codec", "ffv1"] if name.endswith(".mkv") else []
    unbroken = tmp_path / f"unbroken-{name}"
    assert steadyframe("deflicker", film, flickering, "-o", unbroken, *options).code == 0
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["steadyframe.render.deflicker", "tests.killing"])
    read, kills = decode if options else read_frames, 0
    for seed in range(3):
        moments, output = random.Random(seed), tmp_path / str(seed) / name
        for attempt in itertools.count():
            moment = moments.randrange(60 + 15 * attempt)
            process = context.Process(
                target=die_while, args=(["deflicker", film, flickering, "-o", output, *options], moment)
            )
            process.start()
            process.join()
            if process.exitcode == 0:
                break
            assert process.exitcode == -signal.SIGKILL
            kills += 1
        assert list(output.parent.iterdir()) == [output]
        assert np.abs(read(output) - read(unbroken)).mean((1, 2, 3)).max() < 1 / 255
        if options:
            assert times(output) == times(unbroken)
            np.testing.assert_array_equal(sound(output), sound(unbroken))
    assert kills >= 6


@needs_ffmpeg
@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "h264"), ("a.mov", "hevc"), ("a.webm", "vp9"), ("a.mkv", "av1"), ("a.mov", "prores")]
)
def test_joins_do_not_show_in_any_codec(tmp_path, name, codec):
    frames = panning(20)
    source = encode(tmp_path / "in.mkv", frames, UNEVEN, "-pix_fmt yuv420p -crf 10")
    stopped(Gain(), source, tmp_path / name, 8, codec=codec)
    assert sf.run(Gain(), source, tmp_path / name, codec=codec).resumed == 8
    np.testing.assert_allclose(times(tmp_path / name), times(source), atol=1e-3)
    assert min(map(psnr, decode(tmp_path / name), decode(source))) > 31
    ffmpeg("-xerror -i", tmp_path / name, "-f null -")


def test_only_what_is_missing_is_made_and_the_filter_does_not_show_the_join(tmp_path):
    source = write_frames(tmp_path / "in", FRAMES)
    sf.run(Aliasing(), source, tmp_path / "unbroken", smooth=0.8)
    stopped(Aliasing(), source, tmp_path / "out", smooth=0.8)
    assert not (tmp_path / "out").exists()
    reports = []
    result = sf.run(Aliasing(), source, tmp_path / "out", smooth=0.8, on_progress=reports.append)
    assert (result.frames, result.resumed) == (30, 17)
    assert [report.done for report in reports] == [done / 30 for done in range(18, 31)]
    assert np.abs(read_frames(tmp_path / "out") - read_frames(tmp_path / "unbroken")).mean((1, 2, 3)).max() < 1 / 255


class Scaling(torch.nn.Module):
    """It has no weights to tell it by."""

    def __init__(self, factor=1.0):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        return self.factor * x


@pytest.mark.parametrize(
    ("model", "options", "difference"),
    [
        (Scaling(), {"smooth": 0.5, "height": 16}, "smooth was 0.0 and is now 0.5; height was None and is now 16"),
        (Scaling(), {"start": "0:00.2"}, "start was None and is now 0.2"),
        (Scaling(1.001), {}, "the code differed"),
        (Gain(), {}, "the model differed"),
    ],
)
def test_other_settings_are_refused_with_the_differences(tmp_path, model, options, difference):
    source = write_frames(tmp_path / "in", FRAMES[:12])
    stopped(Scaling(), source, tmp_path / "out", 9)
    with pytest.raises(sf.SteadyframeError, match=difference):
        sf.run(model, source, tmp_path / "out", **options)
    assert len(list(tmp_path.glob("out.partial/*/*.png"))) == 9
    assert sf.run(model, source, tmp_path / "out", force=True, **options).resumed == 0


def test_a_frame_that_fails_is_named_and_once_it_is_mended_the_render_goes_on(tmp_path):
    class Normalizing(Gain):
        def forward(self, x):
            return x / x.amax((1, 2, 3), keepdim=True)

    source = write_frames(tmp_path / "in", [*FRAMES[:10], 0 * FRAMES[0], FRAMES[11]])
    with pytest.raises(sf.SteadyframeError, match=r"(?s)NaN or infinity for frame 10 \(010.*10 frames are kept in"):
        sf.run(Normalizing(), source, tmp_path / "out")
    write_image(source / "010.png", FRAMES[10])
    intact = (source / "003.png").read_bytes()
    write_image(source / "003.png", FRAMES[20])
    with pytest.raises(sf.SteadyframeError, match="the source differed"):
        sf.run(Normalizing(), source, tmp_path / "out")
    (source / "003.png").write_bytes(intact)
    assert sf.run(Normalizing(), source, tmp_path / "out").resumed == 10


@pytest.mark.parametrize(("failing", "kept"), [(2, 7), (3, 12)], ids=["in a segment", "in the join"])
def test_a_render_goes_on_after_a_full_disk(tmp_path, monkeypatch, failing, kept):
    source, files = write_frames(tmp_path / "in", FRAMES[:12]), itertools.count()

    def flush(_):
        if next(files) == failing:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("steadyframe.render.destinations.flush_to_disk", flush)
    with pytest.raises(sf.SteadyframeError, match=f"(?s)No space left.*{kept} frames are kept"):
        sf.run(Gain(), source, tmp_path / "out.mp4")
    assert sf.run(Gain(), source, tmp_path / "out.mp4").resumed == kept
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out.mp4"]


def test_a_newer_work_folder_is_refused_and_left_whole(tmp_path, clip):
    (record := tmp_path / "out.partial/render.json").parent.mkdir()
    record.write_text(json.dumps({"format": "steadyframe render", "version": 3}))
    with pytest.raises(sf.SteadyframeError, match="from a newer steadyframe"):
        sf.run(Gain(), clip, tmp_path / "out", force=True)
    assert list(record.parent.iterdir()) == [record]


def test_depth_keeps_the_scale_that_the_first_run_found(tmp_path):
    class Depth(Gain):
        def forward(self, x):
            return 100 * x[:, :1]

    source, model = write_frames(tmp_path / "in", FRAMES[:12]), Depth()
    stopped(model, source, tmp_path / "out.mp4", 9)
    record = json.loads((path := tmp_path / "out.mp4.partial/render.json").read_text())
    path.write_text(json.dumps(record | {"kind": {"low": -100, "high": 1000}}))
    assert "from -100 (black) to 1000 (white)" in sf.run(model, source, tmp_path / "out.mp4").finding


def test_a_render_goes_on_as_the_kind_that_its_first_run_found(tmp_path):
    source, model = write_frames(tmp_path / "in", FRAMES[:12]), maps.Matte()
    stopped(model, source, tmp_path / "out", 9, kind="depth")
    with pytest.raises(sf.SteadyframeError, match="kind was depth and is now matte"):
        sf.run(model, source, tmp_path / "out", kind="matte")
    assert sf.run(model, source, tmp_path / "out").kind == "depth"
    assert {path.suffix for path in (tmp_path / "out").iterdir()} == {".exr"}


def test_an_edit_to_the_models_file_or_its_buffers_is_another_render(tmp_path):
    code = """
import torch
AMOUNT = {}
class Net(torch.nn.BatchNorm2d):
    def __init__(self):
        super().__init__(3)
    def forward(self, x):  # {}
        return super().forward(x) * (1 if x.shape[2] == x.shape[3] else AMOUNT)
"""

    def model(amount, comment="", mean=0):
        (file := tmp_path / f"net{int(amount)}{comment}.py").write_text(code.format(amount, comment))
        loaded = sf.load(f"{file}:Net")
        loaded.network.running_mean += mean
        return loaded

    source = write_frames(tmp_path / "in", FRAMES[:12])
    stopped(model(1), source, tmp_path / "out", 9)
    for other, words in [(model(0.5), "the code differed"), (model(1, mean=1e-4), "the buffers differed")]:
        with pytest.raises(sf.SteadyframeError, match=words):
            sf.run(other, source, tmp_path / "out")
    assert sf.run(model(1, "reworded"), source, tmp_path / "out").resumed == 9


@pytest.mark.parametrize("retouched", [0, 12], ids=["a rendered frame", "one that the filter looked ahead to"])
def test_one_pixel_changed_in_a_frame_that_was_read_is_another_render(tmp_path, retouched):
    (source := tmp_path / "in").mkdir()
    for index, frame in enumerate(FRAMES):
        write_image(source / f"{index:03}.bmp", frame)  # uncompressed, so that an edit keeps its size
    stopped(Gain(), source, tmp_path / "out", 5, smooth=0.8)
    edited = FRAMES[retouched].copy()
    edited[0, 0] = 1 - edited[0, 0]
    write_image(source / f"{retouched:03}.bmp", edited)
    with pytest.raises(sf.SteadyframeError, match="the source differed"):
        sf.run(Gain(), source, tmp_path / "out", smooth=0.8)


def test_frames_in_memory_resume_only_if_they_are_the_same(tmp_path):
    stopped(Gain(), FRAMES, tmp_path / "out", 9)
    with pytest.raises(sf.SteadyframeError, match="the source differed"):
        sf.run(Gain(), FRAMES * 0.999, tmp_path / "out")
    assert sf.run(Gain(), FRAMES, tmp_path / "out").resumed == 9


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_work_folder_goes_on(tmp_path, version):
    shutil.copytree(STORED / "render-1/in", tmp_path / "in")
    shutil.copytree(STORED / f"render-{version}/out.partial", tmp_path / "out.partial")
    result = sf.run(torch.nn.Identity(), tmp_path / "in", tmp_path / "out")
    assert (result.frames, result.resumed) == (3, 2)
    np.testing.assert_array_equal(read_frames(tmp_path / "out"), read_frames(tmp_path / "in"))
