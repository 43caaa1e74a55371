"""The workers here are started by the test, on loopback."""

import os
import signal
import sys
import time
from dataclasses import replace

import distributed
import numpy as np
import pytest
from steadyframe.render.rendering import render

import steadyframe as sf
from steadyframe.cluster import gpu_shares
from steadyframe.errors import warn
from steadyframe.render import segments
from tests.ffmpeg import decode, encode, needs_ffmpeg, sound, times
from tests.footage import panning, read_frames

pytestmark = needs_ffmpeg


def test_workers_of_which_one_dies_give_the_result_of_one_process(tmp_path, monkeypatch):
    source = encode(tmp_path / "in.mp4", panning(40), "-g 8 -bf 0 -pix_fmt yuv420p", inputs=["-f lavfi -i sine=d=1.6"])
    flicker = np.random.default_rng(0).uniform(0.8, 1, (40, 1, 1, 1))
    processed = encode(tmp_path / "made.mp4", flicker * panning(40), "-g 8 -pix_fmt yuv420p")
    log, module = tmp_path / "stretches", sys.modules[sf.deflicker.__module__]

    def render_with_a_death(job, *rest):
        def frames(kind, stretch):
            """Nested, so that it travels to the workers as code."""
            segments.MOST_FRAMES = 6
            with log.open("a") as file:
                print(stretch.start, stretch.stop, file=file)
            for index, frame in enumerate(job.frames(kind, stretch), stretch.start):
                if index == 35 and stretch.start == 20:
                    while not list(tmp_path.glob("*.partial/000026-*")):
                        time.sleep(0.01)
                    os.kill(os.getpid(), signal.SIGKILL)
                yield frame
            warn(f"From a worker that reached {stretch.stop}")

        return render(replace(job, frames=frames), *rest)

    sf.deflicker(source, processed, alone := tmp_path / "alone.mkv", codec="ffv1")
    monkeypatch.setattr(module, "render", render_with_a_death)
    with pytest.warns(sf.SteadyframeWarning, match="From a worker"):
        sf.deflicker(source, processed, shared := tmp_path / "shared.mkv", codec="ffv1", workers=2)
    assert sorted(log.read_text().splitlines()) == ["0 20", "20 40", "32 40"]
    assert np.abs(decode(shared) - decode(alone)).mean((1, 2, 3)).max() < 1 / 255
    assert times(shared) == times(alone)
    np.testing.assert_array_equal(sound(shared), sound(alone))
    assert not list(tmp_path.glob("*.partial"))


def test_a_model_travels_to_a_schedulers_workers(tmp_path, aliasing, clip):
    model = sf.load(aliasing[0], weights=aliasing[2])
    sf.run(model, clip, tmp_path / "alone", tile=32)
    private = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp://", "scheduler_port": 0}
    with distributed.LocalCluster(n_workers=2, processes=False, **private) as cluster:
        sf.run(model, clip, tmp_path / "shared", tile=32, scheduler=cluster.scheduler_address)
    np.testing.assert_allclose(read_frames(tmp_path / "shared"), read_frames(tmp_path / "alone"), atol=1.1 / 255)


def test_each_worker_gets_one_of_the_visible_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,2")
    assert [share["CUDA_VISIBLE_DEVICES"] for share in gpu_shares(3, 2)] == ["5", "2", "5"]
    assert gpu_shares(2, 0) == [{}, {}]
