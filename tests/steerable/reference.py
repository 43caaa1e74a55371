"""The dynamic layer by the book: at every pixel, draw the moved filter and multiply it with the patch."""

import cmath
import itertools
import math

import numpy as np
import torch
import torch.nn.functional as F
from numpy.polynomial.chebyshev import chebpts1
from numpy.polynomial.hermite_e import hermeval2d


def rotation(angle):
    return np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])


def moved_filter(layer, coefficients, linear_map, sigma):
    """The filter's polynomial at G^-1 p, under a window that stays where it is and keeps the sum of the layer's."""
    offsets = np.arange(layer.kernel_size[0]) - layer.kernel_size[0] // 2
    points = np.stack(np.meshgrid(offsets, -offsets))
    table = np.zeros((layer.order + 1, layer.order + 1))
    powers = [(degree - j, j) for degree in range(layer.order + 1) for j in range(degree + 1)]
    table[tuple(zip(*powers, strict=True))] = coefficients
    window, base = (np.exp(-(points**2).sum(0) / (2 * width**2)) for width in (sigma, layer.sigma))
    polynomial = hermeval2d(*np.tensordot(np.linalg.inv(linear_map), points / sigma, 1), table)
    return polynomial * window / window.sum() * base.sum() / np.linalg.norm(base)


def angles_and_shares(pose, order):
    """An uncertain pose is an average over angles, whose m-th Fourier coefficient is the factor on harmonic m."""
    angle, certainty = pose.get("angle_rad", 0), pose.get("certainty", 1)
    if not pose.keys() & {"certainty", "ridge_certainty", "ridge_angle_rad"}:
        return [(angle, 1)]
    first = cmath.rect(certainty, angle)
    second = cmath.rect(pose.get("ridge_certainty", certainty**2), 2 * pose.get("ridge_angle_rad", angle))
    moments = {m: first ** (m % 2) * second ** (m // 2) for m in range(1, order + 1)}
    angles = np.linspace(0, 2 * math.pi, 2 * order + 1, endpoint=False)
    shares = 1 + 2 * sum((moment * np.exp(-1j * m * angles)).real for m, moment in moments.items())
    return list(zip(angles, shares / len(angles), strict=True))


def sigmas_and_shares(layer, pose):
    if layer.aperture is None:
        return [(layer.sigma, 1)]
    nodes = np.interp(chebpts1(len(layer.aperture_atoms)), [-1, 1], np.log(layer.aperture))
    powers = math.log(pose.get("aperture", 1)) ** np.arange(len(nodes))
    return list(
        zip(layer.sigma * np.exp(nodes), np.linalg.solve(np.vander(nodes, increasing=True).T, powers), strict=True)
    )


def posed_filter(layer, coefficients, pose):
    axis, stretch = rotation(pose.get("stretch_angle_rad", 0)), pose.get("stretch", 1)
    inner = pose.get("scale", 1) * axis @ np.diag([stretch, 1 / stretch]) @ axis.T
    return sum(
        angle_share * sigma_share * moved_filter(layer, coefficients, rotation(angle) @ inner, sigma)
        for angle, angle_share in angles_and_shares(pose, layer.order)
        for sigma, sigma_share in sigmas_and_shares(layer, pose)
    )


@torch.no_grad()
def slow_layer(layer, x, pose):
    """For a layer of stride 1 and one group that keeps the size, and a pose whose fields are full maps."""
    size, (batch, _, height, width) = layer.kernel_size[0], x.shape
    padded, weight = F.pad(x, [size // 2] * 4).numpy(), layer.weight.detach().numpy()
    maps = {name: values.detach().numpy() for name, values in pose._asdict().items() if values is not None}
    y = np.zeros((batch, layer.out_channels, height, width))
    for (b, o, row, column), c in itertools.product(np.ndindex(y.shape), range(layer.in_channels)):
        which = {"per-output": o, "per-input": c, "shared": 0}[layer.pose_sharing]
        here = {name: values[b, which, row, column] for name, values in maps.items()}
        patch = padded[b, c, row : row + size, column : column + size]
        y[b, o, row, column] += (posed_filter(layer, weight[o, c], here) * patch).sum()
    return torch.from_numpy(y) + F.conv2d(x, layer.centre[..., None, None], layer.bias)
