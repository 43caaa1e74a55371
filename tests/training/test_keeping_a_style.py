import pytest
import torch
from huggingface_hub import constants as hub
from torch import nn

import steadyframe as sf
from steadyframe.losses.style import StyleLoss
from tests.commands import steadyframe
from tests.footage import as_tensor, photo
from tests.networks import Aliasing, Colorizing, Gain
from tests.short_runs import shift_error, stabilized

BRIEFLY = ["--crop-px", 32, "--batch", 1, "--learning-rate", 0.01]


@pytest.fixture
def disconnect(tmp_path, monkeypatch):
    def disconnect():
        monkeypatch.setattr(hub, "HF_HUB_OFFLINE", True)
        monkeypatch.setattr(hub, "HF_HUB_CACHE", str(tmp_path))

    return disconnect


def assert_same_weights(one, other):
    torch.testing.assert_close(one.state_dict(), other.state_dict(), rtol=0, atol=0)


def test_the_default_holds_the_pattern_nearer_to_the_originals(photos, resnet18):
    model, style = Aliasing().eval(), StyleLoss(resnet18, torch.device("cpu"))
    images = [as_tensor(one) for one in (photo("hubble_deep_field") * 2, photo("chelsea"), photo("rocket"))]

    @torch.no_grad()
    def distance(steady):
        return sum(style(steady(image), model(image)) for image in images)

    plain, default = (stabilized(model, photos, steps=40, keep_style=keep)[0] for keep in (False, None))
    assert distance(default) < 0.9 * distance(plain)
    assert shift_error(default) < shift_error(model)


def test_keep_style_holds_the_pattern_nearer_to_the_originals(photos, resnet18):
    model, image = Aliasing().eval(), as_tensor(photo("hubble_deep_field") * 2)
    plain, styled = (
        stabilized(model, photos, steps=30, learning_rate=0.02, alpha=0.9, keep_style=keep)[0] for keep in (False, True)
    )
    distance = StyleLoss(resnet18, image.device)
    with torch.no_grad():
        assert distance(styled(image), model(image)) < distance(plain(image), model(image)) / 2
    assert shift_error(styled) < shift_error(model)


def test_keep_style_is_suggested_only_when_the_pictures_changed_visibly(small_photos):
    gentle, harsh = (
        stabilized(Aliasing(), small_photos, steps=10, alpha=0.9, learning_rate=rate)[1] for rate in (1e-5, 0.2)
    )
    assert harsh.comparison.psnr_db < 22 < gentle.comparison.psnr_db
    assert "keep_style" in harsh.verdict
    assert "keep_style" not in gentle.verdict


def test_keep_style_refuses_what_it_cannot_serve(small_photos):
    with pytest.raises(sf.SteadyframeError, match="takes no keep_style"):
        stabilized(Gain(), small_photos, keep_style=True, preset="paper")
    with pytest.raises(sf.SteadyframeError, match="must be left out for depth"):
        stabilized(nn.Conv2d(1, 2, 1), small_photos, kind="depth", keep_style=True)


@pytest.mark.usefixtures("resnet18")
@pytest.mark.parametrize(("flags", "keeps"), [([], True), (["--no-keep-style"], False), (["--keep-style"], True)])
def test_a_dry_run_says_whether_the_style_is_kept(aliasing, small_photos, tmp_path, flags, keeps):
    finished = steadyframe(
        "stabilize", *aliasing, small_photos, "-o", tmp_path / "out.pth", "--dry-run", *flags, *BRIEFLY
    )
    assert finished.code == 0
    assert ("keeping its style" in finished.out) == keeps


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("network", "options"),
    [
        (Gain, {}),
        (lambda: Colorizing(1, 1), {}),
        (Aliasing, {"alpha": 0.9}),
        (Aliasing, {"preset": "paper", "keep_detail": 0.8}),
        (Aliasing, {"degrade": lambda target: target / 2}),
    ],
    ids=["steady", "colorizer", "alpha", "paper", "degrade"],
)
def test_other_runs_fetch_nothing_and_train_as_without_a_style(small_photos, disconnect, network, options):
    disconnect()
    assert_same_weights(
        *(stabilized(network(), small_photos, keep_style=keep, steps=1, **options)[0] for keep in (None, False))
    )


@pytest.mark.parametrize("keep_style", [None, True])
def test_without_a_connection_it_stops_before_training_and_names_both_ways_out(small_photos, disconnect, keep_style):
    disconnect()
    reports = []
    with pytest.raises(sf.SteadyframeError, match=r"timm/resnet18.*HF_HUB_CACHE.*keep_style=False"):
        stabilized(Aliasing(), small_photos, keep_style=keep_style, on_progress=reports.append)
    assert "Training" not in {report.task for report in reports}
