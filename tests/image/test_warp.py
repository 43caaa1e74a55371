import numpy as np
import pytest
import torch
from scipy import ndimage

from steadyframe import Motion
from steadyframe.image.affine import affine_positions, draw_motions
from steadyframe.image.tensors import blur, octaves
from steadyframe.image.warp import warp

LARGE = Motion(shift_px=4, rotation_deg=10, zoom=0.1, shear_deg=5)


def test_the_warp_and_its_mask_agree_with_scipy():
    image, matrices = torch.rand(3, 1, 23, 41), draw_motions(LARGE, 3, (23, 41), None)
    moved, valid = warp(image, affine_positions(matrices, (23, 41)))
    for index, matrix in enumerate(matrices.double().numpy()):
        linear, offset = matrix[::-1, 1::-1], matrix[::-1, 2]  # SciPy counts rows first, from pixel centres
        expected = ndimage.affine_transform(
            image[index, 0].numpy(), linear, offset + linear.sum(1) / 2 - 0.5, order=1, cval=np.nan
        )
        inside = ~np.isnan(expected)
        assert 0.5 < inside.mean() < 1
        np.testing.assert_array_equal(valid[index, 0], inside)
        np.testing.assert_allclose(moved[index, 0][inside], expected[inside], atol=2e-5)


@pytest.mark.parametrize("scale", [4, 0.5])
def test_one_motion_serves_two_resolutions(scale):
    matrix, size = draw_motions(LARGE, 2, (24, 40), None), (int(24 * scale), int(40 * scale))
    image = torch.rand(2, 3, *size)
    expected = warp(image, affine_positions(matrix * torch.tensor([1, 1, scale]), size)).image
    torch.testing.assert_close(warp(image, affine_positions(matrix, (24, 40))).image, expected, atol=2e-4, rtol=0)


def test_autocast_does_not_round_the_motion():
    image, matrix = torch.rand(1, 1, 8, 1024), draw_motions(Motion(), 1, (8, 1024), None)
    with torch.autocast("cpu", torch.bfloat16):
        moved = warp(image, affine_positions(matrix, (8, 1024))).image
    assert torch.equal(moved, warp(image, affine_positions(matrix, (8, 1024))).image)


def test_the_blur_agrees_with_scipy_and_the_octaves_sum_to_the_image():
    image = torch.rand(2, 3, 20, 31)
    expected = ndimage.gaussian_filter(image.numpy(), (0, 0, 2, 2), mode="nearest", truncate=3)
    np.testing.assert_allclose(blur(image, 2), expected, atol=1e-6)
    torch.testing.assert_close(sum(octaves(image, 4)), image)
