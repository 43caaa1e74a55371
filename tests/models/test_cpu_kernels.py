import pytest
import torch
from torch import nn

from steadyframe.models.cpu_kernels import CpuKernels

LAYERS = {
    "thin": lambda: nn.Conv2d(8, 3, 9),
    "thin, padded, oblong": lambda: nn.Conv2d(8, 1, (7, 3), padding=(3, 2), bias=False),
    "thin, reflected": lambda: nn.Conv2d(8, 4, 5, padding=2, padding_mode="reflect"),
    "same": lambda: nn.Conv2d(8, 3, 5, padding="same"),
    "strided": lambda: nn.Conv2d(8, 3, 5, stride=2),
    "dilated": lambda: nn.Conv2d(8, 3, 5, dilation=2),
    "grouped": lambda: nn.Conv2d(8, 4, 5, groups=2),
    "instance norm": lambda: nn.InstanceNorm2d(8, affine=True),
    "tracking instance norm": lambda: nn.InstanceNorm2d(8, track_running_stats=True).eval(),
}


@pytest.mark.parametrize("name", LAYERS)
def test_outputs_and_gradients_are_torchs_own(name):
    torch.manual_seed(0)
    layer = LAYERS[name]()
    images = torch.randn(3, 8, 19, 23).contiguous(memory_format=torch.channels_last).requires_grad_()
    expected = layer(images)
    with CpuKernels():
        found = layer(images)
    direction, inputs = torch.randn_like(expected), [images, *layer.parameters()]
    results = ([output, *torch.autograd.grad(output, inputs, direction)] for output in (found, expected))
    torch.testing.assert_close(*results, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("name", LAYERS)
def test_under_autocast_they_round_little_more_than_torchs_own(name):
    torch.manual_seed(0)
    layer = LAYERS[name]()
    images = torch.randn(3, 8, 19, 23).bfloat16().contiguous(memory_format=torch.channels_last).requires_grad_()
    exact = layer(images.float())
    with torch.autocast("cpu"):
        usual = layer(images)
    with torch.autocast("cpu"), CpuKernels():
        found = layer(images)
    assert found.dtype == usual.dtype
    direction = torch.randn_like(exact)
    results = ([output, *torch.autograd.grad(output, images, direction)] for output in (found, usual, exact))
    for ours, torchs, true in zip(*results, strict=True):
        assert (ours.float() - true).norm() <= 2 * (torchs.float() - true).norm() + 1e-3


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular", "constant"])
def test_padding_under_autocast_keeps_the_precision_and_every_value(mode):
    images = torch.randn(2, 8, 9, 11).bfloat16()
    with torch.autocast("cpu"), CpuKernels():
        found = nn.functional.pad(images, (1, 2, 3, 0), mode=mode)
    assert found.dtype == torch.bfloat16
    assert torch.equal(found.float(), nn.functional.pad(images.float(), (1, 2, 3, 0), mode=mode))


def test_a_nearly_flat_image_keeps_its_variance_and_its_layout():
    torch.manual_seed(0)
    images = (10 + 0.01 * torch.randn(2, 8, 96, 96)).contiguous(memory_format=torch.channels_last)
    with CpuKernels():
        found = nn.InstanceNorm2d(8)(images)
    assert found.is_contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(found.double(), nn.InstanceNorm2d(8)(images.double()), atol=0.01, rtol=0)


def test_an_image_shorter_than_the_kernel_gets_torchs_error():
    with CpuKernels(), pytest.raises(RuntimeError, match="Kernel size"):
        nn.Conv2d(8, 3, 9)(torch.zeros(1, 8, 5, 20))
