from dataclasses import replace

import numpy as np
import pytest

import steadyframe as sf
from steadyframe.kinds.matte import Matte
from steadyframe.kinds.picture import Picture
from steadyframe.models.geometry import Geometry
from steadyframe.training.data import Data
from steadyframe.training.plan import Traits, make_plan
from steadyframe.training.settings import Settings
from tests import maps
from tests.footage import as_tensor, panning, photo, write_frames
from tests.networks import Aliasing
from tests.short_runs import QUICK, stabilized

STYLE = Traits(
    kind=Picture(),
    geometry=Geometry(in_channels=3, out_channels=3, batched=True),
    verdict="",
    flickers=True,
    colorizes=False,
    has_targets=False,
    scene_px=None,
    tensors_trained=2,
    tensors=2,
    training_images=9,
    held_out_images=1,
    device="cpu",
    bfloat16_is_safe=False,
)
MATTE = replace(STYLE, kind=Matte(), scene_px=256)


@pytest.mark.parametrize(
    ("found", "settings", "expected"),
    [
        (STYLE, {}, {"keeps_style": True, "crop_size": (96, 96), "keep": 0.8}),
        (STYLE, {"alpha": 0.9}, {"keeps_style": False, "fixed_alpha": 0.9}),
        (STYLE, {"preset": "paper"}, {"keeps_style": False, "fixed_alpha": 0.9, "margin_px": 0}),
        (replace(STYLE, flickers=False), {}, {"keeps_style": False, "keep": 0.96, "least_gain": 2}),
        (MATTE, {}, {"keeps_style": False, "crop_size": (256, 384), "batch": 1}),
        (MATTE, {"crop_px": 64, "batch": 3}, {"crop_size": (64, 64), "batch": 3}),
    ],
)
def test_the_plan_follows_the_traits_and_yields_to_the_user(found, settings, expected):
    plan, _ = make_plan(found, Settings(**settings))
    assert {name: getattr(plan, name) for name in expected} == expected


def test_a_clip_gets_most_draws_and_its_held_out_frames_lie_apart(small_photos, tmp_path):
    data = Data.find([small_photos, write_frames(tmp_path, panning(60, height=32, width=32, step=(0.2, 0.2)))])
    examples, (frames,) = data.split(lambda example: True), data.frames
    held, trained = (
        [frames.index(one) for one in some if one in frames] for some in (examples.held_out, examples.training)
    )
    assert np.abs(np.subtract.outer(held, trained)).min() > 2
    assert sum(weight for one, weight in zip(examples.training, examples.weights, strict=True) if one in frames) > 0.75


def test_images_with_something_in_them_are_drawn_more_and_held_out(photos):
    data = Data.find(photos).surveyed(lambda one: 0.2 * (one.photo.path.stem in ("astronaut", "rocket")))
    examples = data.split(lambda example: True)
    assert [one.found for one in examples.held_out] == [0.2]
    assert sorted(examples.weights)[-1] > 10 * sorted(examples.weights)[-2]


def test_a_touchy_model_gets_a_lower_rate(small_photos):
    class Touchy(Aliasing):
        def forward(self, x):
            return super().forward(x) + 1e6 * (self.tone.weight - Aliasing().tone.weight).abs().mean()

    options = QUICK | {"learning_rate": None, "steps": 3}
    usual, touchy = (
        sf.stabilize(one(), small_photos, dry_run=True, **options).learning_rate for one in (Aliasing, Touchy)
    )
    assert touchy <= usual / 10


def test_it_trains_on_frames_in_memory():
    stills = [photo(name, 64, 80) for name in ("astronaut", "chelsea", "coffee", "rocket")]
    from_arrays, from_tensor = (stabilized(maps.Matte(), one, alpha=0.5) for one in (stills, as_tensor(stills)))
    assert not from_arrays[1].kept_original
    assert from_arrays[1].comparison == from_tensor[1].comparison
