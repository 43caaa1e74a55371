"""The dynamic layer under second derivatives, checkpointing and function transforms."""

import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from steadyframe.steerable import DynamicSteerableConv2d


@pytest.mark.parametrize("pose", ["free", "equivariant"])
def test_second_derivatives_match_finite_differences(pose):
    layer = DynamicSteerableConv2d(1, 1, 3, pose=pose, dtype=torch.float64)
    x = torch.randn(1, 1, 3, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda x: layer(layer(x)), x, fast_mode=True)


@pytest.mark.parametrize("pose", ["free", "equivariant"])
def test_activation_checkpointing_gives_the_same_gradient(pose):
    layer, x = DynamicSteerableConv2d(1, 2, 3, pose=pose), torch.randn(2, 1, 4, 5, requires_grad=True)
    recomputed = checkpoint(layer, x, use_reentrant=False)
    assert_close(torch.autograd.grad(recomputed.square().sum(), x), torch.autograd.grad(layer(x).square().sum(), x))


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")  # torch's forward mode loads it
def test_function_transforms_work():
    layer, x = DynamicSteerableConv2d(1, 2, 3), torch.randn(3, 1, 4, 5)
    assert_close(torch.vmap(layer)(x), layer(x))
    assert_close(torch.vmap(lambda gain: gain * layer(x))(torch.ones(2))[1], layer(x))
    assert_close(torch.func.grad(lambda gain: (gain * layer(x)).sum())(torch.ones(())), layer(x).sum())
    jacobian = torch.autograd.functional.jacobian
    assert_close(jacobian(layer, x[0], vectorize=True), jacobian(layer, x[0]))
    assert_close(jacobian(layer, x[0], vectorize=True, strategy="forward-mode"), jacobian(layer, x[0]))
    assert_close(torch.func.jacfwd(layer)(x[0]), torch.autograd.functional.jacobian(layer, x[0]))
