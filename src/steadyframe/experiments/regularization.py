"""What the first paper's two applications share: the network, the data's layout, the arms and the claims."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from steadyframe.experiments.claims import Claim, Conclusions, exceeds, is_below, lookup, ratio_is
from steadyframe.experiments.experiment import Scale
from steadyframe.studies import protocol
from steadyframe.studies.plot import trade_off
from steadyframe.studies.summary import Row, Spread
from steadyframe.studies.trial import Arm

CLAIMED_ALPHA = protocol.ALPHAS[5]
"""Where the regularizer weighs 8 times the main loss. It is fixed, so that no alpha is picked on the test clips."""
_SHOWN: tuple[Arm, ...] = (protocol.CONTROLS[0], {"method": "transform-invariance", "alpha": CLAIMED_ALPHA})


@dataclass(frozen=True, kw_only=True)
class RegularizationScale(Scale):
    alphas: tuple[float, ...]
    crop_px: int
    width: int
    test_frames: int
    test_clips: int
    rate: float = 3e-3

    def arms(self) -> list[Arm]:
        return protocol.arms(protocol.METHODS, self.alphas, controls=True)


SCALES = {
    "smoke": RegularizationScale(
        steps=3, seeds=1, alphas=(CLAIMED_ALPHA,), crop_px=32, batch=2, width=4, test_frames=4, test_clips=1
    ),
    "small": RegularizationScale(
        steps=600, seeds=5, alphas=protocol.ALPHAS[2:9:3], crop_px=48, batch=8, width=8, test_frames=16, test_clips=6
    ),
    "paper": RegularizationScale(
        steps=50_000, seeds=10, alphas=protocol.ALPHAS, crop_px=128, batch=16, width=32, test_frames=64, test_clips=50
    ),
}


def conv_block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


class EncoderDecoder(nn.Module):
    """Three levels of pooling, with skips. Sides are multiples of 8. At a width of 32 it has 1.55 million weights."""

    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        super().__init__()
        widths = [width * 2**level for level in range(4)]
        self.first = conv_block(inputs, width)
        pairs = list(itertools.pairwise(widths))
        self.down = nn.ModuleList(nn.Sequential(nn.MaxPool2d(2), conv_block(a, b), conv_block(b, b)) for a, b in pairs)
        self.up = nn.ModuleList(conv_block(b, a) for a, b in reversed(pairs))
        self.last = nn.Conv2d(width, outputs, 3, padding=1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, x: Tensor) -> Tensor:
        levels = [self.first(x)]
        for down in self.down:
            levels.append(down(levels[-1]))
        x = levels.pop()
        for up in self.up:
            x = F.interpolate(up(x), scale_factor=2.0) + levels.pop()
        return self.last(x)


def caption(arm: Arm, seed: int) -> str | None:
    """The caption of a trial's pictures, or None if the report leaves them out."""
    return str(arm["method"]) if seed == 0 and arm in _SHOWN else None


def conclude(rows: Sequence[Row], *, title: str, material: str, method: str, baseline: str) -> Conclusions:
    """`baseline` names the answer that needs no network, whose PSNR each trial reports as baseline_psnr_db."""
    smooth, flicker, psnr, cost = (lookup(rows, name) for name in ("smoothness", "flicker", "psnr_db", "step_ms"))
    floor, unknown = rows[0].figures["baseline_psnr_db"].mean, "not in the supplement"

    def claimed(name: str) -> Spread | None:
        return smooth(method=name, alpha=CLAIMED_ALPHA)

    claims: list[Claim] = [
        exceeds(f"{name} is smoother than plain training", unknown, claimed(name), smooth(method="plain"))
        for name in protocol.METHODS
    ]
    invariance = "transform-invariance"
    claims += [
        is_below(
            f"{invariance} flickers less than plain training (%)",
            "not measured",
            flicker(method=invariance, alpha=CLAIMED_ALPHA),
            flicker(method="plain"),
        ),
        exceeds("A warp smooths more than noise", unknown, claimed("stability"), claimed("stability-noise")),
        is_below(
            f"Augmentation smooths less than {invariance}", unknown, smooth(method="augmentation"), claimed(invariance)
        ),
        exceeds(
            f"{invariance} raises PSNR (dB)",
            unknown,
            psnr(method=invariance, alpha=CLAIMED_ALPHA),
            psnr(method="plain"),
        ),
        exceeds(f"Plain training beats {baseline} (dB)", unknown, psnr(method="plain"), Spread(floor, 0, 1)),
    ]
    claims += [
        ratio_is(
            f"A step of {name} costs what it did in the paper (ms)",
            f"{times} plain steps, for HDR",
            cost(method=name, alpha=CLAIMED_ALPHA),
            cost(method="plain"),
            times,
        )
        for name, times in {"sparse-jacobian": 1.92, invariance: 1.99}.items()
    ]
    return Conclusions(
        title=title,
        material=material,
        method=f"{method} A smoothness of 1 is as smooth as the truth, and fading raises it too, so read it beside "
        "PSNR and contrast. It also counts real motion as change. Flicker does not: it is the equivariance error, in "
        f"percent of the output. Claims are judged at alpha {CLAIMED_ALPHA:.3f}.",
        claims=claims,
        plot=trade_off(rows, fidelity="psnr_db", steadiness="smoothness", floor=(baseline, floor)),
    )
