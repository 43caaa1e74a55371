"""Each scheduler and worker here is started by the test, on loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
import types
from pathlib import Path

import pytest

import steadyframe as sf
from steadyframe.cluster import Cluster
from steadyframe.studies.trial import Findings, Trial, run_trials, with_seeds
from tests.commands import steadyframe

OPTIONS = {"alphas": [0.5, 0.9], "seeds": 1, "steps": 2, "crop_px": 32, "batch": 2}


@contextlib.contextmanager
def dask(*arguments, folder):
    command = [Path(sys.executable).with_name("dask"), *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    command += ["--dashboard-address", "127.0.0.1:0"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def figures_in(folder):
    return {path.name: json.loads(path.read_text())["figures"] for path in folder.glob("trials/*")}


@pytest.fixture
def model(aliasing):
    return sf.load(aliasing[0], weights=aliasing[2])


def test_local_workers_run_the_trials(aliasing, small_photos, tmp_path, capfd):
    options = ["--alphas", "0.5,0.9", "--seeds", 1, "--steps", 1, "--crop-px", 32, "--workers", 1, "--json"]
    finished = steadyframe("sweep", *aliasing, small_photos, "-o", tmp_path, *options)
    assert [row["arm"]["alpha"] for row in finished.json["rows"]] == [0.5, 0.9]
    assert "Traceback" not in finished.err + capfd.readouterr().err


def test_an_unreachable_scheduler_is_named(model, small_photos, tmp_path, monkeypatch):
    monkeypatch.setattr("steadyframe.cluster._CONNECT_S", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(sf.SteadyframeError, match=f"Cannot reach a Dask scheduler at {address}"):
            sf.sweep(model, small_photos, tmp_path / "out", scheduler=address, **OPTIONS)
    assert not list(tmp_path.iterdir())


def test_local_workers_of_a_sweep_get_a_gpu_each(model, small_photos, tmp_path, monkeypatch):
    def connect(cluster, files, *, gpus=0):
        raise InterruptedError(f"{cluster.workers} workers on {gpus} GPUs")

    monkeypatch.setattr(Cluster, "connect", connect)
    monkeypatch.setattr("steadyframe.models.devices.local_device", lambda *_, **__: "cpu")
    monkeypatch.setattr("torch.cuda.device_count", lambda: 3)
    with pytest.raises(InterruptedError, match="2 workers on 3 GPUs"):
        sf.sweep(model, small_photos, tmp_path, workers=2, device="cuda", **OPTIONS)


def test_work_for_a_scheduler_may_name_a_device_that_is_not_here(model, clip, tmp_path, monkeypatch):
    def connect(cluster, files, *, gpus=0):
        raise InterruptedError

    monkeypatch.setattr(Cluster, "connect", connect)
    remote = ["--scheduler", "never-reached", "--device", "mtia"]
    assert steadyframe("reproduce", "hdr", "--scale", "smoke", "-o", tmp_path / "hdr", "--dry-run", *remote).code == 0
    with pytest.raises(InterruptedError):
        sf.run(model, clip, tmp_path / "out", scheduler="never-reached", device="mtia")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The address of a scheduler, and a function that adds a worker to it."""
    folder = tmp_path_factory.mktemp("cluster")
    with contextlib.ExitStack() as stack:
        scheduler = stack.enter_context(dask("scheduler", "--port", "0", "--scheduler-file", "at", folder=folder))
        while not ((folder / "at").exists() and (folder / "at").read_text().strip().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.05)
        address = json.loads((folder / "at").read_text())["address"]

        def add_worker():
            return stack.enter_context(dask("worker", address, "--nthreads", "1", "--no-nanny", folder=folder))

        add_worker()
        yield address, add_worker


def test_a_sweep_on_a_cluster_equals_one_in_this_process(cluster, model, small_photos, tmp_path):
    sf.sweep(model, small_photos, tmp_path / "here", **OPTIONS)
    assert not sf.sweep(model, small_photos, tmp_path / "there", scheduler=cluster[0], **OPTIONS).failed
    assert figures_in(tmp_path / "there") == figures_in(tmp_path / "here")


def test_a_device_that_is_not_here_is_the_workers_to_refuse(cluster, model, small_photos, tmp_path):
    with (
        pytest.raises(sf.SteadyframeError, match=r"Every trial failed.*no device 'mtia'"),
        pytest.warns(sf.SteadyframeWarning),
    ):
        sf.sweep(model, small_photos, tmp_path, scheduler=cluster[0], device="mtia", **OPTIONS)


def test_a_worker_that_is_killed_loses_no_trial(cluster, tmp_path):
    address, add_worker = cluster
    doomed, killed = add_worker().pid, tmp_path / "killed"

    def work(trial):
        if os.getpid() == doomed:
            killed.touch()
            os.kill(doomed, signal.SIGKILL)
        time.sleep(0 if killed.exists() else 0.5)  # so that trials are left when that worker has started
        return Findings({"square": trial.seed**2})

    outcomes = list(run_trials(Cluster(scheduler=address), work, with_seeds([{}], 120), []))
    assert killed.exists()
    assert sorted(one.findings.figures["square"] for one in outcomes) == [seed**2 for seed in range(120)]


def test_a_file_that_a_worker_cannot_see_is_named(cluster, tmp_path):
    with pytest.raises(sf.SteadyframeError, match=r"The worker at .* cannot see .*elsewhere"):
        list(run_trials(Cluster(scheduler=cluster[0]), print, [Trial({}, 0)], [tmp_path / "elsewhere"]))


def test_work_that_a_worker_cannot_load_fails_its_trials(cluster, monkeypatch):
    only_here = types.ModuleType("only_here")
    only_here.Work = type("Work", (), {"__module__": "only_here"})
    monkeypatch.setitem(sys.modules, "only_here", only_here)
    (outcome,) = run_trials(Cluster(scheduler=cluster[0]), only_here.Work(), [Trial({}, 0)], [])
    assert "No module named 'only_here'" in outcome.error
