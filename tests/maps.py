"""Small networks that give each kind of output, and flicker because they look through a strided layer."""

import torch
from torch import nn
from torch.nn import functional as F

from tests.networks import Aliasing


class Scores(nn.Module):
    """Scores for dark, reddish and bright pixels, and for any further classes that never win."""

    def __init__(self, count=3):
        super().__init__()
        self.texture, self.head = Aliasing().eval().texture, nn.Conv2d(6, count, 1)
        weights = torch.tensor([[-2.0, -2, -2, 1, 0, 0], [9, -5, -5, 0, 1, 0], [2, 2, 2, 0, 0, 1], *[[0] * 6] * count])
        self.head.weight.data = 2 * weights[:count, :, None, None]
        self.head.bias.data = 2 * torch.tensor([3.5, -1.5, -3.5, *[-9] * count])[:count]

    def forward(self, x):
        texture = F.interpolate(self.texture(x), scale_factor=4.0, mode="bilinear")
        return self.head(torch.cat([x, texture], 1))


class Logits(Scores):
    def __init__(self):
        super().__init__(6)


class Probabilities(Scores):
    def forward(self, x):
        return super().forward(x).softmax(1)


class Labels(Scores):
    def forward(self, x):
        return torch.tensor([0.0, 15, 16])[super().forward(x).argmax(1, keepdim=True)]


class Matte(Scores):
    def forward(self, x):
        scores = super().forward(x)
        return (2 * (scores[:, 2:] - scores[:, :1])).sigmoid()


class Depth(Scores):
    def __init__(self, unit=1):
        super().__init__()
        self.unit = unit

    def forward(self, x):
        return self.unit * (20 + 1.5 * super().forward(x)[:, :1])


class Light(Aliasing):
    def forward(self, x):
        return (4 * super().forward(x) - 2).exp()


class Rgba(nn.Module):
    def __init__(self):
        super().__init__()
        self.colour, self.alpha = Aliasing(), Matte()

    def forward(self, x):
        return torch.cat([self.colour(x), self.alpha(x)], 1)


class Then(nn.Module):
    """A network, and then a function of its output."""

    def __init__(self, network, function):
        super().__init__()
        self.network, self.function = network, function

    def forward(self, x):
        return self.function(self.network(x))
