import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from steadyframe.baselines import DynamicFilterConv2d
from steadyframe.errors import SteadyframeError


@pytest.mark.parametrize(("sharing", "count"), [("per-output", 4), ("shared", 1)])
@pytest.mark.parametrize("input_filters", [2, torch.eye(9)[:3].view(3, 3, 3)])
def test_it_applies_its_filters_to_unfolded_patches(sharing, count, input_filters):
    layer = DynamicFilterConv2d(3, 4, 5, filter_sharing=sharing, input_filters=input_filters)
    torch.nn.init.normal_(layer.bias)
    x = torch.randn(2, 3, 6, 7)
    filters = layer.filters(x)
    patches = F.unfold(F.conv2d(x, layer.mixing.weight[..., None, None]), 5, padding=2).view(2, 4, 5, 5, 6, 7)
    assert filters.shape == (2, count, 5, 5, 6, 7)
    assert filters.std((4, 5)).min() > 0
    assert_close(layer(x), (filters * patches).sum((2, 3)) + layer.bias[:, None, None])


def test_it_starts_as_loud_as_a_convolution():
    x = torch.randn(1, 32, 16, 16)
    assert 0.7 < DynamicFilterConv2d(32, 32, 5)(x).std() / torch.nn.Conv2d(32, 32, 5, padding=2)(x).std() < 1.4


def test_bad_input_is_explained():
    with pytest.raises(SteadyframeError, match=r"odd.*got 4"):
        DynamicFilterConv2d(1, 1, 4)
    with pytest.raises(SteadyframeError, match=r"'all'.*'shared'"):
        DynamicFilterConv2d(1, 1, 3, filter_sharing="all")
    with pytest.raises(SteadyframeError, match=r"\(B, 1, H, W\), got \(1, 2, 4, 4\)"):
        DynamicFilterConv2d(1, 1, 3)(torch.ones(1, 2, 4, 4))
