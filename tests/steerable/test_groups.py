import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from steadyframe.errors import SteadyframeError
from steadyframe.steerable import FunctionSpace, steering_matrix
from tests.steerable.reference import rotation

angles, log_scales, orders = st.floats(-7, 7), st.floats(-0.7, 0.7), st.integers(0, 4)
linear_maps = st.tuples(angles, log_scales, log_scales, angles)
quick = settings(max_examples=30, deadline=None, derandomize=True, database=None)


def a(group, *parameters, order):
    return steering_matrix(group, *torch.tensor(parameters, dtype=torch.float64), order=order)


def matrix(theta_1, s_x, s_y, theta_2):
    return rotation(theta_1) @ np.diag(np.exp([s_x, s_y])) @ rotation(theta_2)


@quick
@given(angles, angles, log_scales, log_scales, orders)
def test_rotations_and_scales_add(t, u, r, s, order):
    assert_close(a("rotation", t, order=order) @ a("rotation", u, order=order), a("rotation", t + u, order=order))
    product = a("rotation-scale", t, r, order=order) @ a("rotation-scale", u, s, order=order)
    assert_close(product, a("rotation-scale", t + u, r + s, order=order))


@quick
@given(linear_maps, linear_maps, orders)
def test_linear_maps_compose_and_invert(first, second, order):
    left, scales, right = np.linalg.svd(matrix(*second) @ matrix(*first))
    both = (math.atan2(left[1, 0], left[0, 0]), *np.log(scales), math.atan2(-right[0, 1], right[0, 0]))
    first_a, second_a, both_a = (a("general-linear", *each, order=order) for each in (first, second, both))
    assert_close(first_a @ second_a, both_a)
    inverse = a("general-linear", -first[3], -first[1], -first[2], -first[0], order=order)
    assert_close(first_a @ inverse, torch.eye(len(inverse)).double())


@quick
@given(linear_maps, orders)
def test_the_matrix_moves_the_functions(parameters, order):
    space, points = FunctionSpace.hermite(order), torch.linspace(-2, 2, 40).double().mul(9).sin().view(2, 20)
    moved = space(*torch.from_numpy(np.linalg.inv(matrix(*parameters))) @ points)
    assert_close(space(*points) @ a("general-linear", *parameters, order=order).T, moved)


def test_closed_forms_equal_the_exponentials_of_equation_16_in_batches():
    theta_1, s_x, s_y, theta_2 = (torch.randn(shape).double() / 2 for shape in [(2, 3), (3,), (2, 1), ()])
    space = FunctionSpace.hermite(3)
    steps = ("rotation", theta_2), ("scale-x", s_x), ("scale-y", s_y), ("rotation", theta_1)
    assert_close(steering_matrix("general-linear", theta_1, s_x, s_y, theta_2, order=3), space.steering_matrix(*steps))
    expected = space.steering_matrix(("scale", s_x), ("rotation", theta_1))
    assert_close(steering_matrix("rotation-scale", theta_1, s_x, order=3), expected)


def test_both_paths_are_differentiable():
    parameters = [torch.randn(2, dtype=torch.float64, requires_grad=True) for _ in range(4)]
    assert torch.autograd.gradcheck(lambda *values: steering_matrix("general-linear", *values), parameters)
    assert torch.autograd.gradcheck(lambda t: FunctionSpace.hermite(1).steering_matrix(("shear", t)), parameters[0])


def test_bad_input_is_explained():
    with pytest.raises(SteadyframeError, match=r"'affine'.*'rotation-scale'"):
        steering_matrix("affine", 0.0)
    with pytest.raises(SteadyframeError, match=r"\(theta, s\), got 1"):
        steering_matrix("rotation-scale", 0.0)
    with pytest.raises(SteadyframeError, match="got -1"):
        steering_matrix("rotation", 0.0, order=-1)
