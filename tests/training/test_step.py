import pytest
import torch

import steadyframe as sf
from steadyframe.metrics.perception import Signal
from steadyframe.training.batches import Batch
from steadyframe.training.objective import MARGIN_PX, Objective
from steadyframe.training.optimizer import RelativeMuon
from steadyframe.training.settings import Settings
from tests.footage import as_tensor, photo
from tests.networks import Aliasing, Gain

CROPS = as_tensor([photo("coffee", 80, 80), photo("rocket", 80, 80)])


def seeded():
    return torch.Generator().manual_seed(5)


@pytest.mark.parametrize("regularizer", ["transform-invariance", "sparse-jacobian", "stability"])
def test_the_paper_preset_is_the_papers_loss_exactly(regularizer):
    model, original = Aliasing().eval(), Gain(0.7)
    objective = Objective(Settings(preset="paper", regularizer=regularizer, crop_px=64), original, None, Signal.PICTURE)
    x = CROPS[..., MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX]
    expected = sf.SingleFrameLoss(alpha=0.8, regularizer=regularizer)(model, x, original(x), generator=seeded())
    torch.testing.assert_close(objective(model, Batch(CROPS, None), 0.8, seeded()), expected, rtol=0, atol=0)


def test_the_default_twin_moves_as_the_loss_expects():
    """An identity model is charged only for the change of focus, exposure and noise, and not for the motion."""

    def flicker(regularizer):
        objective = Objective(Settings(regularizer=regularizer, crop_px=64), Gain(), None, Signal.PICTURE)
        terms = objective(Gain(), Batch(CROPS, None), 0.9, seeded())
        assert terms.reconstruction < 1e-10
        return terms.regularization

    assert flicker("transform-invariance") < flicker("stability") / 15


@pytest.mark.parametrize("size", [1e-2, 1, 100])
def test_a_filters_step_is_orthogonal_and_a_share_of_its_size(size):
    weight = torch.nn.Parameter(size * torch.randn(6, 4, 3, 3))
    weight.grad, start = torch.randn(6, 4, 3, 3) * torch.logspace(0, 1, 6)[:, None, None, None], weight.detach().clone()
    optimizer = RelativeMuon([weight])
    optimizer.param_groups[0]["lr"] = 0.01
    optimizer.step()
    step = (start - weight.detach()).flatten(1)
    left, _, right = torch.linalg.svd(weight.grad.flatten(1), full_matrices=False)
    assert step.norm() / start.norm() == pytest.approx(0.01, rel=1e-3)
    assert torch.cosine_similarity(step.flatten(), (left @ right).flatten(), 0) > 0.97


def stepped(weights, gradients):
    weights = [torch.nn.Parameter(weight.clone()) for weight in weights]
    optimizer = RelativeMuon(weights)
    optimizer.param_groups[0]["lr"] = 0.01
    for step in gradients:
        for weight, gradient in zip(weights, step, strict=True):
            weight.grad = gradient
        optimizer.step()
    return weights


@pytest.mark.parametrize("shape", [(6, 4, 3, 3), (8, 2), (5,), (3, 1, 1), ()])
def test_weights_of_one_shape_step_as_each_would_alone(shape):
    weights = [size * torch.randn(shape) for size in (0.1, 1, 7)]
    gradients = [[size * torch.randn(shape) for size in (50, 0.01, 1)] for _ in range(4)]
    alone = [stepped([weight], [[step[k]] for step in gradients])[0] for k, weight in enumerate(weights)]
    torch.testing.assert_close(stepped(weights, gradients), alone)


def test_a_bias_takes_adams_steps():
    start, gradients = torch.randn(5), torch.randn(6, 1, 5)
    bias = torch.nn.Parameter(start.clone())
    adam = torch.optim.Adam([bias], lr=0.15 * 0.01)
    for (bias.grad,) in gradients:
        adam.step()
    torch.testing.assert_close(stepped([start], gradients)[0], bias, rtol=0, atol=1e-6)
