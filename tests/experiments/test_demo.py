import av
import torch

from steadyframe.experiments.colorizer import Colorizer
from steadyframe.experiments.demo import run_demo
from steadyframe.progress import ignore


def test_a_short_demo_steadies_its_colorizer_and_writes_everything(tmp_path):
    demo = run_demo(tmp_path / "demo", device="cpu", force=False, on_progress=ignore, colorizer_steps=100, minutes=0.1)
    assert demo.measurement.verdict in (tmp_path / "demo" / "report.html").read_text()
    for name in ("before.pth", "after.pth"):
        Colorizer().load_state_dict(torch.load(tmp_path / "demo" / name), strict=True)
    with av.open(tmp_path / "demo" / "compare.mp4") as video:
        assert [frame.width for frame in video.decode(video=0)] == [768] * 40
    assert demo.measurement.comparison.flicker_reduction >= 1
