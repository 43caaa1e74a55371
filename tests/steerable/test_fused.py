"""The fused operator, against the general path that a supplied pose takes."""

import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from steadyframe.steerable import DynamicSteerableConv2d


def through_general_path(layer, x):
    return layer(x, layer.estimate_pose(x))


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({}, (5, 4, 6, 7)),  # several chunks, and a short last one
        ({"pose": "equivariant"}, (3, 4, 6, 7)),
        ({"pose": "equivariant", "groups": 2, "stride": 2, "centre": False}, (2, 4, 6, 7)),
        ({"pose": "equivariant", "groups": 4, "padding": 3, "padding_mode": "reflect"}, (2, 4, 6, 7)),
        ({"order": 1, "bias": False, "stride": (2, 1), "padding": (1, 3)}, (2, 4, 8, 7)),
        ({"order": 4, "dilation": 2, "groups": 2, "padding": "same", "padding_mode": "circular"}, (1, 4, 6, 7)),
        ({"padding": "valid", "stride": 2}, (3, 4, 6, 5)),
    ],
)
@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(("scale", "cpu"), [(None, "Intel"), ((0.0, 0.02, 0.01), "Apple"), ((0.7, 0.5, 0.3), "AMD")])
def test_outputs_and_gradients_agree(options, shape, create_graph, scale, cpu, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": cpu})
    monkeypatch.setattr("steadyframe.steerable.fused.operator._VALUES_PER_CHUNK", 2 * 8 * 6 * 7)
    layer = DynamicSteerableConv2d(4, 8, 5, dtype=torch.float64, **options)
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    if scale:
        layer.pose_scale.copy_(torch.tensor(scale))
    x = (5 * torch.randn(shape).double()).requires_grad_()
    fused, general = layer(x), through_general_path(layer, x)
    assert "Differentiable" in fused.grad_fn.name()
    assert_close(fused, general)
    inputs, gradient = [x, *layer.parameters()], torch.randn_like(fused)
    actual = torch.autograd.grad(fused, inputs, gradient, create_graph=create_graph)
    assert_close(actual, torch.autograd.grad(general, inputs, gradient))
    with torch.inference_mode():
        assert_close(layer(x), general)


def test_a_gradient_penalty_through_a_layer_used_twice():
    layer = DynamicSteerableConv2d(1, 1, 3, dtype=torch.float64)
    x, parameters = torch.randn(2, 1, 4, 5).double(), list(layer.parameters())

    def penalty_gradients(call):
        slopes = torch.autograd.grad(call(call(x)).square().sum(), parameters, create_graph=True)
        return torch.autograd.grad(sum(slope.square().sum() for slope in slopes), parameters)

    assert_close(penalty_gradients(layer), penalty_gradients(lambda x: through_general_path(layer, x)))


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
