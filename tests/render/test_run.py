import threading

import numpy as np
import pytest
import torch

import steadyframe as sf
from tests.footage import as_tensor, panning, psnr, read_frames, write_frames
from tests.networks import Aliasing, Gain


def test_frames_are_the_models_own_output_and_compare_puts_the_old_on_the_left(clip, tmp_path):
    source = read_frames(clip)
    new = Aliasing().eval()(as_tensor(source)).detach().clamp(0, 1).permute(0, 2, 3, 1)
    sf.run(Aliasing(), clip, tmp_path / "out", compare=Gain(0.5))
    assert min(tmp_path.glob("out/*")).name == "000000.png"
    np.testing.assert_allclose(read_frames(tmp_path / "out"), np.concatenate([source / 2, new], 2), atol=0.51 / 255)


def test_smooth_is_deflicker_after_run(clip, tmp_path):
    sf.run(Aliasing(), clip, tmp_path / "raw")
    sf.deflicker(clip, tmp_path / "raw", tmp_path / "later")
    sf.run(Aliasing(), clip, tmp_path / "at once", smooth=0.8, tile=32)
    raw, later, at_once = (read_frames(tmp_path / name) for name in ("raw", "later", "at once"))
    assert psnr(later, at_once) > 50
    assert psnr(later, raw) < 35


@pytest.mark.parametrize("smooth", [0, 0.8])
def test_an_error_midway_comes_out_intact_and_leaves_no_file_or_thread(tmp_path, smooth):
    class FailsLate(Gain):
        def forward(self, x):
            if (x == 1).flatten(1).all(1).any():
                raise OSError("their own")
            return x

    source = write_frames(tmp_path / "in", [*panning(20), np.ones((64, 96, 3))] * 2)
    with pytest.raises(OSError, match="their own"):
        sf.run(FailsLate(), source, tmp_path / "out.mp4", smooth=smooth, tile=128)
    assert list(tmp_path.iterdir()) == [source]
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("steadyframe")]


@pytest.mark.parametrize(
    ("frames", "message"), [(panning(5), r"8 frames.*has 5"), (panning(8, width=64), r"96x64.*64x64")]
)
def test_clips_that_do_not_match_are_refused_with_both_figures(clip, tmp_path, frames, message):
    with pytest.raises(sf.SteadyframeError, match=message):
        sf.deflicker(clip, write_frames(tmp_path / "processed", frames), tmp_path / "out")


def test_force_replaces_frames_and_nothing_else(clip, tmp_path):
    out = write_frames(tmp_path / "out", panning(12))
    sf.run(Gain(), clip, out, force=True)
    assert len(list(out.iterdir())) == 8
    (out / "thesis.txt").touch()
    with pytest.raises(sf.SteadyframeError, match=r"thesis\.txt"):
        sf.run(Gain(), clip, out, force=True)
    with pytest.raises(sf.SteadyframeError, match="would overwrite the input"):
        sf.run(Gain(), clip, clip, force=True)


def test_the_callers_model_is_left_as_it_was(clip, tmp_path):
    model = Aliasing().double().train()
    sf.run(model, clip, tmp_path / "out")
    assert model.training
    torch.testing.assert_close(model.state_dict(), Aliasing().double().state_dict())
