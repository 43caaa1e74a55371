"""A contest of `steadyframe reproduce`, with the dynamic layers compiled, and for digits with e2cnn as a peer.

It needs a C++ compiler and `pip install e2cnn` (Weiler and Cesa 2019). A stopped run goes on where it was.
"""

from pathlib import Path
from typing import ClassVar

import typer
from e2cnn import gspaces
from e2cnn import nn as enn
from torch import nn

from steadyframe.cluster import Cluster
from steadyframe.experiments import reproduce
from steadyframe.experiments.contests.digits import Digits
from steadyframe.progress import ignore
from steadyframe.steerable import DynamicSteerableConv2d

ROTATIONS = 8


class Classifier(nn.Module):
    """The contest's own, with `width` channels at first. They are regular fields, pooled over rotations at the end."""

    def __init__(self, width: int) -> None:
        super().__init__()
        space = gspaces.Rot2dOnR2(ROTATIONS)
        fields, layers = enn.FieldType(space, [space.trivial_repr]), []
        for index, factor in enumerate((1, 2, 2, 4, 4)):
            inputs, fields = fields, enn.FieldType(space, [space.regular_repr] * (factor * width // ROTATIONS))
            layers += [enn.R2Conv(inputs, fields, 5, 2, bias=False), enn.InnerBatchNorm(fields), enn.ReLU(fields)]
            layers += [enn.PointwiseAvgPool(fields, 2)] if index in (0, 2) else []
        self.features, self.last = enn.SequentialModule(*layers, enn.GroupPooling(fields)), nn.Linear(len(fields), 10)

    def forward(self, x):
        if not self.training:  # e2cnn expands its filters only on leaving train mode, and the weights have moved since
            self.train().eval()
        return self.last(self.features(enn.GeometricTensor(x, self.features.in_type)).tensor.mean((2, 3)))

    def to(self, device, memory_format):
        """Its batch norm has five axes, which channels-last does not fit."""
        return super().to(device)


class DigitsWithPeer(Digits):
    """The peer has the channels of the widest plain network, and with its shared filters the rate of the others."""

    challengers: ClassVar = {**Digits.challengers, "e2cnn": enn.R2Conv}

    def network(self, layer, width):
        return Classifier(self.scale.widths[-1]) if layer is enn.R2Conv else super().network(layer, width)


def compiled(contest: type) -> type:
    class Compiled(contest):
        def task(self, arm, seed, device):
            task = super().task(arm, seed, device)
            if any(isinstance(layer, DynamicSteerableConv2d) for layer in task.model.modules()):
                task.model.compile()
                task.loss().backward()  # so that compiling is not counted as training
            return task

    return Compiled


def main(name: str, data: Path, out: Path, seeds: int | None = None) -> None:
    reproduce.EXPERIMENTS[name] = compiled(DigitsWithPeer if name == "digits" else reproduce.EXPERIMENTS[name])
    options = {"cluster": Cluster(), "device": None, "dry_run": False, "on_progress": ignore}
    print(reproduce.reproduce(name, out, scale="small", data=data, seeds=seeds, **options))


if __name__ == "__main__":
    typer.run(main)
