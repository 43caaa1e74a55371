import numpy as np
import pytest

from steadyframe.filter.filter import BLOCK, LOOKAHEAD
from steadyframe.kinds.depth import Depth
from steadyframe.kinds.light import Light
from steadyframe.render.smoothing import smoothed
from tests.footage import panning, psnr

SOURCE = panning(24)


def filtered(source, processed, amount=0.8, linear=False):
    items = ((a.astype(np.float32), b.astype(np.float32), None) for a, b in zip(source, processed, strict=True))
    kind = Light() if linear else Depth()
    return np.stack(
        [
            output
            for output, _ in smoothed(lambda _: (one for one in items), range(999), kind, amount, linear_source=False)
        ]
    )


def noise(like, sigma):
    return np.random.default_rng(0).normal(0, sigma, like.shape)


def test_a_clip_filtered_against_itself_is_unchanged():
    noisy = SOURCE + noise(SOURCE, 0.02)
    assert psnr(filtered(noisy, noisy), noisy) > 50


@pytest.mark.parametrize(
    "truth",
    [1 - SOURCE, SOURCE.mean(3, keepdims=True), SOURCE.repeat(2, 1).repeat(2, 2)],
    ids=["colour", "one channel", "larger"],
)
def test_flicker_falls_as_the_strength_rises(truth):
    flickering = truth + noise(truth, 0.1)
    none, some, most = (psnr(filtered(SOURCE, flickering, amount), truth) for amount in (0, 0.3, 0.8))
    assert none + 3 < some < most - 2


def test_nothing_crosses_a_cut():
    source = np.concatenate([SOURCE[:7], panning(7, "coffee"), SOURCE[:1]])
    processed = source + noise(source, 0.05)
    apart = [filtered(source[shot], processed[shot]) for shot in (slice(7), slice(7, 14), slice(14, 15))]
    np.testing.assert_array_equal(filtered(source, processed), np.concatenate(apart))


def test_a_dark_object_on_a_dark_ground_leaves_no_smear():
    source, depth = np.repeat(SOURCE[:1], 8, 0), np.zeros((8, 64, 96, 1))
    for time in range(8):
        where = (time, slice(16, 48), slice(8 + 6 * time, 40 + 6 * time))
        source[where], depth[where] = panning(1, "coffee")[0, 16:48, 32:64], 1
    assert np.abs(filtered(0.15 * source, depth) - depth).mean() < 0.015


def test_a_fast_object_leaves_no_ghost():
    source, depth = SOURCE[:10].copy(), np.zeros((10, 64, 96, 1))
    for time in range(10):
        where = (time, slice(20, 36), slice(5 + 30 * (time % 3), 21 + 30 * (time % 3)))
        source[where], depth[where] = (0, 1, 0.2), 1
    assert np.percentile(np.abs(filtered(source, depth) - depth), 99) < 0.05


def test_pumping_goes_and_a_real_change_of_light_stays():
    light = np.where(np.arange(24) < 12, 1, 0.7)[:, None, None, None]
    truth = (SOURCE * light) ** 0.7
    pumping = truth * np.random.default_rng(0).uniform(0.85, 1.15, (24, 1, 1, 3))
    before, after = (clip.mean((1, 2)) / truth.mean((1, 2)) for clip in (pumping, filtered(SOURCE * light, pumping)))
    assert np.diff(after, axis=0).std() < np.diff(before, axis=0).std() / 5
    assert np.abs(after - 1).max() < 0.1


def test_depth_in_metres_loses_its_changing_scale():
    truth = 2 + 30 * SOURCE.mean(3, keepdims=True)
    pumping = truth * np.random.default_rng(0).uniform(0.8, 1.25, (24, 1, 1, 1))
    before, after = ((clip / truth).mean((1, 2, 3)) for clip in (pumping, filtered(SOURCE, pumping, linear=True)))
    assert np.diff(after).std() < np.diff(before).std() / 8


def test_linear_light_keeps_its_highlights():
    light = np.exp(9 * SOURCE - 4)
    result = filtered(SOURCE, light * np.exp(noise(light, 0.1)), linear=True)
    assert np.abs(np.log(result / light))[light > 1].mean() < 0.05


def test_it_reads_a_bounded_way_ahead():
    read = []
    pairs = (read.append(0) or (frame, frame, None) for frame in np.tile(SOURCE[:1], (80, 1, 1, 1)))
    for written, _ in enumerate(
        smoothed(lambda _: (one for one in pairs), range(999), Depth(), 0.8, linear_source=False)
    ):
        assert len(read) - written <= BLOCK + 2 * LOOKAHEAD


@pytest.mark.parametrize("size", [(2, 2), (9, 300), (64, 96)])
def test_black_and_tiny_frames_pass_through(size):
    black = np.zeros((5, *size, 3))
    np.testing.assert_allclose(filtered(black, black + 0.3), 0.3, atol=1e-5)
