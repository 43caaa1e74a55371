import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from steadyframe import Motion, SingleFrameLoss, SteadyframeError
from steadyframe.image.affine import affine_positions, draw_motions
from steadyframe.image.warp import warp
from tests.footage import as_tensor, photo
from tests.networks import Aliasing, Upscaler

EQUATIONS = {
    "stability": lambda f, t, x, y: f(x) - f(t(x)),
    "transform-invariance": lambda f, t, x, y: f(t(x)) - t(f(x)),
    "sparse-jacobian": lambda f, t, x, y: (f(t(x)) - t(y)) - (f(x) - y),
    "augmentation": lambda f, t, x, y: f(t(x)) - t(y),
}


def seeded():
    return torch.Generator().manual_seed(3)


def drawn_motion(x):
    """The motion that the loss draws from `seeded()`, and the pixels that it leaves valid."""
    positions = affine_positions(draw_motions(Motion(), len(x), x.shape[2:], seeded()), x.shape[2:])
    return (lambda image: warp(image, positions).image), warp(x, positions).valid.bool()


@pytest.mark.parametrize("name", EQUATIONS)
def test_each_loss_and_its_gradient_follow_the_equation(name):
    f = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.Tanh(), nn.Conv2d(4, 2, 3, padding=1))
    x, y = torch.rand(3, 1, 20, 34), torch.rand(3, 2, 20, 34)
    t, valid = drawn_motion(x)
    regularization = EQUATIONS[name](f, t, x, y).masked_select(valid).square().mean()
    expected = 0.3 * F.mse_loss(f(x), y) + 0.7 * regularization
    terms = SingleFrameLoss(alpha=0.7, regularizer=name)(f, x, y, generator=seeded())
    torch.testing.assert_close((terms.total, terms.regularization), (expected, regularization))
    torch.testing.assert_close(*(torch.autograd.grad(loss, list(f.parameters())) for loss in (terms.total, expected)))


def test_transform_invariance_is_near_zero_only_for_a_pointwise_model():
    x = as_tensor(photo())

    def regularization(model):
        return SingleFrameLoss()(model, x, x, generator=seeded()).regularization

    assert regularization(nn.Conv2d(3, 3, 1)) < 1e-12
    assert regularization(torch.tanh) < 1e-2 * regularization(Aliasing().eval())


def test_with_degrade_the_target_is_warped_before_it_is_clipped():
    y, f = 3 * torch.rand(2, 3, 24, 30), nn.Conv2d(3, 3, 3, padding=1)
    t, valid = drawn_motion(y)
    expected = (f(t(y).clamp(0, 1)) - t(f(y.clamp(0, 1)))).masked_select(valid).square().mean()
    terms = SingleFrameLoss()(f, None, y, degrade=lambda image: image.clamp(0, 1), generator=seeded())
    torch.testing.assert_close(terms.regularization, expected)


@pytest.mark.parametrize("name", ["transform-invariance", "sparse-jacobian"])
def test_weights_move_with_the_picture(name):
    x, y, weight, f = *torch.rand(2, 2, 3, 24, 30), torch.rand(2, 1, 24, 30), nn.Conv2d(3, 3, 3, padding=1)
    t, valid = drawn_motion(x)
    moved = t(weight) if name == "transform-invariance" else torch.maximum(weight, t(weight))
    terms = SingleFrameLoss(regularizer=name)(f, x, y, weight=weight, generator=seeded())
    torch.testing.assert_close(terms.reconstruction, (weight * (f(x) - y) ** 2).mean())
    expected = (moved * EQUATIONS[name](f, t, x, y) ** 2).masked_select(valid).mean()
    torch.testing.assert_close(terms.regularization, expected)


def test_noise_has_the_variance_of_its_range():
    x = torch.zeros(2000, 1, 8, 8)
    loss = SingleFrameLoss(regularizer="stability", motion=None, noise_sigma=(0.01, 0.04))
    assert loss(lambda image: image, x, x).regularization == pytest.approx((0.04**3 - 0.01**3) / 0.09, rel=0.05)


@pytest.mark.parametrize("scale", [4, 0.5])
def test_a_plain_resize_is_steady_at_any_scale(scale):
    def resize(image):
        return F.interpolate(image, scale_factor=scale, mode="bilinear")

    x = F.interpolate(torch.rand(2, 3, 4, 6), (48, 72), mode="bicubic")
    steady, moving = (
        SingleFrameLoss(regularizer=name)(resize, x, resize(x), generator=seeded()).regularization
        for name in ("transform-invariance", "stability")
    )
    assert steady < 0.01 * moving


def test_it_trains_flicker_out_in_a_plain_loop():
    model, x, loss = Upscaler(), as_tensor(photo(height=32, width=40)), SingleFrameLoss(alpha=0.9)
    y, optimizer = model(x).detach(), torch.optim.Adam(model.parameters(), 0.01)
    before = loss(model, x, y, generator=seeded()).regularization
    for _ in range(40):
        optimizer.zero_grad()
        loss(model, x, y).total.backward()
        optimizer.step()
    assert loss(model, x, y, generator=seeded()).regularization < before / 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: SingleFrameLoss(alpha=1.5), "alpha is 1.5"),
        (lambda x: SingleFrameLoss(regularizer="ti"), "sparse-jacobian"),
        (lambda x: SingleFrameLoss()(torch.tanh, x, x[:, :1]), "shape of y"),
        (lambda x: SingleFrameLoss()(torch.tanh, x[0], x), "shape of x"),
        (lambda x: SingleFrameLoss()(torch.tanh, None, x), "degrade"),
        (lambda x: SingleFrameLoss()(lambda image: (image,), x, x), "tuple"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(SteadyframeError, match=message):
        call(torch.rand(1, 3, 16, 16))


def test_it_imports_with_torch_alone():
    code = "import sys; from steadyframe import SingleFrameLoss; print({'av', 'cv2', 'lightning'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
