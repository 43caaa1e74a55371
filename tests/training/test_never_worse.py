"""What a run hands back, and what it says, when training goes badly. `test_policy.py` has the rules themselves."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import steadyframe as sf
from steadyframe.kinds.classes import Classes
from steadyframe.training.data import Sample
from steadyframe.training.judge import Judge
from tests import maps
from tests.footage import as_tensor, panning, photo, write_image
from tests.networks import Aliasing, Gain
from tests.short_runs import QUICK, stabilized


class Spoiler:
    """A progress callback that ruins the network in training, from a share of the run on."""

    def __init__(self, after):
        self.after, self.networks = after, set()
        spoiler = self

        class Spoiled(maps.Logits):
            def forward(self, x):
                if torch.is_grad_enabled():
                    spoiler.networks.add(self)
                return super().forward(x)

        self.model = Spoiled()

    def __call__(self, progress):
        for network in self.networks if progress.task == "Training" and self.after < progress.done < 1 else ():
            network.head.bias.data[0] = 1000


def test_a_late_collapse_leaves_the_last_weights_that_passed(small_photos):
    spoiler = Spoiler(after=0.8)
    steady, training = stabilized(spoiler.model, small_photos, steps=26, on_progress=spoiler)
    assert steady.head.bias[0] < 100
    assert training.comparison.agreement > 0.8
    assert training.verdict.startswith("Steadier")
    assert "These are the weights of step 20, since at the run's end it agrees only 0%" in training.verdict


def test_a_rate_that_is_too_high_is_lowered(small_photos):
    _, training = stabilized(maps.Logits(), small_photos, steps=120, learning_rate=1)
    assert training.verdict.startswith("Steadier")
    assert "rate was too high" in training.verdict


def test_a_run_that_is_going_nowhere_stops_early(small_photos):
    _, training = stabilized(Aliasing(), small_photos, steps=80, learning_rate=1e-7)
    assert training.steps == 20
    assert training.kept_original
    assert training.verdict.startswith("Training was going nowhere")
    assert "more images of this subject" in training.verdict
    assert "steadyframe run MODEL CLIP -o OUT --smooth" in training.verdict


def test_a_model_that_holds_on_photographs_but_not_on_the_clip_is_refused(small_photos):
    class ForgetsTheDark(maps.Matte):
        def forward(self, x):
            trained = not torch.equal(self.head.weight, maps.Matte().head.weight)
            return super().forward(x) * (0 if trained and x.shape[2:] == (64, 96) else 1)

    assert not stabilized(ForgetsTheDark(), small_photos, steps=19)[1].kept_original
    steady, training = stabilized(ForgetsTheDark(), small_photos, steps=19, clip=panning(3))
    assert "unchanged: it agrees only 0%" in training.verdict
    assert torch.equal(steady.head.weight, maps.Matte().head.weight)


def test_weights_that_fail_on_the_whole_clip_are_refused_and_the_original_sees_each_frame_once(small_photos):
    """The checks during the run take six frames of the clip, and miss those on which this model fails."""
    frames, seen_by_original = panning(12).astype(np.float32), []

    class FailsOnOddFrames(maps.Matte):
        def forward(self, x):
            if x.shape[2:] != (64, 96) or not any(torch.equal(x, as_tensor(frame)) for frame in frames[1::2]):
                return super().forward(x)
            is_original = torch.equal(self.head.weight, maps.Matte().head.weight)
            seen_by_original.extend([1] * is_original)
            return is_original * super().forward(x)

    def on_progress(progress):
        if progress.task == "Training":
            seen_by_original.clear()

    _, training = stabilized(FailsOnOddFrames(), small_photos, steps=19, clip=frames, on_progress=on_progress)
    assert "unchanged: on the clip it agrees only" in training.verdict
    assert training.clip.comparison.net_reduction == pytest.approx(1)
    assert len(seen_by_original) == 6


def test_a_fixed_strength_may_fade_a_picture_but_is_not_praised_for_it(small_photos):
    _, training = stabilized(
        Aliasing(), small_photos, steps=40, preset="paper", regularizer="stability", alpha=0.99, learning_rate=0.05
    )
    assert not training.verdict.startswith("Steadier")
    assert not training.kept_original
    assert training.comparison.detail < 0.75


def test_images_in_which_the_model_finds_nothing_are_refused_before_training(tmp_path):
    for name in ("astronaut", "coffee", "chelsea"):
        write_image(tmp_path / f"{name}.png", photo(name).mean(2, keepdims=True).repeat(3, 2) / 8)
    reports = []
    with pytest.raises(sf.SteadyframeError, match="finds nothing in the held-out images"):
        stabilized(maps.Logits(), tmp_path, on_progress=reports.append)
    assert "Training" not in {report.task for report in reports}


@pytest.mark.parametrize("network", [maps.Matte, Gain])
@pytest.mark.parametrize("with_clip", [False, True])
def test_measure_and_stabilize_share_their_verdict(network, with_clip, small_photos, clip):
    plan = sf.stabilize(network(), small_photos, clip=clip if with_clip else None, dry_run=True, **QUICK)
    assert sf.measure(network(), clip if with_clip else small_photos).verdict.startswith(plan.verdict)
    assert plan.flickers == (network is maps.Matte)


def test_true_labels_pull_a_model_away_from_its_own(small_photos, tmp_path):
    for path in small_photos.iterdir():
        write_image(tmp_path / path.name, 2 * (photo(path.stem, 64, 80).mean(2) > 0.3) / 255)
    steady, training = stabilized(maps.Logits(), small_photos, targets=tmp_path, steps=40, learning_rate=0.1)
    image = photo("astronaut")

    def accuracy(model):
        labels = model.eval()(torch.from_numpy(image).permute(2, 0, 1)[None]).argmax(1)[0].numpy()
        return np.mean(labels == 2 * (image.mean(2) > 0.3))

    assert not training.kept_original
    assert accuracy(steady) > accuracy(maps.Logits()) + 0.1


@pytest.mark.parametrize(("lost", "share"), [(1, 0), (3, 1)])
def test_the_worst_image_and_class_are_judged_by_what_the_original_was_sure_of(lost, share):
    """Class 1 is a small thing in one image of nine. Class 3 is there only in the frame's first position."""

    def labels(frame):
        found = (frame[..., :1] * 4).round()
        return np.where((found == 3) & (frame[0, 0, 1] != 0.5), 0, found).astype(np.float32)

    frames = np.zeros((9, 64, 96, 3), np.float32) + np.float32([0, 0.5, 0])
    frames[:, 10:50, 10:50, 0], frames[0, 10:30, 60:80, 0], frames[:, 40:60, 60:80, 0] = 2 / 4, 1 / 4, 3 / 4
    judge = Judge(SimpleNamespace(kind=Classes(), judged=labels), [Sample(frame) for frame in frames])
    scores = judge(SimpleNamespace(judged=lambda frame: labels(frame) * (labels(frame) != lost)))
    assert scores.comparison.agreement > 0.79
    assert scores.worst == (share, "class 1")
