"""The workers here are started by the test, on loopback."""

import os
import signal
import sys
import time

import distributed
import numpy as np
import pytest

import steadyframe as sf
from steadyframe.cluster import gpu_shares
from steadyframe.errors import warn
from steadyframe.models.devices import choose_device
from steadyframe.render import segments
from steadyframe.render.stages import Smoothed
from tests.ffmpeg import decode, encode, needs_ffmpeg, sound, times
from tests.footage import panning, read_frames

pytestmark = needs_ffmpeg


def test_workers_of_which_one_dies_give_the_result_of_one_process(tmp_path, monkeypatch):
    source = encode(tmp_path / "in.mp4", panning(40), "-g 8 -bf 0 -pix_fmt yuv420p", inputs=["-f lavfi -i sine=d=1.6"])
    flicker = np.random.default_rng(0).uniform(0.8, 1, (40, 1, 1, 1))
    processed = encode(tmp_path / "made.mp4", flicker * panning(40), "-g 8 -pix_fmt yuv420p")
    log, module = tmp_path / "spans", sys.modules[sf.deflicker.__module__]

    class Dying(Smoothed):
        """Nested, so that it travels to the workers as code."""

        def frames(self, span):
            segments.MOST_FRAMES = 6
            with log.open("a") as file:
                print(span.start, span.stop, file=file)
            for frame in super().frames(span):
                if frame.index == 35 and span.start == 20:
                    while not list(tmp_path.glob("*.partial/000026-*")):
                        time.sleep(0.01)
                    os.kill(os.getpid(), signal.SIGKILL)
                yield frame
            warn(f"From a worker that reached {span.stop}")

    sf.deflicker(source, processed, alone := tmp_path / "alone.mkv", codec="ffv1")
    monkeypatch.setattr(module, "Smoothed", Dying)
    monkeypatch.delenv("OMP_NUM_THREADS")
    environment = dict(os.environ)
    with pytest.warns(sf.SteadyframeWarning, match="From a worker"):
        sf.deflicker(source, processed, shared := tmp_path / "shared.mkv", codec="ffv1", workers=2)
    assert sorted(log.read_text().splitlines()) == ["0 20", "20 40", "32 40"]
    assert np.abs(decode(shared) - decode(alone)).mean((1, 2, 3)).max() < 1 / 255
    assert times(shared) == times(alone)
    np.testing.assert_array_equal(sound(shared), sound(alone))
    assert not list(tmp_path.glob("*.partial"))
    assert dict(os.environ) == environment


def test_a_model_travels_to_a_schedulers_workers(tmp_path, aliasing, clip):
    model = sf.load(aliasing[0], weights=aliasing[2])
    sf.run(model, clip, tmp_path / "alone", tile=32)
    private = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp://", "scheduler_port": 0}
    with distributed.LocalCluster(n_workers=2, processes=False, **private) as cluster:
        sf.run(model, clip, tmp_path / "shared", tile=32, scheduler=cluster.scheduler_address)
    np.testing.assert_allclose(read_frames(tmp_path / "shared"), read_frames(tmp_path / "alone"), atol=1.1 / 255)


def test_each_worker_takes_one_of_the_gpus(monkeypatch):
    monkeypatch.setattr("steadyframe.models.devices.present_devices", lambda: ["cuda", "cuda:0", "cuda:1", "cpu"])
    taken = []
    for share in gpu_shares(3, 2):
        for name, value in share.items():
            monkeypatch.setenv(name, value)
        taken.append(str(choose_device(None)))
    assert taken == ["cuda:0", "cuda:1", "cuda:0"]
    assert str(choose_device("cuda:1")) == "cuda:1"
    assert gpu_shares(2, 0) == [{}, {}]
