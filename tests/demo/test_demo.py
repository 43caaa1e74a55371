import av
import numpy as np
import torch
from huggingface_hub import constants as hub
from PIL import Image

from steadyframe.demo.demo import run_demo
from steadyframe.demo.network import WEIGHTS, Glass
from steadyframe.progress import ignore
from tests.ffmpeg import decode, needs_ffmpeg


@needs_ffmpeg
def test_a_short_demo_gains_offline_and_writes_everything(tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(hub, "HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr("steadyframe.demo.demo._CLIP_FRAMES", 8)
    folder, plans = tmp_path / "demo", []
    demo = run_demo(folder, device="cpu", force=False, on_start=plans.append, on_progress=ignore, steps=200)
    assert [plan.steps for plan in plans] == [200]

    assert demo.measurement.baseline.times_source > 8
    assert demo.measurement.comparison.net_reduction > 2
    assert demo.measurement.comparison.detail > 0.8
    assert demo.measurement.verdict in (folder / "report.html").read_text()
    for name in ("before.pth", "after.pth"):
        Glass().load_state_dict(torch.load(folder / name), strict=True)
    with av.open(folder / "compare.mp4") as video, Image.open(folder / "overview.webp") as animation:
        frames = np.stack([frame.to_ndarray(format="gray") / 255 for frame in video.decode(video=0)])
        assert animation.n_frames == len(frames) == 8
    was, trained, filtered = (np.diff(panel, 2, axis=0).std() for panel in np.split(frames, 3, axis=2))
    assert max(trained, filtered) < 0.7 * was
    assert decode(folder / "processed.mp4").shape == decode(folder / "clip.mp4").shape
    assert WEIGHTS.stat().st_size < 2**20
