import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import steadyframe as sf
from tests.commands import command_line, steadyframe
from tests.networks import Aliasing

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def command(aliasing, photos):
    return ["stabilize", *aliasing, photos, "--steps", 100, "--seed", 3, "--crop-px", 32, "--no-keep-style", "-o"]


def stopped(command, out, how):
    def heed_ctrl_c():  # a suite started in a shell's background inherits an ignored SIGINT
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    arguments = command_line(*command, out)
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c) as process:
        while not out.with_name(f"{out.name}.checkpoint").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)
        process.send_signal(how)
        return process.communicate()[1], process.returncode


def test_a_killed_run_resumes_to_the_same_bits(command, tmp_path):
    stopped(command, tmp_path / "killed.pth", signal.SIGKILL)
    assert not (tmp_path / "killed.pth").exists()

    other = steadyframe(*command, tmp_path / "killed.pth", "--seed", 4)
    assert other.code == 2
    assert "seed was 3 and is now 4" in other.err

    assert steadyframe(*command, tmp_path / "killed.pth", "--json").json["training"]["resumed_at_step"] >= 5
    steadyframe(*command, tmp_path / "whole.pth")
    killed, whole = (torch.load(tmp_path / name) for name in ("killed.pth", "whole.pth"))
    torch.testing.assert_close(killed, whole, rtol=0, atol=0)
    assert not torch.equal(whole["tone.weight"], Aliasing().tone.weight)
    assert not list(tmp_path.glob("*.checkpoint"))


def test_ctrl_c_says_how_to_go_on(command, tmp_path):
    message, code = stopped(command, tmp_path / "out.pth", signal.SIGINT)
    assert code == 130
    assert "Run the same command again to resume" in message
    assert "Traceback" not in message
    assert [path.name for path in tmp_path.iterdir()] == ["out.pth.checkpoint"]


def test_a_damaged_checkpoint_is_named_and_left(command, tmp_path):
    checkpoint = tmp_path / "out.pth.checkpoint"
    checkpoint.write_bytes(content := (STORED / "checkpoint-1" / "run.checkpoint").read_bytes()[:500])
    finished = steadyframe(*command, tmp_path / "out.pth")
    assert finished.code == 2
    assert f"{checkpoint} is damaged" in finished.err
    assert checkpoint.read_bytes() == content


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_checkpoint_resumes(tmp_path, version):
    folder, reports = shutil.copytree(STORED / f"checkpoint-{version}", tmp_path / "copy"), []
    model = sf.load(Aliasing(), weights=STORED / "aliasing.safetensors")
    options = {"steps": 8, "crop_px": 32, "on_finish": reports.append}
    with pytest.raises(sf.SteadyframeError, match="keep_style was False and is now True"):
        sf.stabilize(model, STORED / "images", checkpoint=folder / "run.checkpoint", keep_style=True, **options)
    sf.stabilize(model, STORED / "images", checkpoint=folder / "run.checkpoint", **options)
    assert (reports[0].resumed_at_step, reports[0].steps) == (4, 8)


def test_two_processes_train_one_model_from_a_windows_launcher_in_a_slurm_job(command, tmp_path):
    with zipfile.ZipFile(launcher := tmp_path / "steadyframe.exe", "w") as archive:
        archive.writestr("__main__.py", "from steadyframe.cli import main; main()")
    slurm = {"SLURM_NTASKS": "1", "SLURM_JOB_NAME": "train", "SLURM_JOB_ID": "7"}
    slurm |= dict.fromkeys(["SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID"], "0")
    arguments = [*command, tmp_path / "two.pth", "--steps", 45, "--json"]
    finished = subprocess.run(
        [sys.executable, launcher, *map(str, arguments), "--devices", "2"],
        env=os.environ | slurm,
        capture_output=True,
        text=True,
        check=True,
        timeout=300,
    )
    assert finished.stdout.count('"verdict"') == 1
    assert "Steadier" in finished.stdout
    steadyframe(*command, tmp_path / "one.pth", "--steps", 45)
    one, two = (torch.load(tmp_path / name)["tone.weight"] for name in ("one.pth", "two.pth"))
    assert not torch.equal(one, two), "the second process's batches must count"
    assert not list(tmp_path.glob("*.checkpoint"))


def test_two_tasks_that_srun_started_train_one_model(command, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        slurm = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "SLURM_NODEID": "0"}
    slurm |= dict.fromkeys(["SLURM_NTASKS", "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS_PER_NODE"], "2")
    options = ["--steps", 3, "--alpha", 0.9, "--learning-rate", 0.01, "--device", "cpu"]
    arguments = command_line(*command, tmp_path / "two.pth", *options, "--devices", 2)

    def task(rank):
        environment = os.environ | slurm | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank}
        return subprocess.run(arguments, env=environment, stdout=subprocess.PIPE, text=True, check=True, timeout=300)

    with ThreadPoolExecutor(2) as pool:
        assert ["Wrote" in finished.stdout for finished in pool.map(task, "01")] == [True, False]
    steadyframe(*command, tmp_path / "one.pth", *options)
    one, two = (torch.load(tmp_path / name)["tone.weight"] for name in ("one.pth", "two.pth"))
    assert not torch.equal(one, two), "the second task's batches must count"


def test_tasks_that_srun_started_must_match_the_devices(command, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    finished = steadyframe(*command, tmp_path / "out.pth", "--device", "cpu", "--devices", 2)
    assert "srun started 4 tasks for --devices 2" in finished.err
