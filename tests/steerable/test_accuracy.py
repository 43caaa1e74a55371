"""How well steering holds on images, where the pixel grid does not turn or zoom with the filter."""

import math

import pytest
import torch

from steadyframe.steerable import DynamicSteerableConv2d, Pose


def plane_waves(size, angle):
    """Cosines and sines of eight frequencies up to half Nyquist, from eight directions, all turned by `angle`."""
    offsets = torch.arange(size).double() - size // 2
    y, x = torch.meshgrid(-offsets, offsets, indexing="ij")
    headings = angle + torch.arange(8).double()[:, None, None] * math.pi / 8
    phases = torch.linspace(1 / 8, 1, 8).view(8, 1, 1, 1) * math.pi / 2 * (x * headings.cos() + y * headings.sin())
    return torch.stack([phases.cos(), phases.sin()]).view(-1, 1, size, size)


def one_atom_per_output(size, **options):
    layer = DynamicSteerableConv2d(1, 6, size, padding=0, bias=False, pose="supplied", dtype=torch.float64, **options)
    layer.requires_grad_(False).weight.copy_(torch.eye(6)[:, None])
    return layer


@pytest.mark.parametrize(("size", "rms", "worst"), [(3, 0.11, 0.25), (5, 0.018, 0.022), (7, 0.0026, 0.0041)])
def test_steered_responses_to_turned_plane_waves(size, rms, worst):
    layer = one_atom_per_output(size)
    upright = layer(plane_waves(size, 0), Pose())
    angles = torch.linspace(0, math.pi / 2, 19).tolist()
    errors = torch.stack([layer(plane_waves(size, angle), Pose(angle)) - upright for angle in angles]).abs()
    second_order = errors[:, :, 3:].flatten(1).norm(dim=1).max() / upright[:, 3:].norm()
    assert second_order.item() == pytest.approx(rms, rel=0.1)
    assert (errors.amax((0, 1)) / upright.abs().amax(0)).max().item() == pytest.approx(worst, rel=0.02)


@pytest.mark.parametrize(("size", "bound"), [(5, 0.034), (7, 0.0072)])
def test_the_equivariant_layer_commutes_with_any_angle(size, bound):
    layer = DynamicSteerableConv2d(1, 16, size, padding=0, bias=False, pose="equivariant", dtype=torch.float64)
    mixtures = torch.randn(200, 128).double() / 8
    upright, *turned = (layer(torch.tensordot(mixtures, plane_waves(size, angle), 1)) for angle in (0, 0.3, 0.5, 0.8))
    assert max((y - upright).norm() / upright.norm() for y in turned) < bound


@pytest.mark.parametrize(("samples", "documented"), [(3, 0.051), (4, 0.015)])
def test_the_aperture_bank_against_atoms_drawn_at_each_width(samples, documented):
    layer = one_atom_per_output(7, sigma=1.0, aperture=(0.7, 1.4), aperture_samples=samples)
    impulses = torch.eye(49).double().view(49, 1, 7, 7)
    errors = []
    for aperture in torch.linspace(0.7, 1.4, 15).tolist():
        exact = one_atom_per_output(7, sigma=aperture).atoms.flatten(1)
        exact *= layer.atoms[0].sum() / exact[0].sum()
        errors.append((layer(impulses, Pose(aperture=aperture)).flatten(1).T - exact).norm(dim=1) / exact.norm(dim=1))
    assert torch.stack(errors).max().item() == pytest.approx(documented, rel=0.1)
