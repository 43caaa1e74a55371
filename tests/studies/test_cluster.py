"""Each scheduler and worker here is started by the test, on loopback."""

import contextlib
import json
import socket
import subprocess
import sys
import time
import types
from pathlib import Path

import pytest

import steadyframe as sf
from steadyframe.cluster import Cluster
from steadyframe.studies.trial import Trial, run_trials
from tests.commands import command_line, steadyframe

OPTIONS = {"alphas": [0.5, 0.9], "seeds": 3, "steps": 10, "crop_px": 32, "batch": 2}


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


def test_a_sweep_that_loses_a_worker_equals_one_in_this_process(model, photos, tmp_path):
    with contextlib.ExitStack() as stack:
        scheduler = stack.enter_context(dask("scheduler", "--port", "0", "--scheduler-file", "at", folder=tmp_path))
        while not ((tmp_path / "at").exists() and (tmp_path / "at").read_text().strip().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.05)
        address = json.loads((tmp_path / "at").read_text())["address"]
        workers = [
            stack.enter_context(dask("worker", address, "--nthreads", "1", "--no-nanny", folder=tmp_path))
            for _ in range(2)
        ]
        sf.sweep(model, photos, tmp_path / "here", **OPTIONS)

        def kill_one(progress):
            if progress.done:
                workers[0].kill()

        result = sf.sweep(model, photos, tmp_path / "there", scheduler=address, on_progress=kill_one, **OPTIONS)
        # Neither has this device, but it is the worker's to refuse.
        with (
            pytest.raises(sf.SteadyframeError, match=r"Every trial failed.*no device 'mtia'"),
            pytest.warns(sf.SteadyframeWarning),
        ):
            sf.sweep(model, photos, tmp_path / "gpu", scheduler=address, device="mtia", alphas=[0.5], seeds=1, steps=1)
        with pytest.raises(sf.SteadyframeError, match=r"The worker at .* cannot see .*elsewhere"):
            list(run_trials(Cluster(scheduler=address), print, [Trial({}, 0)], [tmp_path / "elsewhere"]))
        assert workers[0].poll() is not None
    assert not result.failed
    assert figures_in(tmp_path / "there") == figures_in(tmp_path / "here")


def test_local_workers_run_the_trials(aliasing, photos, tmp_path):
    options = ["--alphas", "0.5,0.9", "--seeds", 1, "--steps", 2, "--workers", 2, "--json"]
    command = command_line("sweep", *aliasing, photos, "-o", tmp_path, *options)
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert [row["arm"]["alpha"] for row in json.loads(finished.stdout)["rows"]] == [0.5, 0.9]
    assert "Traceback" not in finished.stderr


def test_work_that_a_worker_cannot_load_fails_its_trials(monkeypatch):
    only_here = types.ModuleType("only_here")
    only_here.Work = type("Work", (), {"__module__": "only_here"})
    monkeypatch.setitem(sys.modules, "only_here", only_here)
    (outcome,) = run_trials(Cluster(workers=1), only_here.Work(), [Trial({}, 0)], [])
    assert "No module named 'only_here'" in outcome.error


def test_an_unreachable_scheduler_is_named(model, photos, tmp_path, monkeypatch):
    monkeypatch.setattr("steadyframe.cluster._CONNECT_S", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(sf.SteadyframeError, match=f"Cannot reach a Dask scheduler at {address}"):
            sf.sweep(model, photos, tmp_path / "out", scheduler=address, **OPTIONS)
    assert not list(tmp_path.iterdir())


def test_local_workers_of_a_sweep_get_a_gpu_each(model, photos, tmp_path, monkeypatch):
    def connect(cluster, files, *, gpus=0):
        raise InterruptedError(f"{cluster.workers} workers on {gpus} GPUs")

    monkeypatch.setattr(Cluster, "connect", connect)
    monkeypatch.setattr("steadyframe.studies.sweep.local_device", lambda *_, **__: "cpu")
    monkeypatch.setattr("torch.cuda.device_count", lambda: 3)
    with pytest.raises(InterruptedError, match="2 workers on 3 GPUs"):
        sf.sweep(model, photos, tmp_path, workers=2, device="cuda", **OPTIONS)


def test_work_for_a_scheduler_may_name_a_device_that_is_not_here(model, clip, tmp_path, monkeypatch):
    def connect(cluster, files, *, gpus=0):
        raise InterruptedError

    monkeypatch.setattr(Cluster, "connect", connect)
    remote = ["--scheduler", "never-reached", "--device", "mtia"]
    assert steadyframe("reproduce", "hdr", "--scale", "smoke", "-o", tmp_path / "hdr", "--dry-run", *remote).code == 0
    with pytest.raises(InterruptedError):
        sf.run(model, clip, tmp_path / "out", scheduler="never-reached", device="mtia")
