import numpy as np
import pytest
import torch
from skimage import feature, filters

from steadyframe.experiments.edges import blobs, canny, sobel
from steadyframe.experiments.gestures import generated_videos, read_video
from steadyframe.experiments.hdr import bright_shapes


@pytest.mark.parametrize("binary", [False, True])
def test_sobel_labels_are_scikit_images(binary):
    images = blobs(4, 64, 0, binary=binary)
    expected = [filters.sobel(image) for image in images[:, 0].numpy()]
    np.testing.assert_allclose(sobel(images)[:, 0], expected, atol=1e-6)


@pytest.mark.parametrize("contrast", [1, 0.15])
def test_canny_labels_are_scikit_images_away_from_the_border(contrast):
    images = contrast * blobs(8, 64, 0, binary=False)
    expected = np.stack([feature.canny(image) for image in images[:, 0].numpy()])[:, 3:-3, 3:-3]
    assert (canny(images)[:, 0, 3:-3, 3:-3].numpy() != expected).sum() < 0.03 * expected.sum()


def test_a_generated_hand_points_any_way_and_only_its_motion_tells_left_from_right():
    def headings(video):
        """The phase of the third moment of each frame, which turns three times as fast as the hand."""
        clip = read_video(video, 32).float().mean(1)
        mass = clip - clip.flatten(1).median(1).values[:, None, None]
        place = torch.complex(*torch.meshgrid(torch.arange(32.0), torch.arange(32.0), indexing="xy"))
        centres = (mass * place).sum((1, 2)) / mass.sum((1, 2))
        return (mass * (place - centres[:, None, None]) ** 3).sum((1, 2)).sgn()

    for label, way in [("left", -1), ("right", 1)]:
        found = torch.stack([headings(video) for video in generated_videos(5) if video.label == label])
        turns = (found[:, 1:] / found[:, :-1]).angle().sum(1)
        assert (way * turns > 0).float().mean() > 0.9
        assert found[:, -1].mean().abs() < 0.35


def test_each_generated_scene_clips_in_part_moves_and_differs_from_the_next():
    scenes = bright_shapes(4, 2, 32, torch.Generator().manual_seed(0))
    clipped = (scenes > 1).float().mean((1, 2, 3, 4))
    assert ((clipped > 0.01) & (clipped < 0.5)).all()
    assert 0 < (scenes[:, 1] - scenes[:, 0]).abs().mean() < (scenes[1] - scenes[0]).abs().mean() / 4
