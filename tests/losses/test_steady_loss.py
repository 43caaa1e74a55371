import copy

import pytest
import torch

import steadyframe as sf
from tests import maps
from tests.footage import as_tensor, photo
from tests.networks import Aliasing, Gain
from tests.short_runs import shift_error

IMAGES = as_tensor([photo("astronaut", 64, 64), photo("coffee", 64, 64)])


def seeded():
    return torch.Generator().manual_seed(5)


@pytest.mark.parametrize("network", [Aliasing, maps.Matte, maps.Depth, maps.Logits])
def test_it_steadies_a_model_in_a_plain_loop(network):
    model = network().eval()
    loss, optimizer = sf.SteadyLoss(copy.deepcopy(model)), torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(40):
        optimizer.zero_grad()
        loss(model, IMAGES).total.backward()
        optimizer.step()
    assert shift_error(model) < 0.7 * shift_error(network())
    assert all(weight.grad is None for weight in loss.original.parameters())


@pytest.mark.parametrize("margin_px", [0, 8])
def test_the_twin_moves_as_the_loss_expects(margin_px):
    """An identity model is charged only for the change of focus, exposure and noise, and not for the motion."""
    wide = as_tensor([photo("coffee", 80, 120), photo("rocket", 80, 120)])
    invariance, stability = (
        sf.SteadyLoss(Gain(), regularizer=name, margin_px=margin_px)(Gain(), wide, generator=seeded())
        for name in ("transform-invariance", "stability")
    )
    assert invariance.reconstruction < 1e-10
    assert invariance.regularization < stability.regularization / 10


def test_depth_has_no_unit_and_gains_nothing_by_flattening():
    def terms(unit, flattening=1):
        original = maps.Depth(unit).eval()
        return sf.SteadyLoss(original, kind="depth")(lambda x: flattening * original(x), IMAGES, generator=seeded())

    torch.testing.assert_close(terms(1000), terms(1), rtol=1e-3, atol=0)
    assert terms(1, 0.5).regularization.item() == pytest.approx(terms(1).regularization.item(), rel=0.02)
    assert terms(1, 0.5).reconstruction > 2 * terms(1).reconstruction


def test_logits_and_their_probabilities_have_one_loss():
    logits = maps.Logits().eval()
    probabilities = maps.Then(logits, lambda y: y.softmax(1))
    terms = [sf.SteadyLoss(copy.deepcopy(one))(one, IMAGES, generator=seeded()) for one in (logits, probabilities)]
    torch.testing.assert_close(*terms)


def test_a_model_cannot_be_its_own_original():
    model = Gain()
    with pytest.raises(sf.SteadyframeError, match="deepcopy"):
        sf.SteadyLoss(model)(model, IMAGES)


@pytest.mark.parametrize("options", [{"noise_sigma": 0.02}, {"noise_sigma": (0.1, 0)}, {"margin_px": -1}])
def test_bad_options_are_named(options):
    with pytest.raises(sf.SteadyframeError, match=next(iter(options))):
        sf.SteadyLoss(Gain(), **options)
