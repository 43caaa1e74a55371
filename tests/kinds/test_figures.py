import dataclasses
import re
import runpy

import numpy as np
import pytest
import torch

import steadyframe as sf
from tests import maps
from tests.footage import as_tensor, panning

FRAMES = panning(6)


def steadier(network):
    network.head.weight.data[:, 3:] /= 2
    return network


@pytest.mark.parametrize("baseline", [False, True])
def test_depth_gets_the_same_verdict_and_figures_in_any_unit(baseline):
    metres, *others = (
        sf.measure(steadier(maps.Depth(unit)), FRAMES, baseline=maps.Depth(unit) if baseline else None)
        for unit in (1, 1000, 0.001)
    )
    for other in others:
        assert str(other) == str(metres)
        assert dataclasses.astuple(other.model)[:3] == pytest.approx(dataclasses.astuple(metres.model)[:3], rel=1e-3)


def test_classes_are_judged_by_their_labels_in_whatever_form_they_come():
    results = [sf.measure(network, FRAMES) for network in (maps.Logits(), maps.Probabilities(), maps.Labels())]
    assert len({result.verdict for result in results}) == 1
    share = float(re.search(r"([\d.]+)% of labels flip", results[0].verdict)[1])
    assert share == pytest.approx(100 * results[0].model.warping_error, rel=0.05)


def test_an_empty_matte_is_not_called_steady():
    assert "finds nothing" in sf.measure(maps.Then(maps.Matte(), lambda y: 1e-4 * y), FRAMES, kind="matte").verdict


@pytest.mark.parametrize(("kind", "network"), [("depth", maps.Depth), ("matte", maps.Matte), ("classes", maps.Labels)])
def test_it_agrees_with_an_independent_score(kind, network, shared, monkeypatch):
    monkeypatch.syspath_prepend(shared)
    score = runpy.run_path(shared / "score_maps.py")
    with torch.no_grad():
        arrays = [one.eval()(as_tensor(FRAMES))[:, 0].numpy() for one in (network(), steadier(network()))]
    arrays = [array.astype(int if kind == "classes" else np.float32) for array in arrays]
    expected = score["KINDS"][kind](*arrays, score["score"].track(FRAMES, FRAMES.shape[1:3]))
    found = sf.measure(steadier(network()), FRAMES, baseline=network()).comparison
    assert found.agreement == pytest.approx(expected["agreement"], abs=0.002)
    assert found.net_reduction == pytest.approx(expected["net_reduction"], rel=0.15)
    assert getattr(found, "softness", 1) == pytest.approx(expected.get("softness", 1), rel=0.03)
