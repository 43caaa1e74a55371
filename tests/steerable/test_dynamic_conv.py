import math

import pytest
import torch
from torch import nn
from torch.func import functional_call
from torch.testing import assert_close

from steadyframe.errors import SteadyframeError
from steadyframe.steerable import DynamicSteerableConv2d, Pose, steering_matrix
from tests.steerable.reference import slow_layer

every_group = pytest.mark.parametrize("group", ["rotation", "rotation-scale", "general-linear"])
every_sharing = pytest.mark.parametrize("sharing", ["per-output", "per-input", "shared"])
both_networks = pytest.mark.parametrize("pose", ["free", "equivariant"])


def scrambled(*arguments, **options):
    """A layer whose poses vary widely, as a fresh one's do not."""
    layer = DynamicSteerableConv2d(*arguments, **options)
    for parameter in [layer.centre, *layer.pose_network.parameters()]:
        nn.init.normal_(parameter, std=0.4)
    return layer


@every_group
@every_sharing
@pytest.mark.parametrize(
    "options",
    [
        {"pose": "free"},
        {"pose": "equivariant"},
        {"pose": "free", "order": 1, "aperture": (0.7, 1.4), "aperture_samples": 3},
        {"pose": "equivariant", "order": 4},
        {"pose": lambda inputs, outputs: nn.Conv2d(inputs, outputs, 3, padding=1).double(), "order": 3},
    ],
    ids=["free", "equivariant", "aperture", "order 4", "custom"],
)
def test_it_equals_the_per_pixel_reference_and_its_pose_can_be_fed_back(group, sharing, options):
    layer = scrambled(2, 3, 5, group=group, pose_sharing=sharing, dtype=torch.float64, **options)
    x = torch.randn(2, 2, 2, 3).double()
    pose = layer.estimate_pose(x)
    assert_close(layer(x), slow_layer(layer, x, pose), atol=1e-10, rtol=1e-10)
    assert_close(layer(x, pose), layer(x), atol=1e-10, rtol=1e-10)


@every_sharing
def test_a_supplied_pose_equals_the_reference(sharing):
    options = {"group": "general-linear", "aperture": (0.5, 1.5), "pose": "supplied", "pose_sharing": sharing}
    layer = DynamicSteerableConv2d(2, 2, 5, dtype=torch.float64, **options)
    x = torch.randn(1, 2, 3, 4).double()
    pose = Pose(*torch.rand(5, 1, 1 if sharing == "shared" else 2, 3, 4).double() + 0.5)
    assert_close(layer(x, pose), slow_layer(layer, x, pose))


@pytest.mark.parametrize(
    "arguments", [(2, 0, 1, 1, False), ((1, 2), (3, 1), 2, 2), (1, "same", 2, 4, True, "reflect"), (1, "valid")]
)
def test_one_pose_everywhere_is_conv2d_with_the_steered_kernel(arguments):
    layer = DynamicSteerableConv2d(4, 8, 3, *arguments, group="rotation-scale")
    conv, x = nn.Conv2d(4, 8, 3, *arguments), torch.randn(2, 4, 9, 10)
    coefficients = layer.weight @ steering_matrix("rotation-scale", 0.6, math.log(1.3))
    conv.weight, conv.bias = nn.Parameter(torch.tensordot(coefficients, layer.atoms, 1)), layer.bias
    assert_close(layer(x, Pose(angle_rad=0.6, scale=1.3)), conv(x))


@every_group
@every_sharing
@both_networks
def test_gradcheck_of_the_input_and_every_parameter(group, sharing, pose):
    aperture = (0.7, 1.4) if group == "rotation-scale" else None
    options = {"group": group, "pose": pose, "pose_sharing": sharing, "aperture": aperture, "hidden_channels": 3}
    layer = scrambled(2, 2, 3, dtype=torch.float64, **options)
    names, parameters = zip(*layer.named_parameters(), strict=True)
    x = torch.randn(2, 2, 3, 4, dtype=torch.float64, requires_grad=True)

    def call(x, *values):
        return functional_call(layer, dict(zip(names, values, strict=True)), x)

    assert torch.autograd.gradcheck(call, (x, *parameters), fast_mode=True)


def test_a_supplied_pose_has_gradients():
    layer = DynamicSteerableConv2d(1, 2, 3, group="general-linear", aperture=(0.4, 2), dtype=torch.float64)
    x, fields = torch.randn(1, 1, 3, 3).double(), (torch.rand(8, 1, 2, 3, 1).double() + 0.5).requires_grad_()
    assert torch.autograd.gradcheck(lambda fields: layer(x, Pose(*fields)), fields, fast_mode=True)


@every_group
@every_sharing
@pytest.mark.parametrize(("order", "aperture"), [(1, (0.7, 1.4)), (2, None), (3, None)])
def test_the_equivariant_layer_commutes_with_a_quarter_turn(group, sharing, order, aperture):
    options = {"group": group, "pose_sharing": sharing, "order": order, "aperture": aperture}
    layer, x = scrambled(3, 4, 5, pose="equivariant", **options), torch.rand(2, 3, 12, 17)
    y = layer(x).rot90(1, (2, 3))
    assert (layer(x.rot90(1, (2, 3))) - y).norm() < 1e-5 * y.norm()
    layer, x = layer.double(), x.double()
    assert_close(layer(x.rot90(1, (2, 3))), layer(x).rot90(1, (2, 3)), atol=1e-10, rtol=0)


def test_a_fresh_equivariant_layer_commutes_at_every_pixel_and_a_free_one_does_not():
    x = torch.rand(2, 1, 24, 40)
    errors = {}
    for pose in ("equivariant", "free"):
        layer = DynamicSteerableConv2d(1, 4, 5, order=2, group="rotation", pose=pose)
        errors[pose] = (layer(x.rot90(1, (2, 3))) - layer(x).rot90(1, (2, 3))).abs().max()
    assert errors["equivariant"] < 1e-5
    assert errors["free"] > 0.1


def test_the_equivariant_angle_turns_counter_clockwise_with_the_image():
    layer, x = DynamicSteerableConv2d(1, 2, 5, pose="equivariant").double(), torch.rand(1, 1, 6, 9).double()
    turn = layer.estimate_pose(x.rot90(1, (2, 3))).angle_rad - layer.estimate_pose(x).angle_rad.rot90(1, (2, 3))
    assert_close(turn.sin(), torch.ones_like(turn))


def test_the_crest_of_a_ridge_has_an_axis_but_no_direction():
    x = torch.zeros(1, 1, 9, 9)
    x[..., 4] = 1
    pose = DynamicSteerableConv2d(1, 1, 5, pose="equivariant").estimate_pose(x)
    assert pose.certainty[0, 0, 4, 4] < 1e-3
    assert pose.ridge_certainty[0, 0, 4, 4] > 0.3


@every_group
@both_networks
@pytest.mark.parametrize("level", [0.0, 0.5, 255.0])
def test_flat_images_give_finite_outputs_and_gradients(group, pose, level):
    layer = DynamicSteerableConv2d(2, 2, 5, group=group, pose=pose)
    if level == 0:  # the worst case: every predicted vector is exactly zero
        for parameter in layer.pose_network.parameters():
            nn.init.zeros_(parameter)
    x = torch.full((1, 2, 9, 9), level, requires_grad=True)
    total = layer(x).sum() + sum(values.sum() for values in layer.estimate_pose(x) if values is not None)
    total.backward()
    assert all(values.isfinite().all() for values in [total, x.grad, *(each.grad for each in layer.parameters())])


@both_networks
def test_it_learns_the_gradient_magnitude_which_no_convolution_can(pose):
    layer = DynamicSteerableConv2d(1, 1, 3, padding=0, order=1, pose=pose)
    x = torch.randn(4, 1, 12, 12)
    target = nn.functional.conv2d(x, layer.atoms[1:, None]).norm(dim=1, keepdim=True)
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.03)
    for _ in range(250):
        optimizer.zero_grad()
        loss = (layer(x) - target).square().mean()
        loss.backward()
        optimizer.step()
    assert loss < 0.02 * target.var()


@both_networks
def test_shapes_and_memory_format_follow_the_input(pose):
    layer, x = DynamicSteerableConv2d(3, 4, 5, dilation=2, pose=pose), torch.rand(2, 3, 7, 9)
    assert layer(x).shape == (2, 4, 7, 9)
    assert layer(x[:0]).shape == (0, 4, 7, 9)
    assert layer(x).is_contiguous()
    y = layer(x.contiguous(memory_format=torch.channels_last))
    assert y.is_contiguous(memory_format=torch.channels_last)
    assert_close(y, layer(x))
    assert_close(layer(x[0]), y[0])


@both_networks
@pytest.mark.parametrize("gain", [1 / 255, 255])
def test_no_scale_of_input_is_special(pose, gain):
    layer, x = scrambled(3, 4, 5, pose=pose, bias=False), torch.rand(2, 3, 8, 9)
    for call in (layer, lambda x: layer(x, layer.estimate_pose(x))):
        assert_close(call(gain * x) / gain, layer(x), atol=1e-4, rtol=1e-4)


@both_networks
def test_it_learns_to_pass_a_pixel_through_which_the_atoms_alone_cannot(pose):
    x, losses = torch.randn(4, 1, 12, 12), {}
    for centre in (True, False):
        layer = DynamicSteerableConv2d(1, 1, 5, pose=pose, centre=centre)
        optimizer = torch.optim.Adam(layer.parameters(), lr=0.03)
        for _ in range(120):
            optimizer.zero_grad()
            losses[centre] = (layer(x) - x).square().mean()
            losses[centre].backward()
            optimizer.step()
    assert losses[True] < losses[False] / 5


@both_networks
@every_sharing
@pytest.mark.parametrize("group", ["rotation", "rotation-scale"])
def test_groups_are_separate_layers_side_by_side(pose, sharing, group):
    options = {"pose": pose, "pose_sharing": sharing, "group": group, "dtype": torch.float64}
    layer, x = scrambled(4, 6, 3, groups=2, hidden_channels=10, **options), torch.randn(2, 4, 5, 6).double()
    outputs = []
    for index in range(2):
        alone = DynamicSteerableConv2d(2, 3, 3, hidden_channels=5, **options)
        for (name, part), whole in zip(alone.named_parameters(), layer.parameters(), strict=True):
            blocks = len(part) // alone.pose_network.poses if "last" in name else len(part) if "mixing" in name else 1
            part.data = whole.detach().view(blocks, 2, -1)[:, index].reshape_as(part)
        outputs.append(alone(x[:, 2 * index : 2 * index + 2]))
    assert_close(layer(x), torch.cat(outputs, 1))
    assert_close(layer(x, layer.estimate_pose(x)), layer(x))


@both_networks
def test_a_depthwise_layer_grows_in_step_with_its_channels(pose):
    small, large = (DynamicSteerableConv2d(width, width, 3, groups=width, pose=pose) for width in (32, 320))
    assert sum(each.numel() for each in large.parameters()) == 10 * sum(each.numel() for each in small.parameters())


def run(pose=None, /, channels=2, **options):
    return DynamicSteerableConv2d(2, 3, **{"kernel_size": 3} | options)(torch.ones(1, channels, 5, 6), pose)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: run(group="affine"), "'affine'.*'rotation', 'rotation-scale', 'general-linear'"),
        (lambda: run(order=3), "3x3.*order=3.*1 to 2"),
        (lambda: run(kernel_size=4), "odd.*got 4"),
        (lambda: run(dilation=(1, 2)), r"both axes, got \(1, 2\)"),
        (lambda: run(sigma=-1), "got -1"),
        (lambda: run(pose="fixed"), "'fixed'.*'equivariant'"),
        (lambda: run(pose_sharing="none"), "'none'.*'per-output'"),
        (lambda: run(aperture=True), "got True"),
        (lambda: run(aperture=(2, 1)), r"got \(2, 1\)"),
        (lambda: run(channels=4), r"takes 2 channels.*\(1, 4, 5, 6\)"),
        (lambda: run(pose="supplied"), r"layer\(x, Pose"),
        (lambda: run(pose=nn.Conv2d(12, 5, 1)), r"\(1, 6, 5, 6\), got \(1, 5, 5, 6\)"),
        (lambda: run(torch.zeros(1)), "must be a Pose.*got Tensor"),
        (lambda: run(Pose(scale=2.0)), "'rotation-scale'.*group='rotation'"),
        (lambda: run(Pose(scale=0.0), group="rotation-scale"), "above 0, got 0.0"),
        (lambda: run(Pose(torch.zeros(1, 2, 5, 6))), r"\(1, 3, 5, 6\), got \(1, 2, 5, 6\)"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(SteadyframeError, match=message):
        call()
