import subprocess
import sys
from pathlib import Path

import pytest
import torch

from steadyframe import cli
from steadyframe.cli import terminal
from steadyframe.progress import Progress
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
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=True, cwd=Path(__file__).parents[2]
        ).stdout.split()
    )


@pytest.mark.skipif(sys.platform != "linux", reason="torch has GNU's OpenMP only on Linux")
@pytest.mark.parametrize(("chosen", "spins"), [({}, 1000), ({"GOMP_SPINCOUNT": "7"}, 7)])
def test_a_commands_threads_soon_stop_spinning_unless_the_user_says_otherwise(chosen, spins, tmp_path):
    command = [sys.executable, "-m", "steadyframe", "reproduce", "nothing", "-o", tmp_path]
    shown = subprocess.run(command, capture_output=True, text=True, env={"OMP_DISPLAY_ENV": "verbose", **chosen})
    assert f"GOMP_SPINCOUNT = '{spins}'" in shown.stderr


def test_help_imports_nothing_heavy():
    assert not imported_by("import steadyframe.cli as c; c.main(['sweep', '--help'])") & {"torch", "numpy", "cv2"}


def test_the_loss_and_the_layers_need_torch_alone():
    modules = imported_by("import steadyframe.steerable; steadyframe.SingleFrameLoss")
    assert not modules & {"av", "cv2", "lightning", "matplotlib", "safetensors", "skimage", "typer"}


def test_training_from_images_needs_no_video_library():
    assert not imported_by("import steadyframe; steadyframe.stabilize") & {"av", "OpenEXR", "distributed"}


def test_only_training_imports_lightning_and_nothing_imports_scipy(clip, tmp_path):
    commands = [["measure", "torch.nn:Identity", str(clip), "--frames", "2"]]
    commands += [["run", "torch.nn:Identity", str(clip), "-o", str(tmp_path / "out"), "--smooth"]]
    everything = "[m.name for m in pkgutil.walk_packages(steadyframe.__path__, 'steadyframe.')]"
    modules = imported_by(
        "import importlib, pkgutil, steadyframe, tests.commands as t; "
        f"assert not any(t.steadyframe(*one).code for one in {commands}); "
        f"[importlib.import_module(name) for name in {everything} if name != 'steadyframe.training.devices']"
    )
    assert "steadyframe.experiments.reproduce" in modules
    assert not modules & {"lightning", "scipy", "skimage"}


def test_mistakes_are_refused_before_torch_is_imported(clip, tmp_path):
    measure, model = ["measure", "torch.nn:Identity", str(clip)], ["torch.nn:Identity", str(clip), "-o", str(tmp_path)]
    anywhere = ["--device abacus", "--range 0..9", "--weights absent.pth", "absent"]
    mistakes = {
        (*measure,): [*anywhere, "--kind fog", "--frames 1", "--report r.txt"],
        ("sweep", *model): [*anywhere, "--kind fog", "--alphas 0.5 2", "--seeds 0", "--workers 0", "--steps 0"],
        ("stabilize", *model): anywhere,
    }
    lines = [[*command, *one.split()] for command, some in mistakes.items() for one in some]
    code = f"import tests.commands as t; assert all(t.steadyframe(*one).err[:6] == 'error:' for one in {lines})"
    assert "torch" not in imported_by(code)


def test_typer_is_left_to_read_the_arguments_so_that_it_expands_wildcards_on_windows(monkeypatch):
    given = []
    monkeypatch.setattr(cli, "commands", lambda arguments, **_: given.append(arguments))
    cli.main()
    assert given == [None]


@pytest.mark.parametrize("alphas", [["0.5", "0.9"], ["0.5,0.9"], ["0.5", "--alphas", "9e-1"]])
def test_lists_end_where_their_values_do(alphas, aliasing, photos, tmp_path, monkeypatch):
    given = {}
    monkeypatch.setattr(
        "steadyframe.studies.sweep.sweep", lambda _, images, out, **more: given.update(more, images=images)
    )
    names = ["stability", "sparse-jacobian"]
    steadyframe("sweep", *aliasing, "--regularizers", *names, photos, "--alphas", *alphas, photos, "-o", tmp_path)
    assert (given["alphas"], given["regularizers"], given["images"]) == ([0.5, 0.9], names, [photos, photos])


def test_a_long_command_names_its_device_and_a_build_without_gpu_support(aliasing, clip, monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available=False: None)
    said = steadyframe("measure", *aliasing, clip, "--frames", 2).err
    assert said.startswith(f"Working on cpu (torch {torch.__version__} was built without GPU support).")


@pytest.mark.parametrize("earlier_round", [[], [(0, 0), (0, 1)]])
def test_the_time_left_follows_from_the_pace_since_resuming(earlier_round, monkeypatch, capsys):
    now = [0]
    monkeypatch.setattr("rich.console.monotonic", lambda: now[0])
    with terminal.working() as on_progress:
        for now[0], done in [*earlier_round, (0, 0.5), (600, 0.625), (1200, 0.75)]:
            on_progress(Progress("Trying", done))
    assert capsys.readouterr().err.endswith("Trying: 75%, 0:20:00 left\n")
