import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from steadyframe import Motion, SteadyframeError
from steadyframe.image.affine import affine_matrix, draw_motions


def equation_7(tx, ty, r, z, hx, hy, sx, sy):
    cos, sin, a, b = math.cos, math.sin, hx - r, hy + r
    t13 = sx * cos(hx) - sx * z * cos(a) + 2 * tx * z * cos(a) - sy * z * sin(a) + 2 * ty * z * sin(a)
    t23 = sy * cos(hy) - sy * z * cos(b) + 2 * ty * z * cos(b) - sx * z * sin(b) + 2 * tx * z * sin(b)
    return [
        [z * cos(a) / cos(hx), z * sin(a) / cos(hx), t13 / (2 * cos(hx))],
        [z * sin(b) / cos(hy), z * cos(b) / cos(hy), t23 / (2 * cos(hy))],
    ]


shifts, angles, sides = st.floats(-9, 9), st.floats(-0.6, 0.6), st.integers(2, 2000)


@settings(derandomize=True, deadline=None)
@given(shifts, shifts, angles, st.floats(0.5, 2), angles, angles, sides, sides)
def test_the_matrix_is_equation_7(tx, ty, r, z, hx, hy, width, height):
    arguments = (torch.tensor([value], dtype=torch.float64) for value in ([tx, ty], r, z, [hx, hy]))
    expected = torch.tensor([equation_7(tx, ty, r, z, hx, hy, width, height)], dtype=torch.float64)
    torch.testing.assert_close(affine_matrix(*arguments, (height, width)), expected)


def test_no_motion_leaves_a_wide_image_in_place():
    """The paper's listing would shift it by half the difference of its sides."""
    still = Motion(shift_px=0, rotation_deg=0, zoom=0, shear_deg=0)
    torch.testing.assert_close(draw_motions(still, 1, (40, 300), None)[0], torch.eye(2, 3))


@pytest.mark.parametrize(
    ("name", "limit", "read"),
    [
        ("shift_px", 2, lambda m: m[:, 1, 2]),
        ("rotation_deg", 1, lambda m: m[:, 1, 0].asin().rad2deg()),
        ("zoom", 0.03, lambda m: m[:, 0, 0] - 1),
        ("shear_deg", 1, lambda m: m[:, 0, 1].atan().rad2deg()),
    ],
)
def test_each_part_is_uniform_over_its_range_in_table_1(name, limit, read):
    others = dict.fromkeys({"shift_px", "rotation_deg", "zoom", "shear_deg"} - {name}, 0)
    values = read(draw_motions(Motion(**others), 4000, (30, 50), torch.Generator().manual_seed(0))).sort().values
    torch.testing.assert_close(values, torch.linspace(-limit, limit, 4000), atol=0.06 * limit, rtol=0)


@pytest.mark.parametrize("limit", [{"shift_px": -1}, {"zoom": 1.03}, {"rotation_deg": math.nan}, {"shear_deg": 90}])
def test_a_limit_out_of_range_is_named(limit):
    with pytest.raises(SteadyframeError, match=next(iter(limit))):
        Motion(**limit)
