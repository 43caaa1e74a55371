import math

import pytest
import torch
from torch.testing import assert_close

from steadyframe.baselines import SpatialTransformer
from steadyframe.errors import SteadyframeError


@pytest.mark.parametrize("group", ["affine", "rotation-scale"])
def test_it_starts_as_the_identity_and_can_leave_it(group):
    layer, x = SpatialTransformer(2, group=group), torch.rand(2, 2, 9, 14)
    assert_close(layer(x), x)
    layer(x).square().sum().backward()
    assert layer.regression.bias.grad.abs().min() > 0


def test_a_quarter_turn_of_a_wide_image_does_not_shear():
    layer, x = SpatialTransformer(1, group="rotation-scale"), torch.rand(1, 1, 6, 10)
    layer.regression.bias.data = torch.tensor([math.pi / 2, 0])
    assert_close(layer(x)[..., 2:8], x[..., 2:8].rot90(1, (2, 3)))


def test_the_affine_group_can_shift():
    layer, x = SpatialTransformer(1), torch.rand(1, 1, 6, 10)
    layer.regression.bias.data[2] = 2 / 10
    assert_close(layer(x)[..., :-1], x[..., 1:])


def test_an_unknown_group_is_explained():
    with pytest.raises(SteadyframeError, match=r"'projective'.*'affine', 'rotation-scale'"):
        SpatialTransformer(1, group="projective")
