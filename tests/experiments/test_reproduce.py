import json
import math
import shutil
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F

from steadyframe.experiments.cifar import NETWORKS
from steadyframe.experiments.edges import Edges
from steadyframe.experiments.evaluation import flicker_of
from steadyframe.experiments.gestures import Recognizer
from steadyframe.image.tensors import blur
from steadyframe.studies.intervals import Interval
from tests.commands import steadyframe
from tests.experiments import writers


@pytest.mark.parametrize(
    ("name", "write", "arms", "material"),
    [
        ("colorization", writers.write_colorization, 6, "2 photographs"),
        ("colorization", None, 6, "sample photographs"),
        ("hdr", writers.write_hdr, 6, "2 HDR images"),
        ("hdr", None, 6, "Generated"),
        ("cifar", writers.write_cifar, 20, "20 training images"),
        ("edges", None, 20, "Generated"),
        ("gestures", writers.write_gestures, 6, "4 videos in 2 classes"),
        ("gestures", None, 6, "generated hands"),
        ("digits", writers.write_digits, 10, "4 upright digits"),
        ("membranes", writers.write_membranes, 10, "1 slices to train on"),
        ("zoom", writers.write_membranes, 10, "1 slices to train on"),
        ("denoising", writers.write_colorization, 10, "1 photographs to train on"),
        ("denoising", None, 10, "sample photographs"),
    ],
)
def test_each_experiment_runs_at_smoke_scale(name, write, arms, material, tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    data.mkdir()
    if write:
        write(data)
    finished = steadyframe("reproduce", name, "--scale", "smoke", "-o", out, *(["--data", data] if write else []))
    assert finished.code == 0, finished.err
    result = json.loads((out / "results.json").read_text())
    assert not result["failed"]
    assert len(result["rows"]) == arms
    assert all(math.isfinite(spread["mean"]) for row in result["rows"] for spread in row["figures"].values())
    assert "not run" not in [claim["verdict"] for claim in result["claims"]]
    assert material in (out / "report.html").read_text()


@pytest.mark.parametrize("finished", [True, False])
def test_results_of_an_earlier_set_up_are_shown_and_never_added_to(finished, tmp_path):
    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*.*")}

    folder = shutil.copytree(Path(__file__).parents[1] / "stored" / "reproduce-1", tmp_path / "out")
    stored = json.loads((folder / "results.json").read_text())
    if not finished:
        (folder / "results.json").unlink()
    before, command = contents(), ("reproduce", "gestures", "--scale", "smoke", "--seeds", 2, "-o", folder)
    shown = steadyframe(*command, "--json").json
    assert shown["rows"] == stored["rows"][:2]
    assert shown["claims"] == [claim | {"interval": None} for claim in stored["claims"] if finished]
    assert "from an earlier set-up" in steadyframe(*command).out
    assert steadyframe(*command, "--dry-run", "--json").json["missing"] == 0
    assert "scale was smoke" in steadyframe("reproduce", "gestures", "-o", folder).err
    assert contents() == before


def test_more_seeds_add_to_a_folder_and_give_intervals_everywhere(tmp_path):
    command = ("reproduce", "gestures", "--scale", "smoke", "-o", tmp_path)
    assert not any(claim["interval"] for claim in steadyframe(*command, "--json").json["claims"])
    printed = steadyframe(*command, "--seeds", 2).out
    for claim in json.loads((tmp_path / "results.json").read_text())["claims"]:
        assert str(Interval(**claim["interval"])) in printed
        assert str(Interval(**claim["interval"])) in (tmp_path / "report.html").read_text()


def test_a_dry_run_at_the_papers_scale_lists_500_trials(tmp_path, monkeypatch):
    monkeypatch.setattr("steadyframe.experiments.experiment.Trainer.seconds_for", lambda self, trial: 2)
    estimate = steadyframe("reproduce", "hdr", "--scale", "paper", "-o", tmp_path / "out", "--dry-run", "--json").json
    assert (len(set(estimate["trials"])), estimate["seconds"]) == (500, 1000)
    assert not list(tmp_path.iterdir())


def test_a_dry_run_times_real_steps(tmp_path):
    assert steadyframe("reproduce", "edges", "-o", tmp_path, "--dry-run", "--json").json["seconds"] > 0


@pytest.mark.parametrize(
    ("build", "published"),
    [
        (NETWORKS["ResNet-20"], 0.27e6),
        (NETWORKS["ResNet-56"], 0.85e6),
        (NETWORKS["ResNet-110"], 1.7e6),
        (NETWORKS["DenseNet-40"], 1.0e6),
        (NETWORKS["DenseNet-100"], 7.0e6),
        (lambda: Recognizer("1 layer", 100, 9), 905e3),
        (lambda: Recognizer("2 layers", 100, 9), 913e3),
        (lambda: Recognizer("DSFN", 100, 9), 907e3),
    ],
)
def test_networks_have_their_published_sizes(build, published):
    assert sum(weight.numel() for weight in build().parameters()) == pytest.approx(published, rel=0.03)


def test_every_edge_detector_starts_at_zero_and_can_leave_it():
    edges = Edges("smoke", None)
    for arm in edges.arms()[:4]:
        task, images = edges.task(arm, 0, torch.device("cpu")), torch.rand(1, 1, 16, 16)
        assert not task.model(images).any(), arm
        task.loss().backward()
        task.optimizer.step()
        assert task.model(images).any(), arm


def test_flicker_counts_aliasing_but_neither_motion_nor_fading():
    def aliasing(image):
        return F.interpolate(image[..., ::4, ::4], scale_factor=4)

    stills = [blur(torch.rand(1, 1, 48, 64, generator=torch.Generator().manual_seed(0)), 1)]
    assert flicker_of(aliasing, stills) > 4 * flicker_of(torch.clone, stills)
    assert flicker_of(lambda image: aliasing(image) / 2, stills) == pytest.approx(flicker_of(aliasing, stills))
