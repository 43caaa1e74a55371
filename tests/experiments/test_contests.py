from dataclasses import replace

import numpy as np
import pytest
import torch

from steadyframe.experiments.contests import digits
from steadyframe.experiments.contests.contest import CONTROLS, TURNING, VALIDATION
from steadyframe.experiments.contests.digits import Digits
from steadyframe.experiments.contests.early_stopping import EarlyStopping, Validation
from steadyframe.experiments.contests.membranes import average_precision
from steadyframe.experiments.experiment import Trainer
from steadyframe.studies.trial import Findings, Trial
from tests.commands import steadyframe
from tests.experiments.writers import write_digits, write_membranes


def test_later_seeds_use_the_width_and_rate_that_validation_chose_and_claims_use_those_seeds(tmp_path, monkeypatch):
    best = {"plain": (4, 0.015), "static frame": (2, 0.01), "dynamic": (2, 0.03), "equivariant": (2, 0.01)}

    def is_best(arm):
        return (arm["width"], arm["rate"]) == best[arm["model"]]

    def trained(self, trial):
        # The other choices look better on the test, and so do they beside the later seeds' validation.
        error = trial.seed + (20 if trial.arm["model"] == "equivariant" else 40) if is_best(trial.arm) else 0
        return Findings({VALIDATION: 5 * trial.seed + (not is_best(trial.arm)), "error": error, "flicker": 1})

    scale = replace(digits._SCALES["smoke"], rates=(0.01, 0.03), widths=(2, 4), seeds=3)
    monkeypatch.setitem(digits._SCALES, "smoke", scale)
    monkeypatch.setattr(Trainer, "__call__", trained)
    write_digits(tmp_path)
    command = ("reproduce", "digits", "--scale", "smoke", "--data", tmp_path, "-o", tmp_path / "out", "--json")
    assert steadyframe(*command, "--dry-run").json["missing"] == (4 + 2 + 2 + 2) + 2 * len(best)
    result = steadyframe(*command).json
    for row in result["rows"]:
        assert row["figures"]["error"]["count"] == (3 if is_best(row["arm"]) else 1)
    (claim,) = (one for one in result["claims"] if one["claim"].endswith('"equivariant" beats "plain"'))
    assert (claim["verdict"], claim["interval"]["estimate"]) == ("held", -20)
    assert steadyframe(*command, "--dry-run").json["missing"] == 0


def stopped(loss_at, last=20_000):
    """A run in which the one weight is the step's number, and a step takes 10 ms."""
    model = torch.nn.Linear(1, 1, bias=False).requires_grad_(False)
    stopping = EarlyStopping(model, lambda mean: Validation(*[loss_at(mean.weight.item())] * 2), 100, last, 0.02)
    for step in range(1, last + 1):
        if stopping(model.weight.fill_(step).int().item(), step / 100):
            break
    return stopping


def test_training_outlasts_an_early_plateau_stops_once_it_overfits_and_keeps_the_best_weights():
    stopping = stopped(lambda step: 3 if step < 500 else 1 + abs(step - 2000) / 2000)
    assert stopping.has_settled
    assert 3000 < stopping.steps < 5000
    assert stopping.best.weight.item() == pytest.approx(2000, rel=0.15)
    assert stopping.figures_after([0.5, 4, 512]) == {4: 3, 512: stopping.validation.figure}


def test_a_run_that_still_improves_at_its_last_step_is_validated_there_and_has_not_settled():
    stopping = stopped(lambda step: 1 / step, last=2000)
    assert not stopping.has_settled
    assert stopping.best.weight.item() == pytest.approx(2000 / 1.1, rel=0.01)  # the mean of a ramp lags behind it


def test_a_trial_learns_from_only_as_many_digits_as_it_is_given_and_ends_when_it_settles(tmp_path, monkeypatch):
    write_digits(tmp_path)
    contest, seen = Digits("smoke", tmp_path), []
    contest.scale = replace(contest.scale, steps=50)
    monkeypatch.setattr(digits, "_turned", lambda images, angles=None: seen.extend(() if angles else images) or images)
    monkeypatch.setattr("steadyframe.experiments.contests.contest._FIRST_CHECK", 2)
    monkeypatch.setattr("steadyframe.experiments.contests.early_stopping._LEAST_PATIENCE", 3)
    figures = Trainer(contest, "cpu")(Trial({"examples": 2, "model": "plain", "width": 2, "rate": 0}, 0)).figures
    assert len(torch.stack(seen).unique(dim=0)) == 2
    assert figures["settled"]
    assert len(seen) == figures["steps"] * contest.scale.batch < 50 * contest.scale.batch


def test_digits_sorted_by_class_are_dealt_evenly_into_parts_that_share_none():
    labels = torch.arange(500) // 50
    parts = digits._stratified_split(labels, judged=1000)
    assert sorted(torch.cat(parts).tolist()) == list(range(500))
    assert [labels[part].bincount().tolist() for part in parts] == [[10] * 10, [10] * 10, [30] * 10]


def test_the_equivariant_classifier_gives_a_turned_digit_the_same_scores(tmp_path):
    write_digits(tmp_path)
    images = torch.rand(4, 1, 28, 28)
    for name, layer in {**CONTROLS, **TURNING}.items():
        model = Digits("smoke", tmp_path).network(layer, 2)
        is_same = torch.allclose(model(images.rot90(1, (2, 3))), model(images), atol=1e-4)
        assert is_same == (name == "equivariant"), name


@pytest.mark.parametrize("seed", range(3))
def test_average_precision_is_the_sum_over_thresholds_even_with_ties(seed):
    random = np.random.default_rng(seed)
    scores, truth = random.integers(0, 12, 200), random.random(200) < 0.3
    expected = sum(truth[scores >= level].mean() * truth[scores == level].sum() for level in np.unique(scores))
    assert average_precision(torch.tensor(scores), torch.tensor(truth)) == pytest.approx(100 * expected / truth.sum())


DIGITS, SLICES = np.zeros((10, 28, 28), np.uint8), np.ones((3, 192, 192), np.uint8)


@pytest.mark.parametrize(
    ("name", "arrays", "said"),
    [
        ("digits", {"x": DIGITS, "y": np.arange(10)}, "`images` (N, 28, 28) and `labels`"),
        ("digits", {"images": DIGITS / 255, "labels": np.arange(10)}, "Save it as uint8"),
        ("digits", {"images": DIGITS, "labels": np.arange(1, 11)}, "from 0 to 9"),
        ("digits", {"images": DIGITS, "labels": np.arange(9)}, "must hold"),
        ("digits", {"images": DIGITS, "labels": np.array(list("0123456789"))}, "whole numbers"),
        ("digits", {"images": DIGITS, "labels": np.array([None] * 10)}, "cannot be read"),
        ("membranes", {"images": SLICES, "membrane": 255 * SLICES}, "1 on membranes"),
        ("zoom", {"images": SLICES[:, :64], "membrane": SLICES[:, :64]}, "at least 192 px"),
    ],
)
def test_arrays_that_do_not_fit_are_refused_before_anything_is_written(name, arrays, said, tmp_path):
    np.savez(tmp_path / "data.npz", **arrays)
    assert said in steadyframe("reproduce", name, "--data", tmp_path / "data.npz", "-o", tmp_path / "out").err
    assert not (tmp_path / "out").exists()


def test_a_folder_must_hold_one_archive_that_fits(tmp_path):
    command = ("reproduce", "digits", "--data", tmp_path, "-o", tmp_path / "out")
    write_membranes(tmp_path)
    assert "or a folder that holds one" in steadyframe(*command).err
    write_digits(tmp_path)
    whole = (tmp_path / "digits.npz").read_bytes()
    (tmp_path / "other.npz").write_bytes(whole)
    assert "the one to use" in steadyframe(*command).err
    (tmp_path / "other.npz").write_bytes(whole[:1000])
    assert "other.npz cannot be read" in steadyframe(*command).err
