import time

import pytest
import torch

from steadyframe.models.working_copy import use_fastest_layout, working_copy
from tests.networks import Upscaler

LAYOUTS = [torch.contiguous_format, torch.channels_last]


def in_layout(model, layout):
    return model.network.detail[0].weight.is_contiguous(memory_format=layout)


@pytest.mark.parametrize(("slow", "fast"), [LAYOUTS, LAYOUTS[::-1]])
def test_the_faster_layout_is_kept_with_the_same_weights(slow, fast):
    network = Upscaler()
    model = working_copy(network, torch.device("cpu"))
    use_fastest_layout(model, lambda: in_layout(model, slow) and time.sleep(0.05))
    assert in_layout(model, fast)
    torch.testing.assert_close(model.network.state_dict(), network.state_dict(), rtol=0, atol=0)


def test_a_layout_that_the_network_cannot_run_in_is_passed_over():
    model = working_copy(Upscaler(), torch.device("cpu"))
    use_fastest_layout(model, lambda: model.network.detail[0].weight.view(-1))
    assert in_layout(model, torch.contiguous_format)


def test_dead_filters_lose_their_subnormal_weights_and_the_output_does_not_move():
    network, image = Upscaler().eval(), torch.rand(1, 3, 16, 16)
    with torch.no_grad():
        network.detail[0].weight[:2] *= 1e-39
    model = working_copy(network, torch.device("cpu"))
    assert not model.network.detail[0].weight[:2].any()
    assert network.detail[0].weight[:2].all()
    torch.testing.assert_close(model(image), network(image))


@pytest.mark.parametrize("values", [[1e-20], [1e-9, 1.0], [-torch.inf, 1e-3], []])
def test_weights_that_are_small_on_purpose_are_kept(values):
    network = Upscaler()
    network.extra = torch.nn.Parameter(torch.tensor(values))
    assert torch.equal(working_copy(network, torch.device("cpu")).network.extra, network.extra)
