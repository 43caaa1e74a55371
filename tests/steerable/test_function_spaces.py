import math

import pytest
import torch
from torch.testing import assert_close

from steadyframe.errors import SteadyframeError
from steadyframe.steerable import FunctionSpace, steering_matrix

T = 0.2
# Where each generator's group, at the amount T, takes a function's value from.
SOURCES = {
    "rotation": lambda x, y: (math.cos(T) * x + math.sin(T) * y, math.cos(T) * y - math.sin(T) * x),
    "scale": lambda x, y: (x / math.exp(T), y / math.exp(T)),
    "scale-x": lambda x, y: (x / math.exp(T), y),
    "scale-y": lambda x, y: (x, y / math.exp(T)),
    "shear": lambda x, y: (x - T * y, y),
    "shift-x": lambda x, y: (x - T, y),
    "shift-y": lambda x, y: (x, y - T),
}


def windowed(x, y):
    return [value * torch.exp(-(x**2 + y**2) / 2) for value in FunctionSpace.hermite(2).functions(x, y)]


def test_appendix_b():
    b = [
        [0, 0, 0, 0, 0, 0],
        [0, 0, 1, 0, 0, 0],
        [0, -1, 0, 0, 0, 0],
        [0, 0, 0, 0, 2, 0],
        [0, 0, 0, -1, 0, 1],
        [0, 0, 0, 0, -2, 0],
    ]
    space = FunctionSpace.hermite(2)
    assert_close(space.generator_matrix("rotation"), torch.tensor(b).double(), atol=1e-13, rtol=0)

    theta = torch.tensor(0.7, dtype=torch.float64)
    c, s, c2, s2 = math.cos(0.7), math.sin(0.7), math.cos(1.4), math.sin(1.4)
    blocks = [
        [[1]],
        [[c, s], [-s, c]],
        [[(1 + c2) / 2, s2, (1 - c2) / 2], [-s2 / 2, c2, s2 / 2], [(1 - c2) / 2, -s2, (1 + c2) / 2]],
    ]
    a = torch.block_diag(*(theta.new_tensor(block) for block in blocks))
    assert_close(space.steering_matrix(("rotation", theta)), a, atol=1e-13, rtol=0)
    assert_close(steering_matrix("rotation", theta, order=2), a, atol=1e-13, rtol=0)


@pytest.mark.parametrize(
    ("space", "closed"),
    [
        (FunctionSpace.exponentials(2, alpha=0.5, beta=-0.3), {"shift-x", "shift-y"}),
        (FunctionSpace.log_powers(2, alpha=0.5, beta=1.5), {"scale", "scale-x", "scale-y"}),
        (FunctionSpace.log_polar(2, alpha=-0.5, harmonic=2), {"rotation", "scale"}),
        (FunctionSpace.log_polar(1, alpha=1.0, harmonic=0), {"rotation", "scale"}),
        (FunctionSpace.monomials(3), set(SOURCES)),
        (FunctionSpace.hermite(7), set(SOURCES)),
        (FunctionSpace(windowed), {"rotation"}),
        (FunctionSpace(lambda x, y: [x**0, x, y, x * y]), set(SOURCES) - {"rotation", "shear"}),
        (FunctionSpace(lambda x, y: [x, y, x + y]), set(SOURCES) - {"shift-x", "shift-y"}),
    ],
    ids=["row 1", "row 2", "row 3", "radial", "row 4", "hermite", "windowed", "tensor product", "redundant"],
)
def test_a_space_is_steered_by_exactly_the_groups_that_it_is_closed_under(space, closed):
    x, y = torch.rand(2, 20).double() + 0.5
    assert {name for name in SOURCES if space.is_closed_under(name)} == closed
    for name in closed:
        a = space.steering_matrix((name, x.new_tensor(T)))
        assert_close(space(x, y) @ a.T, space(*SOURCES[name](x, y)))


def test_the_leftmost_step_acts_first():
    space, (x, y) = FunctionSpace.monomials(2), torch.randn(2, 9).double()
    a = space.steering_matrix(("shift-x", x.new_tensor(T)), ("rotation", T))
    assert_close(space(x, y) @ a.T, space(*SOURCES["shift-x"](*SOURCES["rotation"](x, y))))


def test_a_generator_can_be_any_vector_field_even_in_inference_mode():
    with torch.inference_mode():
        b = FunctionSpace(lambda x, y: [x, y]).generator_matrix(lambda x, y: (y, x))
    assert_close(b, torch.tensor([[0.0, 1], [1, 0]]).double())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FunctionSpace(windowed).generator_matrix("scale"), "not closed under 'scale'.*under 'rotation'"),
        (lambda: FunctionSpace.hermite(1).generator_matrix("twist"), "'twist'.*'rotation'"),
        (lambda: FunctionSpace.hermite(1).steering_matrix("rotation", 0.5), "steps such as"),
        (lambda: FunctionSpace(lambda x, y: [(x - 5).log()]).generator_matrix("scale"), "finite at 0 of"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(SteadyframeError, match=message):
        call()
