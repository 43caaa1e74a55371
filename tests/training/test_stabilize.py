import copy
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import steadyframe as sf
from tests.footage import panning, photo, write_frames, write_image
from tests.networks import Aliasing, Colorizing, Gain, Upscaler
from tests.short_runs import shift_error, stabilized


def sharpening():
    layer = nn.Conv2d(3, 3, 3, padding=1, padding_mode="replicate")
    kernel = torch.tensor([[0, -0.1, 0], [-0.1, 1, -0.1], [0, -0.1, 0]])
    layer.load_state_dict({"weight": torch.eye(3)[..., None, None] * kernel, "bias": torch.full([3], 0.2)})
    return layer


def test_it_returns_a_steadier_copy_and_leaves_statistics_and_the_original_alone(photos, clip):
    model = Aliasing().train()
    before, random_state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    steady, training = stabilized(model, photos, steps=60)

    assert type(steady) is Aliasing
    assert model.training
    assert torch.equal(torch.get_rng_state(), random_state)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    torch.testing.assert_close(dict(steady.named_buffers()), dict(model.named_buffers()), rtol=0, atol=0)
    assert shift_error(steady) < shift_error(model) / 2
    assert sf.measure(steady, clip, baseline=model).comparison.net_reduction > 1.5
    assert training.verdict.startswith("Steadier")


def test_the_strength_follows_the_detail_asked_for(small_photos):
    loose, strict = (stabilized(Aliasing(), small_photos, steps=41, keep_detail=share)[1] for share in (0.5, 0.97))
    assert strict.curve[-1].alpha < loose.curve[-1].alpha
    assert strict.comparison.detail >= 0.95
    assert strict.comparison.flicker_reduction < loose.comparison.flicker_reduction


def test_a_run_that_ends_short_of_its_share_is_taken_part_of_the_way_back(photos):
    _, training = stabilized(Aliasing(), photos, steps=19, keep_detail=1, noise_sigma=(0.5, 0.5), learning_rate=0.05)
    assert re.search(r"^Steadier.* of the way back to the original's, since .* it keeps only", training.verdict)
    assert training.curve[-1].detail < 0.95 <= training.comparison.detail


def test_a_model_that_cannot_flicker_is_told_so_and_made_no_worse(small_photos):
    steady, training = stabilized(Gain(0.8, 0.1), small_photos, steps=10)
    assert "hardly flickers" in training.verdict
    assert (steady.gain.item(), steady.offset.item()) == pytest.approx((0.8, 0.1), abs=0.005)


def test_a_slight_gain_leaves_a_steady_model_as_it_was(small_photos):
    model = sharpening()
    steady, training = stabilized(model, small_photos, steps=19, learning_rate=0.002, noise_sigma=(0.1, 0.1))
    assert "too little to show" in training.verdict
    torch.testing.assert_close(steady.state_dict(), model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_colorizer_that_hardly_flickers_is_still_steadied(photos, clip, channels):
    model = Colorizing(channels, 0.04)
    steady, training = stabilized(model, photos, steps=60)
    assert "hardly flickers" in training.verdict
    assert training.comparison.net_reduction < 2  # its brightness is the source's
    on_clip = sf.measure(steady, clip, baseline=model).comparison
    assert on_clip.colour_flicker_reduction > 1.5
    assert on_clip.colour > 0.85


def test_a_steady_model_is_not_redrawn_for_a_small_gain_unless_the_strength_is_fixed(small_photos):
    sharpener = sharpening()
    harsh = {"steps": 19, "learning_rate": 0.05, "noise_sigma": (0.1, 0.1)}

    forced = stabilized(sharpener, small_photos, alpha=0.93, **harsh)[1].comparison
    assert forced.flicker_reduction > 1.5
    assert forced.detail < 0.9
    steady, training = stabilized(sharpener, small_photos, **harsh)
    assert training.kept_original
    torch.testing.assert_close(steady.state_dict(), sharpener.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("mode", ["targets", "degrade"])
def test_true_targets_pull_the_model_toward_them(photos, tmp_path, mode, preset):
    """Either way the target is 1.25 times the input."""
    for path in photos.iterdir():
        write_image(tmp_path / path.name, 0.8 * photo(path.stem, 160, 200))
    images, options = (tmp_path, {"targets": photos}) if mode == "targets" else (photos, {"degrade": lambda y: 0.8 * y})
    steady, _ = stabilized(Gain(), images, steps=60, alpha=0.5, learning_rate=0.1, preset=preset, **options)
    assert steady(torch.tensor(0.5)).item() == pytest.approx(0.625, abs=0.04)


@pytest.mark.parametrize("regularizer", ["transform-invariance", "sparse-jacobian", "stability", "augmentation"])
def test_an_upscaler_trains_from_degraded_targets(small_photos, regularizer):
    model = Upscaler()
    steady, _ = stabilized(
        model, small_photos, degrade=lambda y: F.avg_pool2d(y, 2), regularizer=regularizer, alpha=0.9, steps=2
    )
    assert not torch.equal(steady.detail[0].weight, model.detail[0].weight)


def test_an_upscaler_whose_scale_does_not_divide_the_margin_trains_from_degraded_targets(small_photos):
    model = nn.Sequential(nn.Upsample(scale_factor=3), sharpening())
    steady, _ = stabilized(model, small_photos, degrade=lambda y: F.avg_pool2d(y, 3), alpha=0.9, steps=1)
    assert not torch.equal(steady[1].weight, model[1].weight)


class Stretching(Aliasing):
    """Scales its output by the input's peak, which is 0 / 0 on black."""

    def forward(self, x):
        peak = x.amax((1, 2, 3), keepdim=True)
        return super().forward(x / peak) * peak


@pytest.mark.parametrize(
    ("black", "options"),
    [
        ("a", {}),
        ("c", {"batch": 1}),
        ("b", {"degrade": torch.square}),
        ("a", {"preset": "paper", "learning_rate": None}),
    ],
    ids=["trained on", "held out", "degraded", "while the rate is found"],
)
def test_an_image_on_which_the_model_gives_nan_is_named_once_and_passed_over(black, options, tmp_path):
    for name, subject in zip("abcd", ("astronaut", "chelsea", "coffee", "rocket"), strict=True):
        write_image(tmp_path / f"{name}.png", photo(subject, 48, 64) * (name != black))
    with pytest.warns(sf.SteadyframeWarning, match=rf"NaN or infinity for .*{black}\.png") as warned:
        steady, training = stabilized(Stretching(), tmp_path, alpha=0.9, **options)
    assert len(warned) == 1
    assert "rate was too high" not in training.verdict
    assert 0 < (steady.tone.weight - Aliasing().tone.weight).abs().max() < 0.1


def test_a_clip_that_ends_in_black_and_an_image_that_is_partly_black_are_trained_on(tmp_path):
    frames = panning(10) * (np.arange(10) < 8)[:, None, None, None]
    frames[:, :, 30:] = 0
    with pytest.warns(sf.SteadyframeWarning, match=r"NaN or infinity for frame \d of"):
        steady, training = stabilized(Stretching(), write_frames(tmp_path, frames), alpha=0.9, steps=16)
    assert "rate was too high" not in training.verdict
    assert not torch.equal(steady.tone.weight, Aliasing().tone.weight)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_caller_without_gradients_gets_the_same_model_and_can_train_it(mode, small_photos):
    expected, _ = stabilized(Aliasing(), small_photos, alpha=0.9, steps=2)
    with mode():
        steady, _ = stabilized(Aliasing(), small_photos, alpha=0.9, steps=2)
        assert not torch.is_grad_enabled()
    torch.testing.assert_close(steady.state_dict(), expected.state_dict(), rtol=0, atol=0)
    steady.train()(torch.rand(2, 3, 8, 8)).sum().backward()
    assert steady.tone.weight.grad.any()


@pytest.mark.parametrize(("precision", "expected"), [("float32", False), ("auto", True)])
def test_float32_turns_tf32_off_for_the_run_alone(precision, expected, small_photos):
    allowed = set()

    class Noting(Gain):
        def forward(self, x):
            allowed.add(torch.backends.cudnn.allow_tf32)
            return super().forward(x)

    stabilized(Noting(), small_photos, precision=precision, steps=1)
    assert allowed == {expected}
    assert torch.backends.cudnn.allow_tf32


def test_flat_black_tiny_and_unreadable_images_do_no_harm(tmp_path):
    for name, image in {"a": np.zeros((70, 90, 3)), "b": np.full((9, 300), 0.5), "c": np.ones((64, 64, 3))}.items():
        write_image(tmp_path / f"{name}.png", image)
    (tmp_path / "d.jpg").write_text("not a picture")
    with pytest.warns(sf.SteadyframeWarning, match=r"d\.jpg"):
        steady, training = stabilized(Aliasing(), tmp_path, alpha=0.9)
    assert np.isfinite([training.curve[0].reconstruction, training.curve[0].regularization]).all()
    assert all(weight.isfinite().all() for weight in steady.parameters())


def test_it_trains_on_a_video(clip, tmp_path):
    sf.run(Gain(), clip, tmp_path / "clip.mp4")
    assert stabilized(Aliasing(), tmp_path / "clip.mp4")[1].held_out_images == 1


def test_images_without_a_partner_are_named(small_photos, tmp_path):
    shutil.copytree(small_photos, tmp_path / "targets", ignore=shutil.ignore_patterns("rocket*"))
    with pytest.warns(sf.SteadyframeWarning, match=r"rocket\.png"):
        stabilized(Gain(), small_photos, targets=tmp_path / "targets")
    with pytest.raises(sf.SteadyframeError, match="No image has a target"):
        stabilized(Gain(), small_photos, targets=write_frames(tmp_path / "others", [photo()]))


def test_a_model_that_folds_its_branches_for_inference_is_trained_through_them(small_photos):
    class Folding(nn.Module):
        def __init__(self):
            super().__init__()
            self.branch, self.folded = Aliasing(), Aliasing()

        def train(self, mode=True):
            self.folded.load_state_dict(self.branch.state_dict())
            return super().train(mode)

        def forward(self, x):
            return self.branch(x) if self.training else self.folded(x).detach()

    steady, _ = stabilized(Folding(), small_photos, alpha=0.9)
    assert not torch.equal(steady.folded.tone.weight, Aliasing().tone.weight)
    assert torch.equal(steady.folded.tone.weight, steady.branch.tone.weight)


def test_a_loss_that_turns_non_finite_stops_with_advice(small_photos, tmp_path):
    class Unstable(Gain):
        def forward(self, x):
            return super().forward(x) + (0 * self.gain).sqrt()

    with pytest.raises(sf.SteadyframeError, match=r"NaN or infinite at step 1.*learning_rate"):
        stabilized(Unstable(), small_photos, checkpoint=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_running_out_of_memory_names_the_options(small_photos):
    class Greedy(Gain):
        def forward(self, x):
            return super().forward(x) + (torch.empty(2**60, dtype=torch.uint8) if len(x) > 2 else 0)

    with pytest.raises(sf.SteadyframeError, match="batch or crop_px"):
        stabilized(Greedy(), small_photos)


def test_minutes_bound_the_whole_wait_and_progress_reaches_the_end(small_photos, monkeypatch):
    now, reports, plans = [0.0], [], []

    class Slow(Aliasing):
        def forward(self, x):
            now[0] += 1.5 if torch.is_grad_enabled() else 0.25
            return super().forward(x)

    clock = SimpleNamespace(monotonic=lambda: now[0], perf_counter=lambda: now[0])
    for module in ("loop", "probe", "stabilize", "time_limit"):
        monkeypatch.setattr(f"steadyframe.training.{module}.time", clock)
    options = {"steps": None, "learning_rate": None, "on_start": plans.append, "on_progress": reports.append}
    with pytest.warns(sf.SteadyframeWarning, match="5 minutes are unlikely to gain anything. Give at least minutes=9"):
        _, training = stabilized(Slow(), small_photos, minutes=5, alpha=0.5, **options)
    assert training.seconds < 260  # setting up and the rate's trials took the rest
    assert now[0] == pytest.approx(300, abs=10)
    assert (plans[0].minutes, plans[0].steps) == (pytest.approx(5), pytest.approx(training.steps, rel=0.2))
    done = [report.done for report in reports if report.task == "Training"]
    assert (done, done[-1]) == (sorted(done), 1)
