import subprocess
import sys
import threading
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import steadyframe as sf
from tests.footage import as_tensor, panning, psnr, read_frames, write_frames
from tests.networks import Aliasing, Gain


def test_frames_are_the_models_own_output_and_compare_puts_the_old_on_the_left(clip, tmp_path):
    source = read_frames(clip)
    new = Aliasing().eval()(as_tensor(source)).detach().clamp(0, 1).permute(0, 2, 3, 1)
    sf.run(Aliasing(), clip, tmp_path / "out", compare=Gain(0.5))
    assert min(tmp_path.glob("out/*")).name == min(clip.iterdir()).name
    np.testing.assert_allclose(read_frames(tmp_path / "out"), np.concatenate([source / 2, new], 2), atol=0.51 / 255)


def test_smooth_is_deflicker_after_run(clip, tmp_path):
    sf.run(Aliasing(), clip, tmp_path / "raw")
    sf.deflicker(clip, tmp_path / "raw", tmp_path / "later")
    sf.run(Aliasing(), clip, tmp_path / "at once", smooth=0.8, tile=32)
    raw, later, at_once = (read_frames(tmp_path / name) for name in ("raw", "later", "at once"))
    assert psnr(later, at_once) > 50
    assert psnr(later, raw) < 35


@pytest.mark.parametrize("smooth", [0, 0.8])
def test_an_error_midway_comes_out_intact_and_leaves_no_output_or_thread(tmp_path, smooth):
    class FailsLate(Gain):
        def forward(self, x):
            if (x == 1).flatten(1).all(1).any():
                raise OSError("their own")
            return x

    source = write_frames(tmp_path / "in", [*panning(20), np.ones((64, 96, 3))] * 2)
    with pytest.raises(OSError, match="their own"):
        sf.run(FailsLate(), source, tmp_path / "out.mp4", smooth=smooth, tile=128)
    assert not (tmp_path / "out.mp4").exists()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("steadyframe")]


def test_a_repeated_frame_reuses_the_last_output(tmp_path):
    class Noisy(Gain):
        def forward(self, x):
            return x + 0.05 * torch.rand(len(x), 1, 1, 1)

    order = [0, 0, 1, 1, 1, 2, *[3] * 9, 4]
    sf.run(Noisy(), write_frames(tmp_path / "in", panning(5)[order]), tmp_path / "out")
    frames = read_frames(tmp_path / "out")
    assert [bool(step.any()) for step in np.diff(frames, axis=0)] == [bool(step) for step in np.diff(order)]


@pytest.mark.parametrize("height", [32, 90])
def test_height_scales_the_output(clip, tmp_path, height):
    result = sf.run(Gain(), clip, tmp_path / "out", height=height)
    size = (result.width, result.height)
    assert size == {32: (48, 32), 90: (136, 90)}[height]
    with Image.open(min(clip.iterdir())) as first:
        assert psnr(read_frames(tmp_path / "out")[0], np.asarray(first.resize(size, Image.BICUBIC)) / 255) > 33


def as_apple_does():
    raise RuntimeError("Invalid buffer size: 19.38 GiB")


@pytest.mark.parametrize(
    "exhaust",
    [
        lambda: np.zeros(2**50),
        lambda: torch.empty(2**50),
        lambda: cv2.resize(np.zeros((2, 2, 4)), (2**30, 2**20)),
        as_apple_does,
    ],
)
def test_running_out_of_memory_in_any_library_names_the_way_out(clip, tmp_path, exhaust):
    class Greedy(Gain):
        def forward(self, x):
            return exhaust() if x.shape[2:] == (64, 96) else x

    with pytest.raises(sf.SteadyframeError, match=r"^The work ran out of memory. Try tile=512\.$"):
        sf.run(Greedy(), clip, tmp_path / "out")


def test_options_are_refused_before_torch_is_imported(clip, tmp_path):
    mistakes = ["--smooth 3", "--tile 1", "--codec gif", "--start soon", "--end 0", "--height 0", "--workers 0"]
    mistakes += ["--kind fog", "--fps 0", "--device abacus", "--cutout", "--range 0..9", "--weights absent.pth"]
    program = f"""
import sys
from tests.commands import steadyframe
for mistake in {mistakes}:
    done = steadyframe("run", "torch.nn:Identity", {str(clip)!r}, "-o", {str(tmp_path / "out.mp4")!r}, *mistake.split())
    assert done.code == 2 and done.err.startswith("error: ") and "torch" not in sys.modules, mistake
assert steadyframe("deflicker", *[{str(clip)!r}] * 2, "-o", {str(tmp_path / "out.mp4")!r}).code == 0
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[2])


def test_the_callers_model_is_left_as_it_was(clip, tmp_path):
    model = Aliasing().double().train()
    sf.run(model, clip, tmp_path / "out")
    assert model.training
    torch.testing.assert_close(model.state_dict(), Aliasing().double().state_dict())
