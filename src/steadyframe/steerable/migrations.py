"""Open a dynamic layer's stored weights, whichever version of the layer wrote them.

Version 1 had no centre path and no `pose_scale`, and its pose network read across the layer's groups.
"""

from typing import Any

import torch
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError
from steadyframe.steerable.pose import PoseScale
from steadyframe.steerable.pose_networks import PixelwiseNetwork

VERSION = 2
_VERSION_1_SCALE = PoseScale(relative=0.0, softness=0.02, flat=0.01)


def migrate(state: dict[str, Any], prefix: str, version: int | None, *, has_centre: bool) -> None:
    """Add what makes this version compute as version 1 did. Files such as safetensors keep no `version`."""
    if version is not None and version > VERSION:
        raise SteadyframeError(
            f"The weights {prefix}* are in version {version} of the dynamic layer's format, and this steadyframe reads "
            f"up to {VERSION}. Upgrade steadyframe."
        )
    weight = state.get(prefix + "weight")
    if version == VERSION or not isinstance(weight, Tensor) or {prefix + "pose_scale", prefix + "centre"} & {*state}:
        return
    state[prefix + "pose_scale"] = weight.new_tensor(_VERSION_1_SCALE)
    if has_centre:
        state[prefix + "centre"] = weight.new_zeros(weight.shape[:2])


def migrate_pickled(layer: Any) -> None:
    """Add the same to a layer that version 1 pickled whole."""
    if not hasattr(layer, "pose_scale"):
        layer.register_buffer("pose_scale", layer.atoms.new_tensor(_VERSION_1_SCALE))
        widths = (part.second.in_features for part in layer.modules() if isinstance(part, PixelwiseNetwork))
        layer.centre, layer.hidden_channels = None, next(widths, 1)


def reads_across_groups(state: dict[str, Any], prefix: str) -> bool | None:
    """Whether the stored pose network is one for all groups: its middle layer is then square. None if there is none."""
    middles = (state.get(f"{prefix}pose_network.{gates}second.weight") for gates in ("", "gates."))
    return next((middle.shape[0] == middle.shape[-1] for middle in middles if isinstance(middle, Tensor)), None)


@torch.no_grad()
def reshape_like(network: nn.Module, pattern: nn.Module) -> None:
    """Give the parameters the shapes of `pattern`'s. They stay the same objects, so an optimizer still holds them."""
    for parameter, like in zip(network.parameters(), pattern.parameters(), strict=True):
        parameter.grad, parameter.data = None, parameter.new_zeros(like.shape)
