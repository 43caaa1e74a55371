import csv
import json
import shutil
from pathlib import Path

import pytest
import torch

import steadyframe as sf
from tests.commands import steadyframe
from tests.networks import Aliasing

STORED = Path(__file__).parents[1] / "stored"
QUICK = {"steps": 2, "crop_px": 32, "batch": 2}


@pytest.fixture(autouse=True)
def _fixed_rate(monkeypatch):
    """A sweep takes no rate, and most of a short trial would go into finding one."""
    monkeypatch.setattr("steadyframe.training.loop.find_rate", lambda *_: 0.01)


def lines_of(folder):
    with (folder / "results.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_it_recommends_the_steadiest_strength_that_keeps_enough(aliasing, small_photos, tmp_path):
    options = ["--alphas", 0.01, 0.9, "--seeds", 2, "--steps", 15, "--crop-px", 32, "--keep-detail", 0.5, "--json"]
    result = steadyframe("sweep", *aliasing, small_photos, "-o", tmp_path, *options).json
    strong = [float(line["net_reduction"]) for line in lines_of(tmp_path) if line["alpha"] == "0.9"]
    assert "--alpha 0.9 --crop-px 32 --steps 15," in result["verdict"]
    assert result["recommended"]["figures"]["net_reduction"] == pytest.approx(
        {"mean": sum(strong) / 2, "deviation": abs(strong[0] - strong[1]) / 2**0.5, "count": 2}
    )
    assert (tmp_path / "trade-off.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.usefixtures("resnet18")
def test_keep_style_reaches_the_trials_and_the_recommendation(aliasing, small_photos, tmp_path):
    options = ["--alphas", 0.95, "--seeds", 1, "--steps", 12, "--crop-px", 32, "--keep-detail", 0.5, "--json"]
    plain = steadyframe("sweep", *aliasing, small_photos, "-o", tmp_path / "plain", *options).json
    styled = steadyframe("sweep", *aliasing, small_photos, "-o", tmp_path / "styled", "--keep-style", *options).json
    assert styled["recommended"]["figures"] != plain["recommended"]["figures"]
    assert "--steps 12 --keep-style," in styled["verdict"]
    assert "--keep-style" not in plain["verdict"]


@pytest.mark.usefixtures("resnet18")
def test_keep_style_is_not_mixed_into_results_older_than_the_option(tmp_path):
    folder = shutil.copytree(STORED / "results-1", tmp_path / "copy")
    model = sf.load(Aliasing(), weights=STORED / "aliasing.safetensors")
    with pytest.raises(sf.SteadyframeError, match="keep_style was False and is now True"):
        sf.sweep(model, STORED / "images", folder, alphas=[0.5], seeds=1, keep_style=True, **QUICK)


def test_a_rerun_does_only_what_is_missing_and_refuses_other_settings(small_photos, clip, tmp_path):
    options = {**QUICK, "alphas": [0.5], "clip": clip}
    sf.sweep(Aliasing(), small_photos, tmp_path, seeds=2, **options)
    kept, damaged = sorted(tmp_path.glob("trials/*"))
    first, content = lines_of(tmp_path), kept.read_bytes()
    damaged.write_text('{"version')

    with pytest.warns(sf.SteadyframeWarning, match="is damaged"):
        sf.sweep(Aliasing(), small_photos, tmp_path, seeds=3, **options)
    assert kept.read_bytes() == content
    assert [line["psnr_db"] for line in lines_of(tmp_path)][:-1] == [line["psnr_db"] for line in first]
    with pytest.raises(sf.SteadyframeError, match="steps was 2 and is now 3; the clips differed"):
        sf.sweep(Aliasing(), small_photos, tmp_path, **{**QUICK, "steps": 3})


def test_results_are_refused_once_the_content_of_an_image_or_of_degrade_changes(tmp_path):
    folder, images = shutil.copytree(STORED / "results-2", tmp_path / "old"), tmp_path / "images"
    model = sf.load(Aliasing(), weights=STORED / "aliasing.safetensors")
    sf.sweep(model, shutil.copytree(STORED / "images", images), folder, alphas=[0.5], seeds=2, **QUICK)
    sf.sweep(model, images, tmp_path / "new", alphas=[0.5], seeds=1, degrade=lambda y: y / 2, **QUICK)
    with pytest.raises(sf.SteadyframeError, match=": the degrade differed"):
        sf.sweep(model, images, tmp_path / "new", alphas=[0.5], seeds=1, degrade=lambda y: y / 3, **QUICK)

    content = (images / "a.png").read_bytes()
    (images / "a.png").write_bytes(content[:-1] + b"\0")
    with pytest.raises(sf.SteadyframeError, match=": the images differed"):  # adding a trial brought it up to date
        sf.sweep(model, images, folder, alphas=[0.5], seeds=3, **QUICK)


def test_a_sweep_trains_under_inference_mode(small_photos, tmp_path):
    with torch.inference_mode():
        (row,) = sf.sweep(Aliasing(), small_photos, tmp_path, alphas=[0.9], seeds=1, **QUICK).rows
    assert row.figures["flicker_reduction"].mean > 1


def test_a_trial_that_fails_is_recorded_and_loses_no_other(small_photos, tmp_path):
    failed_once = tmp_path / ".failed"

    def degrade(target):
        if len(list(tmp_path.glob("trials/*"))) == 1 and not failed_once.exists():
            failed_once.touch()
            raise RuntimeError('=HYPERLINK("x");=1\n@two')
        return target

    with pytest.warns(sf.SteadyframeWarning, match="seed1 failed"):
        result = sf.sweep(Aliasing(), small_photos, tmp_path, alphas=[0.5], degrade=degrade, **QUICK)
    assert list(result.failed) == ["transform-invariance_0.5_seed1"]
    assert [line["error"] for line in lines_of(tmp_path)] == ["", 'RuntimeError: =HYPERLINK("x"),=1 @two', ""]
    assert not sf.sweep(Aliasing(), small_photos, tmp_path, alphas=[0.5], degrade=degrade, **QUICK).failed


def test_the_papers_protocol_is_500_trials(small_photos, tmp_path):
    estimate = sf.sweep(Aliasing(), small_photos, tmp_path / "out", preset="paper", dry_run=True, **QUICK).estimate
    assert len(set(estimate.trials)) == estimate.missing == 500
    alphas = sorted({float(name.split("_")[1]) for name in estimate.trials if name.startswith("stability-noise")})
    assert [alpha / (1 - alpha) for alpha in alphas] == pytest.approx([2.0**power for power in range(-2, 10)])
    assert estimate.seconds > 0
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["results-1", "results-2", "results-3"])
def test_stored_results_open_whole(tmp_path, name):
    folder = shutil.copytree(STORED / name, tmp_path / "copy")
    model = sf.load(Aliasing(), weights=STORED / "aliasing.safetensors")
    (row,) = sf.sweep(model, STORED / "images", folder, alphas=[0.5], seeds=1, **QUICK).rows
    (stored,) = (STORED / name / "trials").iterdir()
    assert {figure: spread.mean for figure, spread in row.figures.items()} == json.loads(stored.read_text())["figures"]
    assert (folder / "trials" / stored.name).read_bytes() == stored.read_bytes()
