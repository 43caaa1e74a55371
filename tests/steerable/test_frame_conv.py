import copy
import io

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from steadyframe.errors import SteadyframeError
from steadyframe.steerable import Frame, FrameConv2d

SPANNING = ["pixel", "gaussian", "framelet", "monomial", "orthogonal"]


@pytest.mark.parametrize("frame", SPANNING)
@pytest.mark.parametrize(
    "arguments",
    [
        (4, 6, 3),
        (4, 6, (3, 5), (2, 1), (1, 2), (1, 2), 2, False, "reflect"),
        (4, 4, 4, 1, "same", 1, 4, True, "circular"),
        (4, 2, (1, 5), 1, "valid"),
    ],
)
def test_it_is_conv2d_under_the_same_seed_and_by_conversion(frame, arguments):
    x = torch.randn(2, 4, 11, 12)
    torch.manual_seed(1)
    conv = nn.Conv2d(*arguments)
    torch.manual_seed(1)
    layer = FrameConv2d(*arguments, frame=frame)
    for same in (layer, FrameConv2d.from_conv2d(conv, frame=frame), layer.to_conv2d()):
        assert_close(same(x), conv(x), atol=3e-5, rtol=0)
    assert_close(layer(x[0]), layer(x)[0])


@pytest.mark.parametrize(
    "frame",
    [*SPANNING, torch.linspace(0, 99, 108).sin().pow(3).view(12, 3, 3).sign() + torch.eye(12, 9).view(12, 3, 3)],
)
def test_an_sgd_step_is_the_pixel_gradient_times_the_frame_operator(frame):
    layer = FrameConv2d(2, 3, 3, frame=frame, dtype=torch.float64)
    conv, x = layer.to_conv2d(), torch.randn(2, 2, 6, 7).double()
    for module in (layer, conv):
        module(x).square().sum().backward()
    layer.coefficients.data -= 0.01 * layer.coefficients.grad
    operator = layer.atoms.flatten(1).T @ layer.atoms.flatten(1)
    assert operator.trace() == pytest.approx(9)
    assert_close(layer.weight.flatten(2), conv.weight.flatten(2) - 0.01 * conv.weight.grad.flatten(2) @ operator)


def test_a_partial_frame_starts_with_the_variance_of_conv2d():
    ratio = FrameConv2d(32, 32, 5, frame="gauss-hermite").weight.std() / nn.Conv2d(32, 32, 5).weight.std()
    assert ratio.item() == pytest.approx(1, abs=0.05)


def test_a_partial_frame_converts_the_kernels_that_it_spans_and_no_others():
    conv = FrameConv2d(2, 2, 5, frame="gauss-hermite").to_conv2d()
    assert_close(FrameConv2d.from_conv2d(conv, frame="gauss-hermite").weight, conv.weight)
    with pytest.raises(SteadyframeError, match=r"'gauss-hermite' frame does not span.*6 of the 25.*'gaussian'"):
        FrameConv2d.from_conv2d(nn.Conv2d(2, 2, 5), frame="gauss-hermite")


def test_a_checkpoint_brings_its_own_frame():
    saved, other = FrameConv2d(2, 2, 3, frame="framelet"), FrameConv2d(2, 2, 3, frame="gaussian")
    other.load_state_dict(saved.state_dict())
    assert_close(other.weight, saved.weight)


def test_autocast_does_not_round_the_coefficients():
    layer = FrameConv2d(2, 2, 5, frame="monomial")
    with torch.autocast("cpu"):
        kernel = layer.weight
    assert torch.equal(kernel, layer.weight)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: FrameConv2d(2, 2, 3, frame="sobel"), "'sobel'.*'framelet'"),
        (lambda: FrameConv2d(2, 2, 3, frame=Frame.named("pixel", 5)), r"\(5, 5\).*\(3, 3\)"),
        (lambda: FrameConv2d(3, 2, 3, groups=2), "divisible.*in_channels=3.*groups=2"),
        (lambda: FrameConv2d(2, 2, 3, padding_mode="wrap"), "reflect.*wrap"),
        (lambda: FrameConv2d(2, 2, 3)(torch.ones(1, 3, 5, 5)), r"takes 2 channels.*\(1, 3, 5, 5\)"),
        (lambda: FrameConv2d.from_conv2d(nn.Conv2d(2, 2, 9), frame="monomial"), "ill-conditioned.*float32"),
        (lambda: FrameConv2d.from_conv2d(nn.Linear(2, 2)), "got Linear"),
    ],
)
def test_bad_input_is_explained(build, message):
    with pytest.raises(SteadyframeError, match=message):
        build()


@pytest.mark.parametrize(
    "write",
    [
        nn.init.kaiming_normal_,
        nn.init.zeros_,
        nn.init.orthogonal_,
        nn.init.dirac_,
        lambda weight: weight.data.normal_(),
        lambda weight: weight.detach()[0].fill_(1),
        lambda weight: weight.detach().__setitem__(0, 1),
        lambda weight: setattr(weight, "data", torch.ones(2, 2, 3, 3)),
        lambda weight: weight.requires_grad_(False),
        lambda weight: torch.ones(2, 2, 3, 3, out=weight.detach()),
    ],
)
def test_writing_to_the_weight_raises(write):
    with pytest.raises(SteadyframeError, match="from_conv2d"):
        write(FrameConv2d(2, 2, 3).weight)


def test_the_weight_can_be_read_penalized_copied_and_saved():
    layer, file = FrameConv2d(2, 2, 3), io.BytesIO()
    layer.weight.square().sum().backward()
    assert_close(layer.coefficients.grad, 2 * torch.einsum("oiyx,nyx->oin", layer.weight, layer.atoms))
    torch.save(layer.weight, file)
    for own in (layer.weight.clone(), copy.deepcopy(layer.weight), torch.load(io.BytesIO(file.getvalue()))):
        assert_close(own.mul_(2), 2 * layer.weight)
    assert repr(layer.weight).startswith("tensor(")
