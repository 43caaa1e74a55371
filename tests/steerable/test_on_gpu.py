import copy

import pytest
import torch
from torch.testing import assert_close

from steadyframe.baselines import DynamicFilterConv2d
from steadyframe.steerable import DynamicSteerableConv2d, FrameConv2d

LAYERS = [
    (FrameConv2d, {}),
    (DynamicFilterConv2d, {}),
    (DynamicSteerableConv2d, {}),
    (DynamicSteerableConv2d, {"pose_sharing": "per-input"}),
    (DynamicSteerableConv2d, {"pose_sharing": "shared"}),
    (DynamicSteerableConv2d, {"pose": "equivariant"}),
    (DynamicSteerableConv2d, {"group": "rotation-scale"}),
    (DynamicSteerableConv2d, {"group": "general-linear"}),
    (DynamicSteerableConv2d, {"aperture": (0.7, 1.4)}),
]


def output_and_gradients(layer, x):
    output = layer(x.requires_grad_())
    return [output, *torch.autograd.grad(output.square().sum(), [x, *layer.parameters()])]


@pytest.mark.parametrize(("kind", "options"), LAYERS)
def test_a_gpu_agrees_with_the_cpu(kind, options, gpu):
    layer, x = kind(4, 6, 5, **options).double(), torch.randn(2, 4, 12, 13).double()
    on_gpu = output_and_gradients(copy.deepcopy(layer).to(gpu), x.to(gpu))
    assert_close(on_gpu, output_and_gradients(layer, x), check_device=False)


@pytest.mark.parametrize(("kind", "options"), LAYERS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_stays_near_float32(kind, options, dtype, gpu):
    layer, x = kind(4, 6, 5, **options).to(gpu), torch.randn(2, 4, 12, 13, device=gpu)
    with torch.autocast(gpu, dtype):
        reduced = layer(x)
    assert (reduced - layer(x)).norm() < 0.05 * layer(x).norm()
    assert all(one.isfinite().all() for one in torch.autograd.grad(reduced.float().mean(), list(layer.parameters())))
