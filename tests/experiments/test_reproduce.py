import json
import math

import cv2
import numpy as np
import pytest
import torch
from torch.nn import functional as F

from steadyframe.experiments.cifar_networks import NETWORKS
from steadyframe.experiments.claims import best_rates, exceeds
from steadyframe.experiments.gestures import Recognizer
from steadyframe.experiments.regularized import flicker_of
from steadyframe.image.bands import blur
from steadyframe.studies.summary import Row, Spread
from tests.commands import steadyframe
from tests.footage import panning, photo, write_frames


def write_colorization(folder):
    write_frames(folder / "train", [photo("coffee"), photo("rocket")])
    write_frames(folder / "test", panning(5))


def write_hdr(folder):
    for name in ("coffee", "rocket", "astronaut"):
        cv2.imwrite(str(folder / f"{name}.hdr"), np.exp(6 * photo(name) - 3))


def write_cifar(folder):
    for name in ("data_batch_1", "test_batch"):
        records = np.random.default_rng(0).integers(0, 256, (20, 3073), np.uint8)
        records[:, 0] %= 10
        records.tofile(folder / f"{name}.bin")


def write_gestures(folder):
    for person in ("Set1", "Set2"):
        for label in range(2):
            (folder / person / f"{label:04}").mkdir(parents=True)
            write_frames(folder / person / f"{label:04}" / "0000", panning(4 + label, step=(label, 1 - label)))


@pytest.mark.parametrize(
    ("name", "write", "arms", "material"),
    [
        ("colorization", write_colorization, 6, "2 photographs"),
        ("colorization", None, 6, "scikit-image"),
        ("hdr", write_hdr, 6, "2 HDR images"),
        ("hdr", None, 6, "Generated"),
        ("cifar", write_cifar, 20, "20 training images"),
        ("edges", None, 20, "Generated"),
        ("gestures", write_gestures, 5, "4 videos in 2 classes"),
        ("gestures", None, 5, "generated hands"),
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


@pytest.mark.parametrize(
    ("figure", "verdict"),
    [
        (Spread(12, 1, 4), "held"),
        (Spread(11, 1, 4), "unclear"),
        (Spread(8, 1, 4), "failed"),
        (Spread(99, None, 1), "unclear"),
    ],
)
def test_a_claim_needs_a_gap_of_two_standard_errors(figure, verdict):
    assert exceeds("", "", figure, Spread(10, 1, 4)).verdict == verdict


def test_flicker_counts_aliasing_but_neither_motion_nor_fading():
    def aliasing(image):
        return F.interpolate(image[..., ::4, ::4], scale_factor=4)

    stills = [blur(torch.rand(1, 1, 48, 64, generator=torch.Generator().manual_seed(0)), 1)]
    assert flicker_of(aliasing, stills) > 4 * flicker_of(torch.clone, stills)
    assert flicker_of(lambda image: aliasing(image) / 2, stills) == pytest.approx(flicker_of(aliasing, stills))


def test_rates_are_chosen_on_validation_and_not_on_test():
    rows = [Row({"rate": r}, {"test": Spread(r, 0, 1), "validation": Spread(-r, 0, 1)}) for r in (0.1, 0.3)]
    assert best_rates(rows, "validation") == rows[1:]
