import pytest
import torch
from torch import nn
from torch.nn.utils import prune
from torch.testing import assert_close

from steadyframe.errors import SteadyframeError
from steadyframe.steerable import Frame, FrameConv2d, to_frames, to_pixels


def network():
    inner = nn.Sequential(nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 9, padding=4, bias=False), nn.BatchNorm2d(4))
    return nn.Sequential(nn.Conv2d(3, 4, 3, 2), nn.ReLU(), inner, nn.Conv2d(4, 2, 3)).eval()


def test_frames_alternate_and_the_output_stays():
    model, x = network(), torch.rand(2, 3, 16, 18)
    random_state = torch.get_rng_state()
    framed = to_frames(model, frame=("gaussian", "framelet"))
    assert torch.equal(torch.get_rng_state(), random_state)
    assert_close(framed(x), model(x))
    layers = [module for module in framed.modules() if isinstance(module, FrameConv2d)]
    for layer, name in zip(layers, ["gaussian", "framelet", "gaussian"], strict=True):
        atoms = Frame.named(name, layer.kernel_size).atoms.float()
        assert_close(layer.atoms / layer.atoms.norm(), atoms / atoms.norm())
    assert not any(module.training for module in framed.modules())


def test_weights_trained_on_frames_load_into_the_untouched_original():
    model, x = network(), torch.rand(2, 3, 16, 18)
    before, framed = model(x), to_frames(model)
    framed(x).sum().backward()
    for parameter in framed.parameters():
        parameter.data -= 0.01 * parameter.grad
    assert torch.equal(model(x), before)
    model.load_state_dict(to_pixels(framed).state_dict())
    assert_close(model(x), framed(x))
    assert not torch.allclose(model(x), before)


def test_sharing_freezing_hooks_and_dtype_survive_both_ways():
    conv = nn.Conv2d(2, 2, 3, padding=1).double().requires_grad_(False)
    conv.gain = 3
    conv.register_forward_hook(lambda module, _, y: module.gain * y)
    model, x = nn.Sequential(conv, conv), torch.rand(1, 2, 5, 5).double()
    framed = to_frames(model)
    for copy, kind in ((framed, FrameConv2d), (to_pixels(framed), nn.Conv2d)):
        assert copy[0] is copy[1]
        assert type(copy[0]) is kind
        assert not any(parameter.requires_grad for parameter in copy.parameters())
        assert_close(copy(x), model(x))


def test_convolutions_that_a_swap_would_alter_are_left():
    class Doubled(nn.Conv2d):
        def forward(self, x):
            return 2 * super().forward(x)

    tied, twin, normalized, pruned = (nn.Conv2d(2, 2, 3) for _ in range(4))
    twin.weight = tied.weight
    nn.utils.parametrizations.weight_norm(normalized)
    prune.l1_unstructured(pruned, "weight", 0.5)
    model, x = nn.Sequential(Doubled(2, 2, 3), tied, twin, normalized, pruned), torch.rand(1, 2, 12, 12)
    framed = to_frames(model)
    assert not any(isinstance(module, FrameConv2d) for module in framed.modules())
    assert_close(framed(x), model(x))


def test_a_bare_convolution_is_a_model():
    assert type(to_frames(nn.Conv2d(1, 1, 3))) is FrameConv2d


def test_errors_name_the_layer():
    with pytest.raises(SteadyframeError, match=r"Cannot convert 2\.1.*does not span"):
        to_frames(network(), frame=["pixel", "gauss-hermite"])
    with pytest.raises(SteadyframeError, match="at least one frame"):
        to_frames(network(), frame=[])
