"""`every`: the truth is a model that has no flicker, run on every frame."""

import numpy as np
import pytest
import torch

import steadyframe as sf
from tests import maps
from tests.footage import panning, read_frames, write_frames
from tests.killing import stopped
from tests.networks import Aliasing

pytestmark = pytest.mark.filterwarnings("ignore:The model takes")

FRAMES = panning(14)


def of_grey(function):
    return maps.Then(torch.nn.Identity(), lambda x: function(x.mean(1, keepdim=True)))


MODELS = {
    "depth": lambda: of_grey(lambda grey: 5 + 20 * grey),
    "matte": lambda: of_grey(lambda grey: (30 * (grey - 0.5)).sigmoid()),
    "labels": lambda: of_grey(lambda grey: 7.0 * (grey > 0.3) + 8 * (grey > 0.7)),
    "logits": lambda: of_grey(lambda grey: -60 * torch.cat([(grey - at / 4).square() for at in range(5)], 1)),
    "colours": lambda: of_grey(lambda grey: torch.cat([grey + 0.1 * (6 * grey).sin(), grey, 0.8 * grey], 1)),
}


def frames_seen(result):
    return int(result.finding.split("The model saw ")[1].split()[0])


@pytest.mark.parametrize("name", MODELS)
def test_carried_outputs_follow_the_motion_far_better_than_held_ones(name):
    truth, carried = (sf.run(MODELS[name](), FRAMES, every=every) for every in (1, 4))
    if name == "logits":
        truth, carried = truth.argmax(3), carried.argmax(3)
    held = truth[np.arange(14) // 4 * 4]
    np.testing.assert_allclose(carried[[0, 4, 8, 12, 13]], truth[[0, 4, 8, 12, 13]], atol=1e-5)
    assert np.abs(carried - truth).mean() < np.abs(held - truth).mean() / 3
    if name == "labels":
        assert np.unique(carried).tolist() == [0, 7, 15]


def test_the_model_sees_both_sides_of_a_cut_and_a_thing_that_is_there_for_one_frame(tmp_path):
    frames, model = np.concatenate([FRAMES[:6], panning(8, "coffee")]), MODELS["depth"]()
    assert frames_seen(sf.run(model, FRAMES, tmp_path / "plain", every=4)) == 5
    assert frames_seen(sf.run(model, frames, tmp_path / "cut", every=4)) == 7
    frames[10, 20:32, 40:52] = np.where(frames[10, 20:32, 40:52].mean() > 0.5, 0, 1)
    truth, carried = (sf.run(model, frames, every=every) for every in (1, 4))
    np.testing.assert_allclose(carried[[5, 6, 10]], truth[[5, 6, 10]], atol=1e-5)


def test_a_range_or_a_resumed_render_gives_the_frames_of_the_whole(tmp_path):
    source, model = write_frames(tmp_path / "in", FRAMES), MODELS["matte"]()
    sf.run(model, source, tmp_path / "whole", every=4, smooth=0.8)
    stopped(model, source, tmp_path / "resumed", 6, every=4, smooth=0.8)
    with pytest.raises(sf.SteadyframeError, match="every was 4 and is now 3"):
        sf.run(model, source, tmp_path / "resumed", every=3, smooth=0.8)
    assert sf.run(model, source, tmp_path / "resumed", every=4, smooth=0.8).resumed == 6
    np.testing.assert_array_equal(read_frames(tmp_path / "resumed"), read_frames(tmp_path / "whole"))
    np.testing.assert_array_equal(
        sf.run(model, FRAMES, every=4, start=0.2, end=0.44), sf.run(model, FRAMES, every=4)[5:11]
    )


def test_other_pictures_are_refused_with_the_reason():
    with pytest.raises(sf.SteadyframeError, match="would smear or pulse"):
        sf.run(Aliasing(), FRAMES, every=4)


def test_a_model_that_is_cheaper_than_the_carrying_is_warned_of():
    with pytest.warns(sf.SteadyframeWarning, match="quicker without every"):
        sf.run(MODELS["depth"](), panning(26), every=4)
