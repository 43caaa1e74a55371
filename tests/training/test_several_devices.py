import os
import socket
import subprocess
import sys
import zipfile
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch

from tests.commands import steadyframe
from tests.processes import FORKS


@pytest.fixture
def command(aliasing, small_photos):
    return ["stabilize", *aliasing, small_photos, "--crop-px", 32, "--batch", 2, "--no-keep-style", "--device", "cpu"]


def assert_differs_from_one_device(command, folder):
    steadyframe(*command, "-o", folder / "one.pth")
    one, two = (torch.load(folder / name)["tone.weight"] for name in ("one.pth", "two.pth"))
    assert not torch.equal(one, two), "the second process's batches must count"
    assert not list(folder.glob("*.checkpoint"))


def test_two_processes_train_one_model_from_a_windows_launcher_in_a_slurm_job(command, tmp_path):
    with zipfile.ZipFile(launcher := tmp_path / "steadyframe.exe", "w") as archive:
        archive.writestr("__main__.py", "from steadyframe.cli import main; main()")
    slurm = {"SLURM_NTASKS": "1", "SLURM_JOB_NAME": "train", "SLURM_JOB_ID": "7"}
    slurm |= dict.fromkeys(["SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID"], "0")
    command += ["--steps", 21, "--learning-rate", 0.01, "--json"]  # with a check on the way
    finished = subprocess.run(
        [sys.executable, launcher, *map(str, command), "-o", tmp_path / "two.pth", "--devices", "2"],
        env=os.environ | slurm,
        capture_output=True,
        text=True,
        check=True,
        timeout=300,
    )
    assert finished.stdout.count('"verdict"') == 1
    assert "Steadier" in finished.stdout
    assert_differs_from_one_device(command, tmp_path)


def task(environment, arguments):
    os.environ.update(environment)
    return steadyframe(*arguments)


def test_two_tasks_that_srun_started_find_a_rate_and_train_one_model(command, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        slurm = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "SLURM_NODEID": "0"}
    slurm |= dict.fromkeys(["SLURM_NTASKS", "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS_PER_NODE"], "2")
    command += ["--steps", 2, "--alpha", 0.9]
    ranks = [slurm | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank} for rank in "01"]
    with ProcessPoolExecutor(2, FORKS) as pool:
        finished = pool.map(task, ranks, [[*command, "-o", tmp_path / "two.pth", "--devices", 2]] * 2, timeout=300)
        assert [(one.code, "Wrote" in one.out) for one in finished] == [(0, True), (0, False)]
    assert_differs_from_one_device(command, tmp_path)


def test_tasks_that_srun_started_must_match_the_devices(command, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    finished = steadyframe(*command, "-o", tmp_path / "out.pth", "--devices", 2)
    assert "srun started 4 tasks for --devices 2" in finished.err
