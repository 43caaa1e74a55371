"""What really happens must come through. Each clip has a curved tone and flicker, since identical ones hide faults."""

import numpy as np
import pytest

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
