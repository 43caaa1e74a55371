import subprocess
import sys

import pytest
import torch

from tests.commands import steadyframe
from tests.footage import read_frames
from tests.networks import Aliasing


def test_measure_stabilize_and_run(aliasing, photos, clip, tmp_path):
    factory, _, old = aliasing
    new = tmp_path / "steady.pth"
    assert "This model flickers" in steadyframe("measure", *aliasing, clip).out

    trained = steadyframe(
        "stabilize", *aliasing, photos, "-o", new, "--steps", 80, "--crop-px", 32, "--clip", clip, "--no-keep-style"
    )
    assert "left" in trained.err
    assert trained.out.startswith("Steadier")
    Aliasing().load_state_dict(torch.load(new), strict=True)

    measured = steadyframe("measure", factory, clip, "--weights", new, "--baseline", old, "--json").json
    assert measured["comparison"]["net_reduction"] > 1.5
    steadyframe("run", factory, "--smooth", clip, "-o", tmp_path / "both", "--weights", new, "--compare", old)
    assert read_frames(tmp_path / "both").shape == (8, 64, 192, 3)


def test_a_dry_run_shows_the_plan_and_writes_nothing(aliasing, photos, tmp_path):
    plan = steadyframe(
        "stabilize", *aliasing, photos, "-o", tmp_path / "out.pth", "--dry-run", "--no-keep-style", "--json"
    ).json
    assert (plan["size_multiple"], plan["training_images"], plan["flickers"]) == (4, 4, True)
    assert plan["minutes"] == pytest.approx(10, rel=0.01)
    assert not list(tmp_path.iterdir())


def imported_by(code):
    script = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_help_imports_nothing_heavy():
    assert not imported_by("import steadyframe.cli as c; c.main(['sweep', '--help'])") & {"torch", "numpy", "cv2"}


def test_the_loss_and_the_layers_need_torch_alone():
    modules = imported_by("import steadyframe.steerable; steadyframe.SingleFrameLoss")
    assert not modules & {"av", "cv2", "lightning", "matplotlib", "safetensors", "skimage", "typer"}


def test_training_from_images_needs_no_video_library():
    assert not imported_by("import steadyframe; steadyframe.stabilize") & {"av", "OpenEXR", "distributed"}
