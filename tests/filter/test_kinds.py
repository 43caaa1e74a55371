"""Each kind is filtered in its own way."""

import numpy as np
import pytest
from scipy import ndimage

from tests.filtering import filtered, gain_db, noise, pumping
from tests.footage import panning, photo

COUNT = 14
ROWS, COLUMNS = np.mgrid[:64, :96]
RADIUS = np.stack([np.hypot(COLUMNS - 30 - 2 * time, ROWS - 32) for time in range(COUNT)])[..., None]
DISC = RADIUS < 18
SOURCE = np.where(
    DISC,
    np.stack([np.roll(photo("coffee", 64, 96), 2 * time, 1) for time in range(COUNT)]),
    0.6 * photo("astronaut", 64, 96),
)
WOBBLE = ndimage.gaussian_filter(noise(RADIUS.shape, 14), (0, 3, 3, 0))
MATTE, WOBBLING = (np.clip((18 + wobble - RADIUS) / 2 + 0.5, 0, 1) for wobble in (0, WOBBLE))


@pytest.mark.parametrize("lookahead", [0, 20])
def test_a_matte_settles_and_stays_solid_and_empty(lookahead):
    result = filtered(SOURCE, WOBBLING, "matte", lookahead=lookahead)
    assert gain_db(MATTE, WOBBLING, result) > 0.5
    assert result[RADIUS < 11].min() > 0.998
    assert result[RADIUS > 26].max() < 0.002
    assert (result * (1 - result)).sum() < 1.3 * (WOBBLING * (1 - WOBBLING)).sum()


def test_a_cord_that_the_source_hardly_shows_stays_on_a_matte_that_flickers():
    cord = np.stack([(80 + time % 3 * 3 == COLUMNS) & (ROWS < 30) for time in range(COUNT)])[..., None]
    assert filtered(SOURCE, np.maximum(WOBBLING, cord), "matte")[cord].min() > 0.99


def test_alpha_is_filtered_as_a_matte():
    result = filtered(SOURCE, np.concatenate([pumping(0.8 * SOURCE), WOBBLING], 3))
    np.testing.assert_array_equal(result[..., 3:], filtered(SOURCE, WOBBLING, "matte"))


def test_depth_loses_its_changing_scale_in_any_unit_and_keeps_its_edges():
    truth = np.where(DISC, 5, 30 + ROWS[..., None] / 6)
    jumping = pumping(truth, 0.1) + noise(truth.shape, 0.2)
    metres, millimetres = (filtered(SOURCE, unit * jumping, "depth") / unit for unit in (1, 1000))
    assert gain_db(truth, jumping, metres) > 10
    np.testing.assert_allclose(millimetres, metres, atol=0.02)
    assert jumping.min() <= metres.min() + 1e-4 < metres.max() <= jumping.max() + 1e-4
    assert not np.any((metres > 8) & (metres < 26))


def test_light_keeps_its_highlights():
    source = panning(COUNT)
    light = np.exp(9 * source - 4)
    result = filtered(source, pumping(light, 0.1), "light")
    assert np.abs(np.log(result / light))[light > 1].mean() < 0.05


def test_labels_are_voted_on_and_may_first_appear_late():
    truth = np.where(DISC, 15, 0)
    truth[8:, 2:12, 70:90] = 149
    source = np.where(truth == 149, 1, SOURCE)
    flipping = np.where(noise(truth.shape, 1) > 1.5, 16, truth)
    result = filtered(source, flipping, "classes")
    assert set(np.unique(result)) <= {0, 15, 16, 149}
    assert np.mean(result != truth) < np.mean(flipping != truth) / 4
    assert 149 not in result[:8]
    assert np.mean(result[8:][truth[8:] == 149] == 149) > 0.95


def test_scores_are_averaged_before_the_label_is_chosen():
    logits = np.zeros((COUNT, 64, 96, 150), np.float32)
    logits[..., [3, 140]] = 9 + np.where(DISC, [-1, 1], [1, -1]) + noise((COUNT, 64, 96, 2), 1.2)
    wrong = [np.mean((x.argmax(3) == 140) != DISC[..., 0]) for x in (logits, filtered(SOURCE, logits, "classes"))]
    assert wrong[1] < wrong[0] / 4


@pytest.mark.parametrize("channels", [2, 6])
def test_plain_values_may_have_any_number_of_channels(channels):
    truth = SOURCE[:8] @ noise((3, channels), 10)
    jumping = pumping(truth, 0.1) + noise(truth.shape, 0.2)
    assert gain_db(truth, jumping, filtered(SOURCE, jumping, "depth")) > 5
