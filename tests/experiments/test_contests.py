import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch

from steadyframe.experiments.contests import digits
from steadyframe.experiments.contests.contest import CONTROLS, STEPS, TIME, TURNING, VALIDATION
from steadyframe.experiments.contests.digits import Digits
from steadyframe.experiments.contests.membranes import average_precision
from steadyframe.experiments.experiment import Trainer
from steadyframe.studies.trial import Findings, Trial
from tests.commands import steadyframe
from tests.experiments.writers import write_digits, write_membranes

RATES = (0.01, 0.03, 0.1)


def test_later_seeds_use_the_rate_that_validation_chose_and_claims_use_those_seeds(tmp_path, monkeypatch):
    best = dict(zip([*CONTROLS, *TURNING], itertools.cycle(RATES)))

    def trained(self, trial):
        is_best = trial.arm["rate"] == best[trial.arm["model"]]
        # The other rates look better on the test, and so do they beside the later seeds' validation.
        error = trial.seed + (20 if trial.arm["model"] == "equivariant" else 40) if is_best else 0
        return Findings({VALIDATION: 5 * trial.seed + (not is_best), "error": error, "flicker": 1})

    monkeypatch.setitem(digits._SCALES, "smoke", replace(digits._SCALES["smoke"], rates=RATES, seeds=3))
    monkeypatch.setattr(Trainer, "__call__", trained)
    write_digits(tmp_path)
    command = ("reproduce", "digits", "--scale", "smoke", "--data", tmp_path, "-o", tmp_path / "out", "--json")
    assert steadyframe(*command, "--dry-run").json["missing"] == 2 * len(best) * (len(RATES) + 2)
    result = steadyframe(*command).json
    for row in result["rows"]:
        assert row["figures"]["error"]["count"] == (3 if row["arm"]["rate"] == best[row["arm"]["model"]] else 1)
    (claim,) = (one for one in result["claims"] if one["claim"].startswith('At equal time, "equivariant" beats'))
    assert (claim["verdict"], claim["interval"]["estimate"]) == ("held", -20)
    assert steadyframe(*command, "--dry-run").json["missing"] == 0


def test_at_equal_time_the_clock_sets_the_number_of_steps(tmp_path, monkeypatch):
    def steps_taken(budget, seconds_a_step):
        monkeypatch.setattr("time.thread_time", itertools.count(step=seconds_a_step).__next__)
        trial = Trial({"budget": budget, "model": "plain", "rate": 0.01}, 0)
        return Trainer(contest, "cpu")(trial).figures.get("steps")

    write_digits(tmp_path)
    contest = Digits("smoke", tmp_path)
    contest.scale = replace(contest.scale, seconds=8)
    assert [steps_taken(TIME, 1), steps_taken(TIME, 4), steps_taken(STEPS, 1)] == [8, 2, None]


def test_digits_sorted_by_class_are_dealt_evenly_into_parts_that_share_none():
    labels = torch.arange(500) // 50
    parts = digits._stratified_split(labels, judged=1000)
    assert sorted(torch.cat(parts).tolist()) == list(range(500))
    assert [labels[part].bincount().tolist() for part in parts] == [[10] * 10, [10] * 10, [30] * 10]


def test_the_equivariant_classifier_gives_a_turned_digit_the_same_scores(tmp_path):
    write_digits(tmp_path)
    images = torch.rand(4, 1, 28, 28)
    for name, entrant in {**CONTROLS, **TURNING}.items():
        model = Digits("smoke", tmp_path).network(entrant.layer)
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
