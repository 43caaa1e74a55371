"""What each kind writes, read back by other libraries than those that wrote it."""

import av
import numpy as np
import OpenEXR
import pytest
import torch
from PIL import Image

import steadyframe as sf
from tests import maps
from tests.footage import as_tensor, read_frames, write_frames


def outputs(network, clip):
    with torch.no_grad():
        return network.eval()(as_tensor(read_frames(clip))).permute(0, 2, 3, 1).numpy()


def pngs(folder):
    return np.stack([np.asarray(Image.open(path)) for path in sorted(folder.glob("*.png"))])


def test_labels_are_indexed_and_the_filter_invents_none(clip, tmp_path):
    sf.run(maps.Labels(), clip, tmp_path / "plain")
    sf.run(maps.Labels(), clip, tmp_path / "smooth", smooth=0.8)
    sf.deflicker(clip, tmp_path / "plain", tmp_path / "later")
    plain = pngs(tmp_path / "plain")
    np.testing.assert_array_equal(plain, outputs(maps.Labels(), clip)[..., 0])
    for name in ("smooth", "later"):
        with Image.open(min((tmp_path / name).iterdir())) as first:
            assert first.mode == "P"
        assert np.unique(pngs(tmp_path / name)).tolist() == [0, 15, 16]
        assert 0.7 < np.mean(pngs(tmp_path / name) == plain) < 1


def test_three_classes_stay_three_colours(clip, tmp_path):
    sf.run(maps.Probabilities(), clip, tmp_path / "out", smooth=0.8)
    assert {len(Image.open(path).convert("RGB").getcolors()) for path in (tmp_path / "out").iterdir()} == {3}


def test_a_folder_holds_depth_unscaled_whatever_range_goes_in(clip, tmp_path):
    network = torch.nn.Sequential(maps.Then(torch.nn.Identity(), lambda x: x / 255), maps.Depth(1000))
    sf.run(sf.load(network, range="0..255"), clip, tmp_path / "out")
    stored = [OpenEXR.File(str(path)).channels()["Y"].pixels for path in sorted((tmp_path / "out").iterdir())]
    np.testing.assert_allclose(stored, outputs(maps.Depth(1000), clip)[..., 0], rtol=1e-5)


def test_a_video_shows_depth_on_one_scale_and_past_8_bits(clip, tmp_path):
    fading = write_frames(tmp_path / "fading", read_frames(clip) * np.linspace(1, 0.3, 8)[:, None, None, None])
    sf.run(maps.Depth(), fading, tmp_path / "out.mkv", codec="ffv1")
    with av.open(tmp_path / "out.mkv") as video:
        grey = np.stack([frame.to_ndarray(format="gray16le") for frame in video.decode(video=0)])
    assert np.corrcoef(grey.ravel(), outputs(maps.Depth(), fading).ravel())[0, 1] > 0.9999
    assert len(np.unique(grey)) > 2000
    assert np.ptp(grey) > 0.8 * 2**16


def test_rgba_keeps_its_alpha(clip, tmp_path):
    sf.run(maps.Rgba(), clip, tmp_path / "out")
    np.testing.assert_allclose(pngs(tmp_path / "out"), 255 * outputs(maps.Rgba(), clip).clip(0, 1), atol=0.51)


def test_a_cutout_is_the_source_with_the_matte_as_alpha(clip, tmp_path):
    sf.run(maps.Matte(), clip, tmp_path / "out", cutout=True)
    expected = np.concatenate([read_frames(clip), outputs(maps.Matte(), clip)], axis=3)
    np.testing.assert_allclose(pngs(tmp_path / "out"), 255 * expected, atol=0.51)
    with pytest.raises(sf.SteadyframeError, match="needs alpha"):
        sf.run(maps.Matte(), clip, tmp_path / "out.mp4", cutout=True)


def test_flickering_alpha_is_steadied(clip, tmp_path):
    still = read_frames(clip)[:1].repeat(12, 0)
    radius = 20 + np.random.default_rng(0).normal(0, 1.5, (12, 1, 1))
    alpha = ((radius - np.hypot(*np.mgrid[-32:32, -48:48])) / 4).clip(0, 1)
    cut = write_frames(tmp_path / "cut", np.concatenate([still, alpha[..., None]], axis=3))
    sf.deflicker(write_frames(tmp_path / "still", still), cut, tmp_path / "out")
    assert np.diff(pngs(tmp_path / "out")[..., 3] / 255, axis=0).std() < np.diff(alpha, axis=0).std() / 3


def test_compare_shows_both_models_as_their_kind(clip, tmp_path):
    swapped = maps.Then(maps.Labels(), lambda labels: torch.where(labels > 0, 31 - labels, 0))
    sf.run(maps.Labels(), clip, tmp_path / "out", compare=swapped)
    expected = np.concatenate([outputs(swapped, clip), outputs(maps.Labels(), clip)], axis=2)
    np.testing.assert_array_equal(pngs(tmp_path / "out"), expected[..., 0])
