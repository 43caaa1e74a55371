import dataclasses
import json
import runpy
import tracemalloc

import numpy as np
import pytest
import torch
from torch import nn

import steadyframe as sf
from tests.footage import as_tensor, panning, photo, read_frames, write_frames, write_image
from tests.networks import Aliasing, Colorizing, Gain


class Mixed(Aliasing):
    """Half of the texture is the input's own, which is steady."""

    def forward(self, x):
        return (super().forward(x) + 0.8 * x + 0.1) / 2


def test_the_verdict_tells_a_flickering_model_from_a_steady_one(clip, photos):
    for source in (clip, photos):
        assert "hardly flickers" in sf.measure(Gain(0.8), source).verdict
        assert "This model flickers" in sf.measure(Aliasing(), source).verdict


@pytest.mark.parametrize("channels", [1, 3])
def test_a_colorizer_is_judged_by_its_colours(clip, photos, channels):
    for source in (clip, photos):
        assert "colours flicker" in sf.measure(Colorizing(channels, 0.15), source).verdict


def test_grain_is_not_taken_for_invented_colour(photos, tmp_path):
    class Sepia(nn.Module):
        def forward(self, x):
            return x * torch.tensor([1.0, 0.95, 0.85])[:, None, None]

    write_image(tmp_path / "grey.png", photo("astronaut", 160, 200).mean(2, keepdims=True).repeat(3, 2))
    for source in (photos, tmp_path):
        assert "hardly flickers" in sf.measure(Sepia(), source).verdict


class GrainMeter(nn.Module):
    """Its brightness follows the amount of grain, which is the same in each frame of a real shot."""

    def forward(self, x):
        return x + 4 * x.diff(dim=3).abs().mean()


def test_a_model_that_is_steady_on_footage_is_called_steady_from_stills(clip, photos):
    for source in (clip, photos):
        assert "hardly flickers" in sf.measure(GrainMeter(), source).verdict


def test_fading_earns_nothing(clip):
    result = sf.measure(nn.Sequential(Aliasing(), nn.Hardtanh(0, 1), Gain(0.5, 0.25)), clip, baseline=Aliasing())
    comparison = result.comparison
    assert (comparison.flicker_reduction, comparison.net_reduction) == pytest.approx((4, 1), rel=0.01)
    assert (comparison.detail, comparison.colour, comparison.hue_shift_deg) == pytest.approx((0.5, 0.5, 0), abs=0.01)
    assert "only because it has faded" in result.verdict
    assert json.loads(json.dumps(dataclasses.asdict(result)))["clips"][0]["frames"] == 8


def test_swapping_the_channels_round_turns_the_hue_by_a_third(clip):
    turn = nn.Conv2d(3, 3, 1, bias=False)
    turn.weight.data = torch.eye(3).roll(1, 0)[..., None, None]
    assert sf.measure(turn, clip, baseline=Gain()).comparison.hue_shift_deg == pytest.approx(120, abs=0.5)


def test_equivariance_error_tells_the_kinds_of_motion_apart(photos):
    plain = sf.measure(Gain(0.5), photos).model.equivariance_error
    assert plain["noise"] == pytest.approx((0.5 * 0.01) ** 2, rel=0.15)
    assert plain["pixel_shift"] < 1e-9
    assert sf.measure(Aliasing(), photos).model.equivariance_error["pixel_shift"] > 1e-3


def test_a_cut_is_not_flicker(tmp_path):
    shots = [panning(4), panning(4, "coffee")]
    joined = sf.measure(Aliasing(), write_frames(tmp_path / "joined", np.concatenate(shots)))
    apart = sf.measure(Aliasing(), [write_frames(tmp_path / str(n), shot) for n, shot in enumerate(shots)])
    errors = [one.warping_error for one in apart.clips]
    assert joined.clips[0].cuts == 1
    assert min(errors) < joined.model.warping_error < max(errors)


def test_a_reference_gives_psnr_and_smoothness(clip, tmp_path):
    result = sf.measure(Gain(0.5, 0.1), clip, reference=write_frames(tmp_path / "true", panning(8) / 2)).model
    assert (result.reference_psnr_db, result.smoothness) == pytest.approx((20, 1), rel=0.01)
    with pytest.raises(sf.SteadyframeError, match=r"5 frames of 96x64.*8 frames of 96x64"):
        sf.measure(Gain(), clip, reference=write_frames(tmp_path / "short", panning(5)))


def test_it_agrees_with_an_independent_score(shared, clip):
    score, source = runpy.run_path(shared / "score.py"), panning(8)
    before, after = (
        model.eval()(as_tensor(source)).detach().clamp(0, 1).permute(0, 2, 3, 1).numpy()
        for model in (Aliasing(), Mixed())
    )
    expected = score["score"](before, after, score["track"](source, source.shape[1:3]))
    found = sf.measure(Mixed(), clip, baseline=Aliasing()).comparison
    assert expected["net_reduction"] > 1.3
    assert found.net_reduction == pytest.approx(expected["net_reduction"], rel=0.15)
    assert (found.detail, found.colour) == pytest.approx((expected["detail"], expected["colour"]), abs=0.03)


def test_a_black_opening_and_a_title_change_nothing(tmp_path):
    shot, title = panning(10), np.zeros((10, 64, 96, 3))
    title[:, 30:34, 20:70:2] = 1
    plain = sf.measure(Aliasing(), write_frames(tmp_path / "plain", shot), frames=10)
    opened = sf.measure(Aliasing(), write_frames(tmp_path / "opened", [*0 * title, *title, *shot]), frames=10)
    assert opened.verdict.split(":")[0] == plain.verdict.split(":")[0]
    assert opened.model.times_source == pytest.approx(plain.model.times_source, rel=0.15)


def test_it_samples_all_through_a_clip():
    class FlickersInTheDark(Aliasing):
        def forward(self, x):
            return super().forward(x) if x.mean() < 0.3 else x

    frames = np.concatenate([panning(20), panning(20) / 3])
    assert "hardly flickers" in sf.measure(FlickersInTheDark(), frames[:20], frames=20).verdict
    assert "This model flickers" in sf.measure(FlickersInTheDark(), frames, frames=20).verdict


def test_frames_in_memory_measure_as_their_files_do(clip):
    frames = read_frames(clip)
    given = [clip, frames, list((255 * frames).round().astype(np.uint8)), as_tensor(frames)]
    assert len({sf.measure(Aliasing(), one, frames=3).verdict for one in given}) == 1
    with pytest.raises(sf.SteadyframeError, match=r"runs from .* to 2\d\d, not 0 to 1"):
        sf.measure(Aliasing(), 255 * frames)


def test_memory_does_not_grow_with_the_frames():
    def peak(count):
        tracemalloc.start()
        sf.measure(Gain(), frames[:count], frames=count)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    frames = np.tile(np.concatenate([shot := panning(5, height=32, width=32), shot[::-1]]), (20, 1, 1, 1))
    assert peak(200) < peak(100) + 10 * frames[0].nbytes
