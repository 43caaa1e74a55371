"""The spatial transformer of Jaderberg, Simonyan, Zisserman and Kavukcuoglu (2015)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from steadyframe.baselines.arguments import check_channels, check_positive
from steadyframe.errors import SteadyframeError

_PARAMETERS = {"affine": 6, "rotation-scale": 2}


class SpatialTransformer(nn.Module):
    """Predicts one transform for the whole image and resamples it. It starts as the identity, and takes any size.

    Args:
        group: "affine", or "rotation-scale", which can neither shift nor shear.
        hidden_channels: The width of the localization network.

    >>> x = torch.rand(2, 3, 20, 30)
    >>> torch.allclose(SpatialTransformer(3)(x), x, atol=1e-5)
    True
    """

    def __init__(self, in_channels: int, *, group: str = "affine", hidden_channels: int = 16) -> None:
        super().__init__()
        check_positive(in_channels=in_channels, hidden_channels=hidden_channels)
        if group not in _PARAMETERS:
            raise SteadyframeError(f"Unknown group {group!r}. Choose from {', '.join(map(repr, _PARAMETERS))}.")
        self.in_channels, self.group = in_channels, group
        self.localization = nn.Sequential(
            nn.Conv2d(in_channels, hidden_channels, 5, stride=2, padding=2),
            nn.ReLU(),
            nn.Conv2d(hidden_channels, hidden_channels, 5, stride=2, padding=2),
            nn.ReLU(),
            nn.AdaptiveAvgPool2d(4),  # a coarse grid, since a global mean would forget where things are
            nn.Flatten(),
            nn.Linear(16 * hidden_channels, 2 * hidden_channels),
            nn.ReLU(),
        )
        self.regression = nn.Linear(2 * hidden_channels, _PARAMETERS[group])
        nn.init.zeros_(self.regression.weight)
        nn.init.zeros_(self.regression.bias)

    def forward(self, x: Tensor) -> Tensor:
        theta = self.transform(x)
        with torch.autocast(x.device.type, enabled=False):  # half precision would misplace samples by whole pixels
            grid = F.affine_grid(theta, list(x.shape), align_corners=False)
            return F.grid_sample(x.to(grid.dtype), grid, align_corners=False).to(x.dtype)

    def transform(self, x: Tensor) -> Tensor:
        """The (B, 2, 3) map from output to input positions, in the -1..1 coordinates of `F.affine_grid`."""
        check_channels(x, self.in_channels)
        raw = self.regression(self.localization(x))
        raw = raw.to(torch.promote_types(raw.dtype, torch.float32))
        if self.group == "affine":
            return raw.unflatten(1, (2, 3)) + torch.eye(2, 3, dtype=raw.dtype, device=raw.device)
        angle, log_scale = raw.unbind(1)
        cos, sin, zero = log_scale.exp() * angle.cos(), log_scale.exp() * angle.sin(), torch.zeros_like(angle)
        aspect = x.shape[3] / x.shape[2]  # both axes run over -1..1, so without this a turn would also shear
        return torch.stack([cos, -sin / aspect, zero, sin * aspect, cos, zero], dim=1).unflatten(1, (2, 3))
