"""The outer scale. No finite frame holds a Gaussian of every width, so a few widths are interpolated."""

import functools
import math
from dataclasses import dataclass

import torch
from torch import Tensor

from steadyframe.errors import SteadyframeError
from steadyframe.steerable.arguments import check_count
from steadyframe.steerable.frames import gauss_hermite


@dataclass(frozen=True)
class ApertureBank:
    """`size` apertures from `least` to `most`, at Chebyshev nodes in the logarithm, where interpolation errs least."""

    least: float
    most: float
    size: int

    def __post_init__(self) -> None:
        if not 0 < self.least < self.most < math.inf:
            raise SteadyframeError(f"aperture needs 0 < least < most, such as (0.7, 1.4), got {self.least, self.most}.")
        check_count("aperture_samples", self.size, least=2)

    def atoms(self, kernel_size: tuple[int, int], order: int, sigma: float) -> Tensor:
        """The frame at each node: (size, atoms, height, width). All windows have one sum, so a zoom keeps the gain."""
        frames = [gauss_hermite(kernel_size, order, sigma * math.exp(node)) for node in self._nodes()]
        gain = gauss_hermite(kernel_size, 0, sigma).sum()
        return torch.stack([frame * gain / frame[0].sum() for frame in frames])

    def log_aperture(self, position: Tensor) -> Tensor:
        """Map a network's output in -1..1 onto the range of log apertures."""
        low, high = math.log(self.least), math.log(self.most)
        return (low + high) / 2 + position * ((high - low) / 2)

    def interpolation_weights(self, log_aperture: Tensor) -> list[Tensor]:
        """The Lagrange weight of each node at these apertures. They sum to 1."""
        at = log_aperture.clamp(math.log(self.least), math.log(self.most))
        nodes = self._nodes()
        distances = [at - node for node in nodes]
        weights = []
        for n, node in enumerate(nodes):
            factors = [distances[other] / (node - nodes[other]) for other in range(self.size) if other != n]
            weights.append(functools.reduce(torch.mul, factors))
        return weights

    def _nodes(self) -> list[float]:
        low, high = math.log(self.least), math.log(self.most)
        return [(low + high - (high - low) * math.cos(math.pi * (n + 0.5) / self.size)) / 2 for n in range(self.size)]
