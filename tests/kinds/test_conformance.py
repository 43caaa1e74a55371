"""What holds for every kind. A new kind needs a line in EXAMPLES."""

import json
import pickle
from dataclasses import asdict

import av
import numpy as np
import pytest
import torch

import steadyframe as sf
from steadyframe.kinds.detect import KINDS
from steadyframe.media.inputs import find_material
from steadyframe.metrics.survey import runners_for
from tests import maps
from tests.footage import as_tensor, panning
from tests.networks import Aliasing
from tests.short_runs import stabilized

EXAMPLES = {
    "picture": ("picture", Aliasing, {}),
    "rgba": ("picture", maps.Rgba, {}),
    "light": ("light", maps.Light, {"output_range": "linear"}),
    "depth": ("depth", maps.Depth, {}),
    "matte": ("matte", maps.Matte, {}),
    "logits": ("classes", maps.Logits, {}),
    "probabilities": ("classes", maps.Probabilities, {}),
}
FRAMES = panning(8).astype(np.float32)


@pytest.fixture(params=EXAMPLES)
def example(request):
    name, network, options = EXAMPLES[request.param]
    return name, sf.load(network(), **options)


@pytest.fixture
def runner(example):
    return runners_for([example[1]], find_material(FRAMES), None, torch.device("cpu"))[0]


def test_every_kind_has_an_example():
    assert {name for name, _, _ in EXAMPLES.values()} == set(KINDS)


def test_the_probe_finds_it_and_it_can_travel(example, runner):
    assert runner.kind.name == example[0]
    assert pickle.loads(pickle.dumps(runner.kind)) == runner.kind
    json.dumps(asdict(runner.kind))


def test_training_and_measuring_see_the_same_output(runner):
    trained = runner.kind.trained(runner.model(as_tensor(FRAMES[0])))
    assert trained.requires_grad
    values = trained[0].detach().permute(1, 2, 0).numpy()
    values = values.argmax(2)[..., None] if runner.kind.palette else values
    np.testing.assert_allclose(values, runner.judged(FRAMES[0]), atol=1e-4)


def test_what_it_shows_is_a_picture_with_something_in_it(runner):
    pixels = runner.kind.shown(runner.output(FRAMES[0])).pixels
    assert pixels.shape in [(64, 96, 1), (64, 96, 3)]
    assert 0 <= pixels.min() < pixels.max() <= 1
    assert pixels.std() > 0.1


def test_a_model_equals_itself(example):
    result = sf.measure(example[1], FRAMES, baseline=example[1], frames=3)
    comparison = result.comparison
    assert (comparison.net_reduction, comparison.detail, comparison.agreement) == pytest.approx((1, 1, 1), abs=1e-4)
    assert result.verdict.startswith("About as steady")


def test_a_collapse_is_never_steadier(example):
    collapsed = sf.load(
        maps.Then(
            example[1].network, lambda y: 0 * y + y.flatten(2).median(2).values[..., None, None].round(decimals=1)
        ),
        **asdict(example[1].conventions),
    )
    assert sf.measure(collapsed, FRAMES, baseline=example[1], frames=3).verdict.startswith("Worse at its job")


def test_it_flickers_and_training_steadies_it_and_keeps_its_work(example, photos):
    name, model = example
    assert "This model flickers" in sf.measure(model, FRAMES, frames=3).verdict
    steady, training = stabilized(model, photos, steps=40, crop_px=48)
    on_clip = sf.measure(steady, FRAMES, baseline=model, frames=4)
    assert training.verdict.startswith("Steadier")
    assert on_clip.kind == name
    assert on_clip.comparison.net_reduction > 1.15
    assert on_clip.comparison.agreement > 0.75


@pytest.mark.parametrize("options", [{}, {"alpha": 0.99}])
def test_no_rate_hands_back_a_ruin(example, small_photos, options):
    steady, training = stabilized(example[1], small_photos, steps=21, learning_rate=3, **options)
    verdict = sf.measure(steady, FRAMES, baseline=example[1], frames=2)
    assert verdict.comparison.agreement > 0.6
    assert training.kept_original == (verdict.comparison.agreement > 0.9999)


def test_a_filtered_video_shows_something_steadier(example, clip, tmp_path):
    def change(smooth):
        sf.run(example[1], clip, path := tmp_path / f"{smooth}.mkv", smooth=smooth, codec="ffv1")
        with av.open(path) as video:
            frames = np.stack([frame.to_ndarray(format="rgb24") / 255 for frame in video.decode(video=0)])
        assert frames.std() > 0.1
        return np.square(frames[5, :-2, :-8] - frames[0, 2:, 6:-2] / 2 - frames[0, 2:, 7:-1] / 2).mean()

    assert change(0.8) < 0.8 * change(0)
