import os
import shutil
import signal
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import steadyframe as sf
from steadyframe.training.checkpoint import Checkpoint
from tests.commands import steadyframe
from tests.footage import panning, photo, write_image
from tests.networks import Aliasing
from tests.processes import FORKS
from tests.short_runs import stabilized

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def command(aliasing, small_photos):
    options = ["--steps", 40, "--seed", 3, "--crop-px", 32, "--batch", 2, "--learning-rate", 0.01, "--no-keep-style"]
    return ["stabilize", *aliasing, small_photos, *options, "-o"]


def signalled(arguments, how, step):
    """Run a command, and send this process a signal once that step is saved."""
    write = Checkpoint.write

    def write_and_signal(checkpoint, state):
        write(checkpoint, state)
        if state["position"]["step"] >= step:
            os.kill(os.getpid(), how)

    Checkpoint.write = write_and_signal
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a suite in a shell's background inherits it ignored
    return steadyframe(*arguments)


def stopped(arguments, how, step):
    with ProcessPoolExecutor(1, FORKS) as pool:
        return pool.submit(signalled, arguments, how, step).result()


def test_a_killed_run_resumes_to_the_same_bits(command, tmp_path):
    with pytest.raises(BrokenProcessPool):
        stopped([*command, tmp_path / "killed.pth"], signal.SIGKILL, 22)  # after a check, and within a round of batches
    assert not (tmp_path / "killed.pth").exists()

    other = steadyframe(*command, tmp_path / "killed.pth", "--seed", 4)
    assert other.code == 2
    assert "seed was 3 and is now 4" in other.err

    assert 22 <= steadyframe(*command, tmp_path / "killed.pth", "--json").json["training"]["resumed_at_step"] < 32
    steadyframe(*command, tmp_path / "whole.pth")
    killed, whole = (torch.load(tmp_path / name) for name in ("killed.pth", "whole.pth"))
    torch.testing.assert_close(killed, whole, rtol=0, atol=0)
    assert not torch.equal(whole["tone.weight"], Aliasing().tone.weight)
    assert not list(tmp_path.glob("*.checkpoint"))


def test_ctrl_c_says_how_to_go_on(command, tmp_path):
    finished = stopped([*command, tmp_path / "out.pth"], signal.SIGINT, 1)
    assert finished.code == 130
    assert "Run the same command again to resume" in finished.err
    assert "Traceback" not in finished.err
    assert [path.name for path in tmp_path.iterdir()] == ["out.pth.checkpoint"]


def test_a_damaged_checkpoint_is_named_and_left(command, tmp_path):
    checkpoint = tmp_path / "out.pth.checkpoint"
    checkpoint.write_bytes(content := (STORED / "checkpoint-1" / "run.checkpoint").read_bytes()[:500])
    finished = steadyframe(*command, tmp_path / "out.pth")
    assert finished.code == 2
    assert f"{checkpoint} is damaged" in finished.err
    assert checkpoint.read_bytes() == content


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_stored_checkpoint_resumes_with_its_own_images_and_settings_alone(tmp_path, small_photos, version):
    folder, reports = shutil.copytree(STORED / f"checkpoint-{version}", tmp_path / "copy"), []
    model = sf.load(Aliasing(), weights=STORED / "aliasing.safetensors")
    resume = partial(sf.stabilize, model, checkpoint=folder / "run.checkpoint", steps=8, crop_px=32)
    with pytest.raises(sf.SteadyframeError, match="keep_style was False and is now True"):
        resume(STORED / "images", keep_style=True)
    with pytest.raises(sf.SteadyframeError, match="the images differed"):
        resume(small_photos)
    with pytest.raises(sf.SteadyframeError, match="the degrade differed"):
        resume(STORED / "images", degrade=torch.sqrt)
    resume(STORED / "images", on_finish=reports.append)
    assert (reports[0].resumed_at_step, reports[0].steps) == (4, 8)


def darkening(factor):
    return lambda target: factor * target


def retouched(path):
    """One byte of one pixel, so that the name and the size stay."""
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def assert_refused(job, subject, **changes):
    with pytest.raises(sf.SteadyframeError, match=f"Cannot resume from .*: the {subject} differed. Repeat"):
        stabilized(**job | changes)


def test_a_checkpoint_knows_its_files_by_their_content_wherever_they_are(tmp_path):
    for folder in ("images", "targets", "clip"):
        (tmp_path / "here" / folder).mkdir(parents=True)
        for index, frame in enumerate(panning(3)):
            write_image(tmp_path / "here" / folder / f"{index}.bmp", frame)

    def job(place):
        data = {name: tmp_path / place / name for name in ("images", "targets", "clip")}
        return {"model": Aliasing(), "steps": 1, "checkpoint": tmp_path / "run", **data}

    stabilized(**job("here"))
    (tmp_path / "here").rename(tmp_path / "moved")
    for folder, subject in {"images": "images", "targets": "images", "clip": "clips"}.items():
        retouched(tmp_path / "moved" / folder / "1.bmp")
        assert_refused(job("moved"), subject)
        retouched(tmp_path / "moved" / folder / "1.bmp")
    assert_refused(job("moved"), "clips", clip=None)
    assert stabilized(**job("moved"))[1].resumed_at_step == 1


def test_a_checkpoint_knows_the_model_degrade_and_every_frame_in_memory(tmp_path):
    class Brighter(Aliasing):
        def forward(self, x):
            return super().forward(x) + 0.1

    frames = {"images": np.stack([photo("coffee", 48, 48)] * 20), "clip": panning(3)}
    job = {"model": Aliasing(), "degrade": darkening(0.5), "steps": 1, "checkpoint": tmp_path / "run", **frames}
    stabilized(**job)

    other_weights, other_buffers = Aliasing(), Aliasing()
    other_weights.tone.bias.data += 1
    other_buffers.texture[1].running_mean += 1
    assert_refused(job, "model", model=other_weights)
    assert_refused(job, "buffers", model=other_buffers)
    assert_refused(job, "code", model=Brighter())
    assert_refused(job, "degrade", degrade=darkening(0.6))
    assert_refused(job, "degrade", degrade=lambda target: 0.5 + target)
    for name, subject in {"images": "images", "clip": "clips"}.items():
        edited = frames[name].copy()
        edited[0, 5, 5] /= 2
        assert_refused(job, subject, **{name: edited})
    renamed = darkening(0.5)
    renamed.__name__ = "another_name"
    assert stabilized(**job | {"degrade": renamed})[1].resumed_at_step == 1
