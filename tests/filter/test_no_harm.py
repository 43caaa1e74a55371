"""What really happens must come through. Each clip has a curved tone and flicker, since identical ones hide faults."""

import numpy as np
import pytest
from scipy import ndimage

from tests.filter.test_kinds import DISC, SOURCE, WOBBLING
from tests.filtering import filtered, in_levels, noise, pumping, toned
from tests.footage import panning, photo, psnr

COUNT = 16
MOVING = 0.8 * panning(COUNT)
TIME = np.arange(COUNT)[:, None, None, None]


def flickering(truth, grain):
    return pumping(truth, 0.02) + noise(truth.shape, grain, seed=1)


def caption(clip):
    clip[8:, 200, 100:400] = clip[8:, 150:200, 250] = 1


def ball(clip):
    for time, frame in enumerate(clip):
        frame[100:104, 30 * time + 10 : 30 * time + 14] = 1


def red_line_as_bright_as_its_ground(clip):
    clip[:, 240:280] = 0.3
    clip[8:, 260, 100:400] = 1, 0, 0


@pytest.mark.parametrize("grain", [0, 0.02])
@pytest.mark.parametrize("draw", [caption, ball, red_line_as_bright_as_its_ground])
def test_small_things_leave_no_ghost_and_do_not_fade(draw, grain):
    """The frames are larger than those on which the motion is found."""
    source = np.repeat(0.5 * photo("coffee", 288, 512)[None], 12, 0)
    draw(source)
    error = filtered(source, flickering(toned(source), grain)) - toned(source)
    touched = np.ptp(source, axis=0).max(2) > 0
    assert max(in_levels(frame[touched].mean(0)).max() for frame in error) < 5
    assert in_levels(error[:, touched]).max() < 5 + 255 * 4 * grain


LIGHTS = {
    "fade": np.clip((12 - TIME) / 8, 0, 1) * MOVING,
    "through black": np.abs(TIME - 8) / 8 * MOVING,
    "flash": MOVING + 0.2 * (TIME == 7),
    "lamp": MOVING * (1 - 0.4 * (TIME > 7) * np.linspace(0, 1, 96)[:, None]),
    "dissolve": MOVING + np.clip((TIME - 3) / 10, 0, 1) * (0.8 * panning(COUNT, "coffee") - MOVING),
}


@pytest.mark.parametrize(
    ("name", "has_source"), [(name, has) for name in LIGHTS for has in (True, False) if has or name != "flash"]
)
def test_real_changes_of_light_come_through(name, has_source):
    truth = toned(LIGHTS[name])
    before = flickering(truth, 0.005)
    errors = [clip - truth for clip in (before, filtered(LIGHTS[name] if has_source else None, before))]
    worst_before, worst_after = (max(in_levels(frame).mean() for frame in error) for error in errors)
    assert worst_after < worst_before + 1


@pytest.mark.parametrize("has_source", [True, False])
def test_a_steady_clip_is_left_alone(has_source):
    assert psnr(filtered(MOVING if has_source else None, toned(MOVING)), toned(MOVING)) > 52


def test_nothing_crosses_a_cut():
    source = np.concatenate([MOVING[:7], panning(7, "coffee"), MOVING[:1]])
    processed = flickering(toned(source), 0.03)
    apart = [filtered(source[shot], processed[shot]) for shot in (slice(7), slice(7, 14), slice(14, 15))]
    np.testing.assert_array_equal(filtered(source, processed), np.concatenate(apart))


@pytest.mark.parametrize("light", [1, 0.2])
@pytest.mark.parametrize("kind", ["matte", "classes", "depth"])
def test_the_true_map_of_a_thing_too_quick_for_the_flow_comes_through(kind, light):
    rows, columns = np.mgrid[:64, :96][..., None]
    inside = np.stack([(abs(columns - 8 - 11 * time) < 3) & (abs(rows - 32) < 20) for time in range(8)])
    truth = np.float32(inside) * 2 + 1 if kind == "depth" else np.float32(inside)
    result = filtered(light * np.where(inside, MOVING[:8] + 0.1, MOVING[:8]), truth, kind)
    assert np.abs(result - truth).max() < 0.1 * np.ptp(truth)


@pytest.mark.parametrize(
    ("kind", "processed"), [("matte", WOBBLING), ("picture", flickering(toned(SOURCE), 0.02))], ids=["matte", "picture"]
)
def test_a_dim_or_hazy_source_does_as_well_as_a_bright_one(kind, processed):
    bright = filtered(SOURCE, processed, kind)
    for source in (0.25 * SOURCE, 0.6 + 0.25 * SOURCE):
        assert np.std(filtered(source, processed, kind) - bright) < 0.25 * np.std(bright - processed)


def test_an_outline_that_a_style_draws_around_a_moving_thing_leaves_no_ghost():
    near = np.stack([ndimage.binary_dilation(inside[..., 0], iterations=3) for inside in DISC])[..., None]
    outline = near & ~DISC
    drawn = 0.7 + 0.1 * np.sin(30 * SOURCE) + ndimage.gaussian_filter(noise(SOURCE.shape, 0.15), (0, 0.6, 0.6, 0))
    result = filtered(SOURCE, np.where(outline, 0.05, drawn))
    assert np.quantile(result.mean(3, keepdims=True)[outline], 0.98) < 0.3
    assert np.quantile(result.mean(3, keepdims=True)[~outline], 0.002) > 0.45
