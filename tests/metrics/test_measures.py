import numpy as np
import pytest
import torch
from scipy import ndimage

from steadyframe.metrics.perception import pu21
from steadyframe.metrics.smoothness import FastChange, smoothness
from steadyframe.metrics.warping import WarpingError, follow
from tests.footage import as_tensor, panning


@pytest.mark.parametrize("sigma", [0.02, 0.1])
def test_the_warping_error_of_independent_noise_is_twice_its_variance(sigma):
    source = panning(2, step=(1, 2))
    earlier, later = as_tensor(source + np.random.default_rng(0).normal(0, sigma, source.shape)).split(1)
    error = WarpingError()
    error.add(earlier, later, follow(*source))
    assert error.mean == pytest.approx(2 * sigma**2, rel=0.1)


def test_smoothness_follows_its_formula():
    random = np.random.default_rng(0)
    reference = random.normal(size=(300, 1, 1, 4, 4)).cumsum(0)
    output = reference + random.normal(size=reference.shape)
    changes = [FastChange(fps=20), FastChange(fps=20)]
    for change, video in zip(changes, (reference, output), strict=True):
        for index, frame in enumerate(video):
            change.add(torch.from_numpy(frame), new_shot=index == 0)
    fast = [np.sum((video - ndimage.gaussian_filter1d(video, 3, axis=0)) ** 2) for video in (reference, output)]
    assert smoothness(*changes) == pytest.approx(np.sqrt(fast[0] / fast[1]), rel=0.01)


def test_pu21_meets_its_published_anchors():
    assert pu21(torch.tensor([0.005, 100, 10_000])).tolist() == pytest.approx([0, 256, 595], abs=1)
