"""Depth loses its flicker, and keeps its motion, its sky and its holes."""

import cv2
import numpy as np
import pytest

import steadyframe as sf
from steadyframe.kinds.depth import Depth
from steadyframe.kinds.evidence import Evidence
from tests.filtering import filtered, gain_db, noise, pumping
from tests.footage import photo

COUNT = 24
ROWS, COLUMNS = np.mgrid[:64, :96][..., None]
STILL = np.repeat(photo("astronaut", 64, 96)[None], COUNT, 0)
FLOOR = np.repeat((6 - ROWS / 16)[None], COUNT, 0)


def zoomed(picture, zoom):
    matrix = cv2.getRotationMatrix2D((48, 32), 0, zoom)
    return np.atleast_3d(cv2.warpAffine(np.float32(picture), matrix, (96, 64), borderMode=cv2.BORDER_REFLECT))


def a_thing_comes_near():
    zooms = 0.5 + 0.5 * np.sin(np.linspace(0, 2.4, COUNT))
    inside = np.stack([np.hypot(ROWS - 32, COLUMNS - 48) < 26 * zoom for zoom in zooms])
    thing = np.stack([zoomed(photo("coffee", 64, 96), zoom) for zoom in zooms])
    return np.where(inside, thing, STILL), np.where(inside, 1 / zooms[:, None, None, None], FLOOR)


def the_camera_goes_forward():
    zooms = np.geomspace(1, 1.6, COUNT)
    return np.stack([zoomed(STILL[0], zoom) for zoom in zooms]), np.stack([zoomed(FLOOR[0], z) / z for z in zooms])


@pytest.mark.parametrize("lookahead", [0, 20])
@pytest.mark.parametrize("scene", [a_thing_comes_near, the_camera_goes_forward])
def test_real_motion_in_depth_comes_through_with_and_without_flicker(scene, lookahead):
    source, truth = scene()
    assert np.quantile(np.abs(filtered(source, truth, "depth", lookahead=lookahead) / truth - 1), 0.999) < 0.02
    jumping = pumping(truth, 0.08)
    assert gain_db(truth, jumping, filtered(source, jumping, "depth", lookahead=lookahead)) > (6 if lookahead else 1.5)


def test_a_lone_bad_frame_goes():
    jumping = FLOOR * np.where(np.arange(COUNT) == 9, 1.3, 1)[:, None, None, None]
    np.testing.assert_allclose(filtered(STILL, jumping, "depth"), FLOOR, rtol=0.01)


@pytest.mark.parametrize("value", [0, 7.5, 1000, 3e38], ids=["hole", "cap", "far", "infinity"])
def test_what_has_no_reading_stays_though_it_fills_most_of_the_frame(value):
    missing = np.broadcast_to(ROWS < 36, FLOOR.shape)
    truth, jumping = (np.float32(np.where(missing, value, one)) for one in (FLOOR, pumping(FLOOR)))
    result = filtered(STILL, jumping, "depth")
    np.testing.assert_array_equal(result[missing], jumping[missing])
    assert gain_db(truth, jumping, result) > 8


def test_holes_that_come_and_go_spoil_nothing():
    depth = np.where(noise(FLOOR.shape, 1) > 1.6, 0, 1000 * FLOOR).astype(np.uint16)
    np.testing.assert_allclose(sf.deflicker(STILL, depth, kind="depth"), depth, rtol=0.005)


def test_the_scale_is_fitted_to_the_scene_alone():
    depth = np.float32(np.where(ROWS < 16, 1e10, np.where(COLUMNS < 9, 0, FLOOR[0])))
    kind = Depth.fitted(Evidence([depth]))
    assert 1.7 < kind.low < 2.1 < 5 < kind.high < 5.3
    assert np.abs(kind.judged(depth) - 0.5).max() <= 0.5


def test_a_large_map_is_steadied_from_a_smaller_copy_and_keeps_its_edges():
    truth = np.stack([cv2.resize(np.where(COLUMNS < 40, 1, FLOOR[0]), (901, 601), interpolation=0)] * 7)[..., None]
    jumping = truth * (1 + noise((7, 1, 1, 1), 0.05) * np.linspace(-1, 1, 901)[:, None])
    result = filtered(STILL, jumping, "depth")
    assert gain_db(truth, jumping, result) > 4
    assert np.abs(result / truth - 1).max() < np.abs(jumping / truth - 1).max()
