import numpy as np
import pytest
import torch
from torch import nn

import steadyframe as sf
from tests import maps
from tests.footage import panning, write_frames
from tests.networks import Aliasing, Gain

FRAMES = panning(3)


def two_scores():
    return maps.Then(maps.Scores(), lambda y: y[:, ::2])


@pytest.mark.parametrize(
    ("network", "options", "kind"),
    [
        (lambda: maps.Then(Gain(), lambda y: y.mean(1)), {}, "picture"),
        (lambda: maps.Then(Gain(), lambda y: y.mean(1).round()), {"range": "0..255"}, "picture"),
        (lambda: maps.Then(Aliasing(), lambda y: y[:, :1].sigmoid()), {"output_range": "linear"}, "depth"),
        (lambda: maps.Depth(0.001), {}, "depth"),
        (lambda: maps.Then(maps.Depth(1000), torch.round), {}, "depth"),
        (lambda: nn.Sequential(Gain(1 / 255), maps.Depth()), {"range": "0..255"}, "depth"),
        (lambda: maps.Then(maps.Matte(), lambda y: 255 * y), {"output_range": "0..255"}, "matte"),
        (maps.Labels, {}, "classes"),
        (lambda: nn.Sequential(Gain(0.5, 0.5), maps.Labels()), {"range": "-1..1"}, "classes"),
        (lambda: maps.Scores(4), {}, "classes"),
        (lambda: maps.Then(two_scores(), lambda y: y.softmax(1)), {}, "classes"),
        (lambda: maps.Then(maps.Scores(), lambda y: y.log_softmax(1)), {}, "classes"),
    ],
)
def test_the_probe(network, options, kind):
    assert sf.measure(sf.load(network(), **options), FRAMES).kind == kind


@pytest.mark.parametrize(
    ("network", "options", "advice"),
    [
        (lambda: Gain(255.0), {}, "range='0..255'"),
        (lambda: Gain(2.0, -1.0), {}, "range='-1..1'"),
        (lambda: Gain(1 / 255), {"range": "0..255"}, "output_range='0..1'"),
        (lambda: Gain(0.5, 0.5), {"range": "-1..1"}, "output_range='0..1'"),
        (lambda: maps.Then(maps.Matte(), lambda y: 255 * y), {}, "output_range='0..255'"),
        (lambda: nn.Sequential(Gain(0.5, 0.5), maps.Matte()), {"range": "-1..1"}, "output_range='0..1'"),
        (maps.Scores, {}, "kind='classes'"),
        (lambda: Gain(20.0), {}, "output_range='linear'"),
        (two_scores, {}, "could mean several things"),
        (lambda: maps.Then(Gain(), lambda y: 0 * y[:, :1]), {}, "cannot be told"),
    ],
)
def test_a_contradiction_stops_the_render_even_after_a_black_opening(network, options, advice, tmp_path):
    clip = write_frames(tmp_path / "clip", np.concatenate([0 * FRAMES] * 9 + [FRAMES]))
    with pytest.raises(sf.SteadyframeError, match=advice):
        sf.run(sf.load(network(), **options), clip, tmp_path / "out.mp4")
    assert list(tmp_path.iterdir()) == [clip]


@pytest.mark.parametrize("kind", ["matte", "classes", "depth"])
def test_two_channels_are_whatever_the_user_says(kind, clip, tmp_path):
    assert sf.run(two_scores(), clip, tmp_path / "out.mp4", kind=kind, smooth=0.8).kind == kind


@pytest.mark.parametrize(
    ("network", "kind", "message"),
    [(maps.Depth, "classes", "whole numbers"), (Gain, "matte", "3 channels"), (Gain, "mask", "one of classes, depth")],
)
def test_a_kind_that_cannot_be_is_refused(network, kind, message):
    with pytest.raises(sf.SteadyframeError, match=message):
        sf.measure(network(), FRAMES, kind=kind)
