import numpy as np
import pytest
import torch
from numpy.polynomial.hermite_e import hermeval
from torch.testing import assert_close

from steadyframe.errors import SteadyframeError
from steadyframe.steerable import Frame

SPANNING = ["pixel", "gaussian", "framelet", "monomial", "orthogonal"]


@pytest.mark.parametrize(
    ("name", "taps", "bounds"),
    [
        (
            "gaussian",
            [[0.3554, 0.8645, 0.3554], [0.7071, 0, -0.7071], [0.2914, -0.9112, 0.2914], [-0.7071, 0, 0.7071]],
            (0.176, 4),
        ),
        ("framelet", [[0.25, 0.5, 0.25], [0.25, 0, -0.25], [-0.25, 0, 0.25], [-0.25, 0.5, -0.25]], (1 / 16, 1 / 4)),
    ],
)
def test_three_tap_frames_have_the_known_taps_and_bounds(name, taps, bounds):
    frame = Frame.named(name, 3)
    assert np.allclose(frame.atoms, [np.outer(a, b) for a in taps for b in taps], atol=2e-4)
    assert frame.bounds() == pytest.approx(bounds, abs=1e-3)


@pytest.mark.parametrize("name", SPANNING)
@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 7, (1, 5), (3, 5)])
def test_the_dual_reconstructs_and_the_bounds_are_the_extreme_eigenvalues(name, size):
    frame = Frame.named(name, size)
    atoms, dual = frame.atoms.flatten(1), frame.dual().atoms.flatten(1)
    assert_close(dual.T @ atoms, torch.eye(atoms.shape[1]).double())
    lower, upper = frame.bounds()
    assert (lower, upper) == pytest.approx(np.linalg.eigvalsh((atoms.T @ atoms).numpy())[[0, -1]], rel=1e-4)
    assert frame.dual().bounds() == pytest.approx((1 / upper, 1 / lower))


def test_orthogonal_polynomials_are_orthonormal_and_blind_to_lower_degrees():
    frame = Frame.named("orthogonal", 5)
    assert frame.bounds() == pytest.approx((1, 1))
    assert_close((frame.atoms[3:5] * torch.arange(5.0) ** 2).sum((1, 2)), torch.zeros(2).double())


def test_monomials_are_powers_of_the_position():
    assert Frame.named("monomial", 3, order=1).atoms[3].tolist() == [[1, 0, -1], [0, 0, 0], [-1, 0, 1]]


def test_gauss_hermite_atoms_have_y_up_and_span_only_their_degree():
    frame = Frame.named("gauss-hermite", 7, order=3, sigma=1.2)
    x, y = np.meshgrid(np.arange(-3, 4) / 1.2, np.arange(3, -4, -1) / 1.2)
    window = np.exp(-(x**2 + y**2) / 2)
    assert np.allclose(frame.atoms[7], hermeval(x, [0, 0, 1]) * y * window / np.linalg.norm(window))
    assert (frame.rank, frame.bounds()[0]) == (10, 0)


def test_the_dual_of_redundant_float32_atoms_projects_onto_their_span():
    atoms = (torch.randn(6, 2) @ torch.randn(2, 9)).view(6, 3, 3)
    frame = Frame(atoms)
    assert frame.rank == 2
    assert (frame.dual().atoms.flatten(1).T @ atoms.flatten(1).double()).trace() == pytest.approx(2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Frame.named("gabor", 3), "'gabor'.*'pixel', 'gaussian'"),
        (lambda: Frame.named("gauss-hermite", 3, order=3), "3x3.*order=3.*0 to 2"),
        (lambda: Frame.named("gaussian", 3, order=4), "order=4.*0 to 3"),
        (lambda: Frame.named("framelet", 3, sigma=1.0), "no sigma, got 1.0.*'gaussian'"),
        (lambda: Frame.named("gaussian", 3, sigma=0), "positive.*got 0"),
        (lambda: Frame.named("pixel", 0), "got 0"),
        (lambda: Frame(torch.ones(3, 3)), r"\(n, height, width\).*\(3, 3\)"),
        (lambda: Frame(torch.zeros(1, 3, 3)), "not all zero"),
        (lambda: Frame.tensor_product(torch.ones(3)), r"\(n, taps\), got \(3,\)"),
    ],
)
def test_bad_frames_are_explained(build, message):
    with pytest.raises(SteadyframeError, match=message):
        build()
