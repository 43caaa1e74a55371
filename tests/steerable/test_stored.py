"""Layers as releases stored them. A failure here means that users' checkpoints would break."""

from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.testing import assert_close

from steadyframe.errors import SteadyframeError
from steadyframe.steerable import DynamicSteerableConv2d, FrameConv2d

STORED = Path(__file__).parents[1] / "stored" / "layers-1"
OUTPUTS = load_file(STORED / "outputs.safetensors")


def layers(**options):
    narrow = {"hidden_channels": 6, **options}
    own = {"pose": lambda inputs, outputs: nn.Conv2d(inputs, outputs, 1), "pose_sharing": "shared", **options}
    return nn.ModuleList(
        [
            DynamicSteerableConv2d(4, 4, 3, **narrow),
            DynamicSteerableConv2d(4, 4, 3, pose="equivariant", **narrow),
            DynamicSteerableConv2d(4, 6, 3, groups=2, **narrow),
            DynamicSteerableConv2d(
                4, 4, 3, groups=4, pose="equivariant", pose_sharing="shared", group="rotation-scale", **narrow
            ),
            DynamicSteerableConv2d(4, 2, 3, groups=2, **own),
            FrameConv2d(4, 2, 3),
        ]
    )


def assert_released_outputs(stored):
    for index, layer in enumerate(stored):
        assert_close(layer(OUTPUTS["x"]), OUTPUTS[str(index)])


@pytest.mark.parametrize("centre", [True, False])
def test_released_weights_give_the_released_outputs_and_are_saved_again(centre):
    first, second = layers(centre=centre), layers(centre=centre)
    first.load_state_dict(load_file(STORED / "weights.safetensors"))
    assert_released_outputs(first)
    second.load_state_dict(dict(first.state_dict()))
    assert_released_outputs(second)


def test_a_layer_that_held_released_weights_takes_new_ones():
    old, new = layers(), layers()
    old.load_state_dict(load_file(STORED / "weights.safetensors"))
    old.load_state_dict(new.state_dict())
    assert_close([layer(OUTPUTS["x"]) for layer in old], [layer(OUTPUTS["x"]) for layer in new])


def test_an_optimizer_made_before_loading_still_trains_every_weight():
    model = layers()
    optimizer = torch.optim.Adam(model.parameters())
    model.load_state_dict(load_file(STORED / "weights.safetensors"))
    before = [parameter.clone() for parameter in model.parameters()]
    sum(layer(OUTPUTS["x"]).square().sum() for layer in model).backward()
    optimizer.step()
    assert not any(map(torch.equal, before, model.parameters()))


def test_layers_that_the_release_pickled_whole():
    pickled, again = torch.load(STORED / "pickled.pt", weights_only=False), layers(centre=False)[:4]
    assert_released_outputs(pickled)
    again.load_state_dict(pickled.state_dict())
    assert_released_outputs(again)


def test_every_class_that_a_pickle_can_name_is_still_in_its_module():
    stored = torch.load(STORED.with_name("layers-2") / "pickled.pt", weights_only=False)
    x, layers = stored["x"], stored["layers"]
    assert_close([layer(x) for layer in layers], stored["outputs"])
    assert_close(layers[1](x, stored["pose"]), stored["outputs"][1])
    assert_close(stored["lstm"](x[None])[0], stored["lstm_output"])
    assert stored["space"].is_closed_under("rotation")


def test_new_parameters_without_their_buffers_are_not_taken_for_the_release_s():
    source, target = (DynamicSteerableConv2d(4, 4, 3, pose="equivariant") for _ in range(2))
    target.load_state_dict(dict(source.named_parameters()), strict=False)
    assert_close(target(OUTPUTS["x"]), source(OUTPUTS["x"]))


def test_a_later_version_is_refused():
    layer = DynamicSteerableConv2d(1, 1, 3)
    state = layer.state_dict()
    state._metadata[""]["version"] = 3
    with pytest.raises(SteadyframeError, match=r"version 3.*Upgrade"):
        layer.load_state_dict(state)


@pytest.mark.parametrize(
    ("options", "outputs"),
    [
        ({}, [0.065907, 0.3994838, 0.3718768]),
        ({"pose": "equivariant", "pose_sharing": "shared"}, [-0.3618826, -0.0195419, 0.0734717]),
        (
            {"order": 1, "group": "general-linear", "aperture": (0.8, 1.2), "aperture_samples": 2},
            [0.1966992, 0.5659796, 1.0527571],
        ),
    ],
)
def test_released_weights_keep_their_meaning_to_seven_digits(options, outputs):
    layer = DynamicSteerableConv2d(2, 3, 3, dtype=torch.float64, **options)
    state = dict(layer.named_buffers()) | {
        name: torch.arange(parameter.numel()).double().sin().view_as(parameter) / 2
        for name, parameter in layer.named_parameters()
    }
    layer.load_state_dict({name: values for name, values in state.items() if name not in ("centre", "pose_scale")})
    y = layer(torch.arange(18).double().cos().view(1, 2, 3, 3))
    assert y[0, :, 1, 1].tolist() == pytest.approx(outputs, abs=1e-6)
