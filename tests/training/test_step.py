import contextlib

import pytest
import torch

import steadyframe as sf
from steadyframe.training.data import Data
from steadyframe.training.loop import TrainingRun
from steadyframe.training.optimizer import RelativeMuon
from steadyframe.training.settings import Settings
from tests import maps
from tests.footage import as_tensor, photo
from tests.networks import Aliasing
from tests.short_runs import QUICK

CROPS = as_tensor([photo("coffee", 80, 80), photo("rocket", 80, 80)])


def seeded():
    return torch.Generator().manual_seed(5)


@pytest.mark.parametrize("regularizer", ["transform-invariance", "sparse-jacobian", "stability"])
def test_the_paper_preset_is_the_papers_loss_exactly(regularizer, small_photos):
    model, original = Aliasing().eval(), Aliasing().eval()
    model.tone.bias.data += 0.1
    settings = Settings(
        preset="paper", regularizer=regularizer, crop_px=80, steps=1, learning_rate=0.01, precision="float32"
    )
    stepper = TrainingRun(original, Data.find(small_photos), settings).stepper
    expected = sf.SingleFrameLoss(alpha=0.8, regularizer=regularizer)(model, CROPS, original(CROPS), generator=seeded())
    torch.testing.assert_close(stepper.loss(model, stepper.prepared(CROPS, None), 0.8, seeded()), expected)


@pytest.mark.parametrize(("targets", "passes"), [(None, 1), (CROPS[:, :1], 0)])
def test_a_step_on_a_map_runs_the_original_again_only_for_its_features(targets, passes, small_photos):
    settings = Settings(crop_px=64, steps=1, learning_rate=0.01, precision="float32")
    stepper, calls = TrainingRun(maps.Matte().eval(), Data.find(small_photos), settings).stepper, []
    batch = stepper.prepared(CROPS, targets)
    stepper._original.register_forward_hook(lambda *_: calls.append(1))
    stepper(batch, 0, 0.5, 0.01)
    assert len(calls) == passes


@pytest.mark.parametrize("size", [1e-2, 1, 100])
def test_a_filters_step_is_orthogonal_and_a_share_of_its_size(size):
    weight = torch.nn.Parameter(size * torch.randn(6, 4, 3, 3).sign())
    weight.grad, start = torch.randn(6, 4, 3, 3) * torch.logspace(0, 1, 6)[:, None, None, None], weight.detach().clone()
    optimizer = RelativeMuon([weight])
    optimizer.param_groups[0]["lr"] = 0.01
    optimizer.step()
    step = (start - weight.detach()).flatten(1)
    left, _, right = torch.linalg.svd(weight.grad.flatten(1), full_matrices=False)
    assert step.norm() / start.norm() == pytest.approx(0.01, rel=1e-3)
    assert torch.cosine_similarity(step.flatten(), (left @ right).flatten(), 0) > 0.97


def test_a_small_channel_takes_a_small_step():
    sizes = torch.logspace(-2, 0, 6)
    start = sizes[:, None, None, None] * torch.randn(6, 4, 3, 3).sign()
    (after,) = stepped([start], [[torch.randn(6, 4, 3, 3) / sizes[:, None, None, None]]])
    assert ((after - start).flatten(1).norm(dim=1) / start.flatten(1).norm(dim=1)).tolist() == pytest.approx(
        [0.01] * 6, rel=0.3
    )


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


def test_checks_see_the_running_average_of_a_map_and_training_goes_on_from_its_own_weights(small_photos):
    run = TrainingRun(maps.Matte(), Data.find(small_photos), Settings(steps=1, **QUICK))
    stepper, history = run.stepper, []
    with contextlib.closing(stepper.batches(0)) as batches:
        for step in (0, 20):  # the average spans 15% of the steps so far, so three
            stepper(next(batches), step, 0.5, 0.01)
            history.append(stepper.network.head.weight.detach().clone())
    with stepper.averaged():
        torch.testing.assert_close(stepper.network.head.weight, (2 * history[0] + history[1]) / 3)
    assert torch.equal(stepper.network.head.weight, history[1])
    assert not torch.allclose(*history)
