"""Flicker whose truth is known."""

import numpy as np
import pytest
from scipy import ndimage

from steadyframe.filter.motion import settled
from tests.filtering import filtered, gain_db, noise, pumping, toned
from tests.footage import panning

SOURCE = panning(24)
TRUTH = toned(SOURCE)


def contrast(clip):
    return (clip - ndimage.gaussian_filter(clip, (0, 1, 1, 0))).std()


def test_pumping_goes_and_nothing_is_blurred():
    flickering = pumping(TRUTH)
    result = filtered(SOURCE, flickering)
    assert gain_db(TRUTH, flickering, result) > 10
    assert contrast(result) == pytest.approx(contrast(flickering), rel=0.01)


def test_blotches_go():
    flickering = TRUTH * (1 + ndimage.zoom(noise((24, 3, 4, 3), 0.05), (1, 64 / 3, 24, 1)))
    assert gain_db(TRUTH, flickering, filtered(SOURCE, flickering)) > 7


def test_a_drift_that_neighbours_hardly_show_goes():
    source = panning(60, step=(0.1, 0.3))
    drifting = toned(source) + 0.06 * np.sin(np.arange(60) / 4)[:, None, None, None] * [1, 0, -1] + 0.07
    left = (filtered(source, drifting) - toned(source)).mean((1, 2))
    assert left.std(0).max() < 0.01


@pytest.mark.parametrize(
    "truth",
    [
        1 - SOURCE,
        SOURCE.mean(3, keepdims=True),
        SOURCE.repeat(2, 1).repeat(2, 2),
        SOURCE.reshape(24, 32, 2, 48, 2, 3).mean((2, 4)),
    ],
    ids=["colour", "one channel", "larger", "smaller"],
)
def test_fine_flicker_falls_as_the_strength_rises(truth):
    truth = 0.2 + 0.6 * truth[:12]
    noisy = truth + noise(truth.shape, 0.03)
    none, some, most = (gain_db(truth, noisy, filtered(SOURCE, noisy, smooth=smooth)) for smooth in (0, 0.3, 0.8))
    assert none == 0
    assert 2 < some < most


def test_a_texture_drawn_anew_in_each_frame_settles_and_keeps_its_contrast():
    still = np.repeat(SOURCE[:1], 14, 0)
    drawn = 0.5 + 0.1 * np.sin(30 * still) + ndimage.gaussian_filter(noise(still.shape, 0.15), (0, 0.6, 0.6, 0))
    result = filtered(still, drawn)
    assert np.diff(result, axis=0).std() < np.diff(drawn, axis=0).std() / 4
    assert contrast(result) > 0.85 * contrast(drawn)


def test_a_plain_wall_moves_with_the_camera():
    scene = SOURCE[0].mean(2, keepdims=True).astype(np.float32)
    scene[:, 40:] = 0.5
    flow = np.full((64, 96, 2), (2, 0), np.float32)
    flow[:, 56:] = noise((64, 40, 2), 3)
    found = settled(flow, scene, np.roll(scene, 2, 1))
    assert np.abs(found[:, 56:80] - (2, 0)).mean() < 0.1
