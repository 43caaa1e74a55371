"""The loss of Eilertsen, Mantiuk and Unger, for any training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from steadyframe.errors import SteadyframeError, require
from steadyframe.image.affine import affine_positions, draw_motions
from steadyframe.image.motion import Motion
from steadyframe.image.warp import warp
from steadyframe.losses.regularizers import REGULARIZERS, TwinViews

ImageFunction = Callable[[Tensor], Tensor]


class LossTerms(NamedTuple):
    total: Tensor
    reconstruction: Tensor
    regularization: Tensor


@dataclass(frozen=True, kw_only=True)
class SingleFrameLoss:
    """L = (1 - alpha) mean (f(x) - y)^2 + alpha L_reg, where L_reg compares f(x) with f of a perturbed twin of x.

    The twin is x under a random `motion` (None for no warp), plus Gaussian noise whose sigma is drawn for each image
    from the range `noise_sigma`. The border that the motion exposes is left out of L_reg. The output may have any
    size and channel count. Both views go through the model as one batch.

    >>> model, x = torch.nn.Conv2d(3, 3, 3, padding=1), torch.rand(2, 3, 32, 48)
    >>> SingleFrameLoss(alpha=0.9)(model, x, x).total.backward()
    """

    alpha: float = 0.9
    regularizer: str = "transform-invariance"
    motion: Motion | None = Motion()  # noqa: RUF009 (frozen)
    noise_sigma: tuple[float, float] = (0.0, 0.0)

    def __post_init__(self) -> None:
        require(0 <= self.alpha <= 1, "alpha", self.alpha, "from 0 to 1")
        require(self.regularizer in REGULARIZERS, "regularizer", self.regularizer, f"one of {', '.join(REGULARIZERS)}")
        check_noise(self.noise_sigma)

    def __call__(
        self,
        model: ImageFunction,
        x: Tensor | None,
        y: Tensor,
        *,
        degrade: ImageFunction | None = None,
        weight: Tensor | None = None,
        generator: torch.Generator | None = None,
    ) -> LossTerms:
        """The loss on inputs `x` and targets `y`, both (B, C, H, W).

        With `degrade`, the twin is degrade(T y) as in the paper's listing, and `x` may be None for degrade(y).
        `weight`, (B, 1 or C, H, W) at the target's size, scales each pixel's squared error. It moves with the picture.
        """
        if x is None:
            if degrade is None:
                raise SteadyframeError("x is None, so pass degrade= to make the inputs from the targets.")
            x = degrade(y)
        for name, tensor in {"x": x, "y": y, "weight": y if weight is None else weight}.items():
            require(tensor.ndim == 4, f"The shape of {name}", tuple(tensor.shape), "(B, C, H, W)")

        twin, move, valid = self._perturb(x, y, degrade, generator)
        both = model(torch.cat([x, twin.to(x.dtype)]))
        if not isinstance(both, Tensor):
            raise SteadyframeError(f"The model returned a {type(both).__name__}. Wrap it: lambda x: model(x)[0]")
        output, twin_output = both.to(torch.promote_types(both.dtype, torch.float32)).chunk(2)
        require(y.shape == output.shape, "The shape of y", tuple(y.shape), f"the output's, {tuple(output.shape)}")

        error = (output - y).square()
        residual = REGULARIZERS[self.regularizer](TwinViews(output, twin_output, y, move)).square()
        if weight is not None:
            compares_in_place = self.regularizer in ("stability", "sparse-jacobian")
            error = error * weight
            residual = residual * (torch.maximum(weight, move(weight)) if compares_in_place else move(weight))
        reconstruction, regularization = error.mean(), masked_mean(residual, valid)
        total = (1 - self.alpha) * reconstruction + self.alpha * regularization
        return LossTerms(total, reconstruction, regularization)

    def _perturb(
        self, x: Tensor, y: Tensor, degrade: ImageFunction | None, generator: torch.Generator | None
    ) -> tuple[Tensor, ImageFunction, Tensor]:
        """The twin, the function that moves an output as the twin moved, and the output pixels that count."""
        if self.motion is None:
            return add_noise(x, self.noise_sigma, generator), lambda image: image, torch.ones_like(y[:, :1])
        size = (x.shape[2], x.shape[3])
        positions = affine_positions(draw_motions(self.motion, len(x), size, generator).to(x.device), size)

        def move(image: Tensor) -> Tensor:
            return warp(image, positions).image

        twin, valid = warp(y if degrade else x, positions)
        twin = add_noise(degrade(twin) if degrade else twin, self.noise_sigma, generator)
        return twin, move, -F.adaptive_max_pool2d(-valid, y.shape[2:])


def check_noise(sigma_range: tuple[float, float]) -> None:
    is_range = hasattr(sigma_range, "__len__") and len(sigma_range) == 2
    is_valid = is_range and 0 <= sigma_range[0] <= sigma_range[1] < math.inf
    require(is_valid, "noise_sigma", sigma_range, "a range (low, high) from 0 up")


def add_noise(image: Tensor, sigma_range: tuple[float, float], generator: torch.Generator | None) -> Tensor:
    low, high = sigma_range
    if high == 0:
        return image
    device = generator.device if generator else image.device
    sigma = low + (high - low) * torch.rand(len(image), 1, 1, 1, generator=generator, device=device)
    return image + (sigma * torch.randn(image.shape, generator=generator, device=device)).to(image)


def masked_mean(values: Tensor, valid: Tensor) -> Tensor:
    return (values * valid).mean() / valid.mean().clamp_min(1e-6)
