"""Equivariance through several layers, on photographs."""

import functools

import numpy as np
import pytest
import torch
from skimage import data, transform
from torch import nn

from steadyframe.steerable import DynamicSteerableConv2d

equivariant = functools.partial(DynamicSteerableConv2d, pose="equivariant")


def patches(degrees=0):
    """Each is what four 5x5 layers see of one pixel, turned about it by scikit-image."""
    found = [
        transform.rotate(photo[y : y + 33, x : x + 33], degrees, order=3)[8:-8, 8:-8]
        for photo in (data.camera(), data.coins(), data.astronaut()[..., 1])
        for x, y in np.random.default_rng(0).integers(270, size=(30, 2))
    ]
    return torch.from_numpy(np.stack(found)).float()[:, None]


def stack(layer, calibration):
    network = nn.Sequential()
    for inputs in (1, 16, 16, 16):
        network.extend([layer(inputs, 16, 5, padding=0), nn.BatchNorm2d(16, momentum=None), nn.ReLU()])
    for module in network.requires_grad_(False):
        if isinstance(module, DynamicSteerableConv2d):
            module.centre.normal_(std=0.02)  # it starts at zero, where it could break nothing
    network(calibration)
    return network.eval()


def share_changed(before, after):
    return float((after - before).norm() / (before - before.mean(0)).norm())


@pytest.mark.parametrize("gain", [1, 255])
def test_four_equivariant_layers_follow_any_turn(gain):
    upright = gain * patches()
    networks = [stack(equivariant, upright) for _ in range(3)]
    for degrees, bound in {1: 0.015, 17: 0.2, 45: 0.2, 90: 1e-3}.items():
        turned = gain * patches(degrees)
        assert np.mean([share_changed(network(upright), network(turned)) for network in networks]) < bound, degrees


def test_four_plain_layers_do_not():
    network = stack(nn.Conv2d, patches())
    assert share_changed(network(patches()), network(patches(45))) > 0.5


@pytest.mark.parametrize("layer", [equivariant, DynamicSteerableConv2d])
def test_noise_and_rounding_move_a_stack_about_as_little_as_a_plain_one(layer):
    clean = patches()
    noisy = clean + torch.randn_like(clean) / 255

    def changes(network):
        with torch.autocast("cpu", torch.bfloat16):
            rounded = network(clean)
        return np.array([share_changed(network(clean), output) for output in (rounded, network(noisy))])

    assert (changes(stack(layer, clean)) < [2, 1] * changes(stack(nn.Conv2d, clean))).all()


@pytest.mark.parametrize(
    ("stride", "pooling", "side", "commutes"),
    [(2, 1, 32, False), (2, 1, 33, True), (1, 2, 32, True), (1, 2, 33, False)],
)
def test_halving_commutes_with_a_quarter_turn_where_its_samples_are_symmetric(stride, pooling, side, commutes):
    image = torch.from_numpy(data.camera()[150 : 150 + side, 250 : 250 + side] / 255).float()[None, None]
    network = nn.Sequential(equivariant(1, 8, 5, stride), nn.ReLU(), nn.AvgPool2d(pooling), equivariant(8, 8, 5))
    assert torch.allclose(network(image.rot90(1, (2, 3))), network(image).rot90(1, (2, 3)), atol=1e-4) == commutes
