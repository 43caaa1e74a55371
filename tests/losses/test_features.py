import copy

import pytest
import torch
from torch import nn

import steadyframe as sf
from steadyframe.losses.features import DeepFeatures

IMAGES = torch.rand(2, 3, 64, 96, generator=torch.Generator().manual_seed(0))


def network():
    """Its last layer ignores the first of the deep features."""
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 4, 3, 2, 1), nn.Conv2d(4, 4, 4, 4), nn.ReLU(inplace=True), nn.Upsample(scale_factor=8)]
    last = nn.Conv2d(4, 1, 1)
    last.weight.data[:, 0] = 0
    return nn.Sequential(*layers, last, nn.Sigmoid())


def features_of(model, images):
    with DeepFeatures(images) as features:
        model(images)
    return features


@pytest.mark.parametrize("exported", [False, True])
def test_only_deep_convolutions_are_recorded_as_they_were_before_their_activation(exported):
    model = network()
    (found,) = features_of(torch.export.export(model, (IMAGES,)).module() if exported else model, IMAGES).maps
    torch.testing.assert_close(found, model[:2](IMAGES))


@pytest.mark.parametrize("one_at_a_time", [False, True])
def test_the_twins_after_the_originals_images_do_not_count(one_at_a_time):
    model = network()
    call = (lambda images: [model(one) for one in images.split(1)]) if one_at_a_time else model
    both = features_of(call, torch.cat([IMAGES, 1 - IMAGES]))
    assert both.distance_to(features_of(call, IMAGES)).item() == pytest.approx(0, abs=1e-9)


def test_forgetting_that_does_not_show_in_the_map_costs_unless_there_are_true_targets():
    original = network()
    forgetful = copy.deepcopy(original)
    forgetful[1].weight.data[0] = 0

    def lost(model, targets=None):
        terms = sf.SteadyLoss(original, kind="matte")(
            model, IMAGES, targets, generator=torch.Generator().manual_seed(0)
        )
        return terms.reconstruction.item()

    torch.testing.assert_close(forgetful(IMAGES), original(IMAGES))
    assert lost(forgetful) > 10 * lost(copy.deepcopy(original))
    assert lost(forgetful, IMAGES[:, :1]) == pytest.approx(lost(copy.deepcopy(original), IMAGES[:, :1]))
