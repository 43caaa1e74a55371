import numpy as np
import pytest
from scipy import ndimage

from steadyframe.image.correspondence import Follower
from steadyframe.kinds.light import pu21
from steadyframe.kinds.picture import Picture
from steadyframe.metrics.smoothness import FastChange, smoothness
from steadyframe.metrics.warping import WarpingError
from tests.footage import panning


@pytest.mark.parametrize("sigma", [0.02, 0.1])
def test_the_warping_error_of_independent_noise_is_twice_its_variance(sigma):
    source, follow = panning(2, step=(1, 2)), Follower(linear=False)
    earlier, later = np.float32(source + np.random.default_rng(0).normal(0, sigma, source.shape))
    error = WarpingError(Picture())
    error.add(earlier, later, [follow(frame) for frame in source][1])
    assert error.change.mean == pytest.approx(2 * sigma**2, rel=0.1)


def test_smoothness_follows_its_formula():
    random = np.random.default_rng(0)
    reference = random.normal(size=(300, 4, 4, 1)).cumsum(0)
    output = reference + random.normal(size=reference.shape)
    changes = [FastChange(fps=20), FastChange(fps=20)]
    for change, video in zip(changes, (reference, output), strict=True):
        for index, frame in enumerate(video):
            change.add(frame, new_shot=index == 0)
    fast = [np.sum((video - ndimage.gaussian_filter1d(video, 3, axis=0)) ** 2) for video in (reference, output)]
    assert smoothness(*changes) == pytest.approx(np.sqrt(fast[0] / fast[1]), rel=0.02)


def test_pu21_meets_its_published_anchors():
    assert pu21(np.array([0.005, 100, 10_000])).tolist() == pytest.approx([0, 256, 595], abs=1)
