"""Small networks of the kinds that users bring."""

import torch
from torch import nn
from torch.nn import functional as F


class Aliasing(nn.Module):
    """Adds texture through a strided layer, so it flickers. Sides are multiples of 4."""

    def __init__(self):
        super().__init__()
        with torch.random.fork_rng([]):
            torch.manual_seed(1)
            self.texture = nn.Sequential(
                nn.Conv2d(3, 12, 3, 4, 1), nn.BatchNorm2d(12), nn.Tanh(), nn.Dropout(0.3), nn.Conv2d(12, 3, 3, 1, 1)
            )
            self.tone = nn.Conv2d(3, 3, 5, padding=2, padding_mode="replicate")
        with torch.no_grad():
            first = self.texture[0].weight
            first.copy_(40 * (first - first.mean((2, 3), keepdim=True)))
            self.tone.weight.mul_(0.1)

    def forward(self, x):
        return 0.8 * x + self.tone(x) + 0.1 + 0.3 * F.interpolate(self.texture(x), scale_factor=4.0, mode="bilinear")


class Colorizing(Aliasing):
    """Keeps the brightness, and invents colours that flicker. Some real ones take their grey in three channels."""

    def __init__(self, channels, strength):
        super().__init__()
        self.entry = nn.Conv2d(channels, 1, 1, bias=False).requires_grad_(False)
        self.entry.weight.fill_(1 / channels)
        self.strength = strength

    def forward(self, x):
        grey = self.entry(x).expand(-1, 3, -1, -1)
        texture = F.interpolate(self.texture(grey), scale_factor=4.0, mode="bilinear")
        colour = self.strength * texture + 3 * self.tone(grey)
        return grey + 0.2 * (colour - colour.mean(1, keepdim=True))


class Gain(nn.Module):
    """Pointwise, so it cannot flicker."""

    def __init__(self, gain=1.0, offset=0.0):
        super().__init__()
        self.gain, self.offset = nn.Parameter(torch.tensor(gain)), nn.Parameter(torch.tensor(offset))

    def forward(self, x):
        return self.gain * x + self.offset


class Upscaler(nn.Module):
    def __init__(self):
        super().__init__()
        self.detail = nn.Sequential(nn.Conv2d(3, 12, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, x):
        return F.interpolate(x, scale_factor=2, mode="bilinear") + 0.3 * self.detail(x)


class Broken(nn.Module):
    def forward(self, x):
        raise KeyError("the user's own mistake")


class Recording(Aliasing):
    """Makes tensors as it runs, and holds one that is no buffer. Tracing records their device."""

    def __init__(self):
        super().__init__()
        self.tint = torch.tensor([1.0, 0.9, 0.8])[:, None, None]

    def forward(self, x):
        lift = torch.linspace(0, 0.05, 3, device=x.device)[:, None, None]
        return super().forward(x.to(torch.float32)) * self.tint.to(x.device) + lift


class Lambda(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)
