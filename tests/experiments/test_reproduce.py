import functools
import html
import itertools
import json
import math
import shutil
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from skimage import color, metrics
from torch.nn import functional as F

from steadyframe.experiments import cifar
from steadyframe.experiments.cifar import NETWORKS
from steadyframe.experiments.contests.denoising import Denoising
from steadyframe.experiments.contests.membranes import Membranes, Zoom
from steadyframe.experiments.edges import Edges
from steadyframe.experiments.evaluation import flicker_of
from steadyframe.experiments.experiment import Trainer
from steadyframe.experiments.gestures import Recognizer
from steadyframe.experiments.hdr import Hdr
from steadyframe.image.tensors import blur
from steadyframe.studies.summary import Interval, Row, Spread
from steadyframe.studies.trial import Findings, Trial
from tests.commands import steadyframe
from tests.experiments import writers
from tests.footage import panning

STORED = Path(__file__).parents[1] / "stored"
RUNS = {  # the experiment, the writer of its --data, its number of arms, and what its report says of the data
    "colorization": ("colorization", writers.write_colorization, 6, "2 photographs"),
    "colorization of samples": ("colorization", None, 6, "sample photographs"),
    "hdr": ("hdr", writers.write_hdr, 6, "2 HDR images"),
    "generated hdr": ("hdr", None, 6, "Generated"),
    "cifar": ("cifar", writers.write_cifar, 8, "20 training images"),
    "edges": ("edges", None, 20, "Generated"),
    "gestures": ("gestures", writers.write_gestures, 7, "4 videos in 2 classes"),
    "generated gestures": ("gestures", None, 7, "generated hands"),
    "digits": ("digits", writers.write_digits, 4, "4 digits to train on"),
    "membranes": ("membranes", writers.write_membranes, 4, "1 slices to train on"),
    "zoom": ("zoom", writers.write_membranes, 4, "1 slices to train on"),
    "denoising": ("denoising", writers.write_colorization, 4, "1 photographs to train on"),
}


class Run(NamedTuple):
    out: Path
    result: dict

    def figures(self, name, **arm):
        rows = [row for row in self.result["rows"] if arm.items() <= row["arm"].items()]
        return np.array([row["figures"][name]["mean"] for row in rows])


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    """Runs one of `RUNS` at smoke scale, once for all the tests that ask for it."""

    @functools.cache
    def run(key):
        name, write, *_ = RUNS[key]
        data, out = write and tmp_path_factory.mktemp("data"), tmp_path_factory.mktemp("out")
        if write:
            write(data)
        with pytest.MonkeyPatch.context() as patch:
            # The other networks are these two at a greater depth.
            patch.setitem(
                cifar._SCALES, "smoke", replace(cifar._SCALES["smoke"], networks=("ResNet-20", "DenseNet-40"))
            )
            finished = steadyframe(
                "reproduce", name, "--scale", "smoke", "-o", out, *(["--data", data] if data else [])
            )
        assert finished.code == 0, finished.err
        return Run(out, json.loads((out / "results.json").read_text()))

    return run


@pytest.mark.parametrize("key", RUNS)
def test_each_experiment_finishes_every_trial_and_reports_every_claim(key, smoke):
    (*_, arms, material), (out, result) = RUNS[key], smoke(key)
    assert not result["failed"]
    assert len(result["rows"]) == arms
    assert all(math.isfinite(spread["mean"]) for row in result["rows"] for spread in row["figures"].values())
    verdicts = {claim["verdict"] for claim in result["claims"] if "seconds" not in claim["claim"]}
    assert verdicts == {"unclear"}  # one seed gives no interval
    page = html.unescape((out / "report.html").read_text())
    assert material in page
    assert all(claim["claim"] in page for claim in result["claims"])


@pytest.mark.parametrize("key", ["colorization", "colorization of samples", "hdr", "generated hdr"])
def test_each_regularizer_trains_another_network_and_all_are_tested_on_the_same_clips(key, smoke):
    assert len(set(smoke(key).figures("psnr_db"))) == 6
    assert len(set(smoke(key).figures("baseline_psnr_db"))) == 1


def test_colorization_is_compared_with_the_grey_picture_of_the_same_lightness(smoke):
    truth = np.stack(panning(4))
    grey = color.lab2rgb(color.rgb2lab(truth) * [1, 0, 0])
    expected = metrics.peak_signal_noise_ratio(truth, grey, data_range=1)
    assert smoke("colorization").figures("baseline_psnr_db") == pytest.approx(expected, abs=0.1)


def test_a_denoiser_that_has_hardly_trained_scores_as_the_noise_does(smoke):
    assert smoke("denoising").figures("psnr_db") == pytest.approx(20 * math.log10(255 / 25), abs=0.1)
    assert smoke("denoising").figures("validation_loss") == pytest.approx(1, abs=0.02)


def test_the_autoencoder_has_no_frame_so_two_set_ups_give_it_one_result(smoke):
    for model, is_same in {"autoencoder": True, "DFN": True, "Frame-DFN": False, "DSFN": False}.items():
        sobel_frame, other_frame, *_ = smoke("edges").figures("rmse", model=model)
        assert (sobel_frame == other_frame) == is_same, model


@pytest.mark.parametrize(
    ("key", "figure", "tested"), [("cifar", "error", 4), ("digits", "error", 2), ("gestures", "accuracy", 10)]
)
def test_classifiers_are_scored_in_percent_of_the_test_samples(key, figure, tested, smoke):
    assert set((smoke(key).figures(figure) * tested / 100).round(3)) <= set(range(tested + 1))


def test_only_the_equivariant_pose_turns_with_the_hand_from_the_start(smoke):
    run = smoke("generated gestures")
    assert run.figures("pose_spread_deg", model="DSFN") < 10
    assert run.figures("pose_spread_deg", model="equivariant DSFN") > 60


def trained(experiment, arm, **scale):
    experiment.scale = replace(experiment.scale, **scale)
    return Trainer(experiment, "cpu")(Trial(arm, 0)).figures


def test_the_dsfn_learns_sobel_edges_from_the_frame_that_made_them():
    arm = {"set-up": "Sobel frame 3x3", "model": "DSFN", "rate": 0.1}
    assert trained(Edges("smoke", None), arm, steps=100)["rmse"] < 4  # an answer of zero errs by 43


def test_an_hdr_network_learns_some_of_the_light_that_clipping_lost():
    figures = trained(Hdr("smoke", None), {"method": "plain", "alpha": 0.0}, steps=40, rate=0.01)
    assert figures["psnr_db"] > figures["baseline_psnr_db"] + 2


PLAIN = {"model": "plain", "width": 4, "rate": 0.03}


def test_a_denoiser_learns_from_the_sample_photographs():
    contest = Denoising("smoke", None)
    assert "sample photographs" in contest.material
    assert trained(contest, PLAIN, steps=80)["psnr_db"] > 22  # the noisy picture has 20.2


@pytest.mark.parametrize("contest", [Membranes, Zoom])
def test_a_network_learns_to_find_membranes(contest, tmp_path):
    writers.write_membranes(tmp_path)
    assert trained(contest("smoke", tmp_path), PLAIN, steps=30)["average_precision"] > 80  # chance is 25


def test_the_papers_own_errors_on_cifar_confirm_its_claims_for_every_network(tmp_path):
    def row(network, basis, error):
        figures = dict.fromkeys(("error", "validation_error"), Spread(error, 0.01, 3)) | {"step_ms": Spread(9, 0.01, 3)}
        return Row({"network": network, "basis": basis, "rate": 0.1}, figures)

    writers.write_cifar(tmp_path)
    bases = ("pixel", "image frame", "naive frame", "orthogonal")
    rows = [
        row(name, *pair) for name, errors in cifar._TABLE_2.items() for pair in zip(bases, (*errors, 11), strict=True)
    ]
    assert [claim.verdict for claim in cifar.Cifar("paper", tmp_path).conclude(rows).claims] == ["held"] * 25


@pytest.mark.parametrize("name", ["hdr", "denoising", "colorization"])
def test_a_folder_with_nothing_to_train_on_is_refused(name, tmp_path):
    assert "too few images" in steadyframe("reproduce", name, "--data", tmp_path, "-o", tmp_path / "out").err


def test_a_stopped_run_of_the_release_resumes_and_trains_only_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "__call__", lambda self, trial: Findings({"accuracy": -1}))
    folder = shutil.copytree(STORED / "reproduce-2", tmp_path / "out")
    rows = steadyframe("reproduce", "gestures", "--scale", "smoke", "-o", folder, "--json").json["rows"]
    assert [row["figures"]["accuracy"]["mean"] for row in rows] == pytest.approx([-1, 25, 100 / 6, -1, -1, -1, -1])


def test_a_folder_is_refused_once_the_content_of_any_frame_of_its_data_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "__call__", lambda self, trial: Findings({"accuracy": 50}))
    (data := tmp_path / "data").mkdir()
    writers.write_gestures(data)
    command = ["reproduce", "gestures", "--scale", "smoke", "--data", data, "-o", tmp_path / "out"]
    assert steadyframe(*command).code == 0
    last = max(path for path in data.rglob("*") if path.is_file())
    last.write_bytes(last.read_bytes()[:-1] + b"\0")
    assert "the data differed" in steadyframe(*command).err


@pytest.mark.parametrize("finished", [True, False])
def test_results_of_an_earlier_set_up_are_shown_and_never_added_to(finished, tmp_path):
    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*.*")}

    folder = shutil.copytree(STORED / "reproduce-1", tmp_path / "out")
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


def test_more_seeds_add_to_a_folder_and_give_intervals_everywhere(smoke, tmp_path):
    first = smoke("generated gestures")
    assert not any(claim["interval"] for claim in first.result["claims"])
    shutil.copytree(first.out, tmp_path, dirs_exist_ok=True)
    printed = steadyframe("reproduce", "gestures", "--scale", "smoke", "-o", tmp_path, "--seeds", 2).out
    for claim in json.loads((tmp_path / "results.json").read_text())["claims"]:
        assert str(Interval(**claim["interval"])) in printed
        assert str(Interval(**claim["interval"])) in (tmp_path / "report.html").read_text()


def test_a_dry_run_at_the_papers_scale_lists_500_trials(tmp_path, monkeypatch):
    monkeypatch.setattr("steadyframe.experiments.experiment.Trainer.seconds_for", lambda self, trial: 2)
    estimate = steadyframe("reproduce", "hdr", "--scale", "paper", "-o", tmp_path / "out", "--dry-run", "--json").json
    assert (len(set(estimate["trials"])), estimate["seconds"]) == (500, 1000)
    assert not list(tmp_path.iterdir())


def test_a_dry_run_counts_the_measured_step_for_every_step_of_every_trial(tmp_path, monkeypatch):
    monkeypatch.setattr("time.thread_time", itertools.count().__next__)  # each step takes a second
    estimate = steadyframe("reproduce", "edges", "-o", tmp_path, "--dry-run", "--device", "cpu", "--json").json
    assert estimate["missing"] == 20 * (4 + 4)  # each model at four rates, and then with four more seeds
    assert estimate["seconds"] == 600 * estimate["missing"]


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
