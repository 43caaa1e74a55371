"""What the first paper's two applications share: the network, the data's layout, the arms and the claims."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from steadyframe.errors import SteadyframeError
from steadyframe.experiments.claims import exceeds, is_below, lookup, ratio_is
from steadyframe.experiments.page import Claim, Conclusions
from steadyframe.experiments.parts import block
from steadyframe.image.correspondence import nudged
from steadyframe.image.flow import pull
from steadyframe.image.tensors import from_batch, to_batch
from steadyframe.losses.single_frame_loss import ImageFunction
from steadyframe.media.clip import DEFAULT_RATE
from steadyframe.metrics.smoothness import FastChange, smoothness
from steadyframe.metrics.survey import NUDGES
from steadyframe.studies import protocol
from steadyframe.studies.plot import trade_off
from steadyframe.studies.summary import Row, Spread
from steadyframe.studies.trial import Arm

CLAIMED_ALPHA = protocol.ALPHAS[5]
"""Claims are judged at this strength, a ratio of 8, so that none is picked for how it did on the test clips."""
_SHOWN: tuple[Arm, ...] = (protocol.CONTROLS[0], {"method": "transform-invariance", "alpha": CLAIMED_ALPHA})


@dataclass(frozen=True, kw_only=True)
class Size:
    steps: int
    seeds: int
    alphas: tuple[float, ...]
    crop_px: int
    batch: int
    width: int
    test_frames: int
    test_clips: int
    rate: float = 3e-3

    def arms(self) -> list[Arm]:
        return protocol.arms(protocol.METHODS, self.alphas, controls=True)


SIZES = {
    "smoke": Size(steps=3, seeds=1, alphas=(CLAIMED_ALPHA,), crop_px=32, batch=2, width=4, test_frames=4, test_clips=1),
    "small": Size(
        steps=600, seeds=5, alphas=protocol.ALPHAS[2:9:3], crop_px=48, batch=8, width=8, test_frames=16, test_clips=6
    ),
    "paper": Size(
        steps=50_000, seeds=10, alphas=protocol.ALPHAS, crop_px=128, batch=16, width=32, test_frames=64, test_clips=50
    ),
}


class EncoderDecoder(nn.Module):
    """Three levels of pooling, with skips. Sides are multiples of 8. At a width of 32 it has 1.55 million weights."""

    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        super().__init__()
        widths = [width * 2**level for level in range(4)]
        self.first = block(inputs, width)
        pairs = list(itertools.pairwise(widths))
        self.down = nn.ModuleList(nn.Sequential(nn.MaxPool2d(2), block(a, b), block(b, b)) for a, b in pairs)
        self.up = nn.ModuleList(block(b, a) for a, b in reversed(pairs))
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


def split(folder: Path, images_in: Callable[[Path], list[Path]]) -> tuple[list[Path], list[Path]]:
    """The images of `train` and the folder `test` or `val`. With no such folders, a tenth of the images is the test."""
    if not folder.is_dir():
        raise SteadyframeError(f"The --data folder {folder} does not exist. Check the path.")
    tests = [folder / name for name in ("test", "val") if (folder / name).is_dir()]
    if (folder / "train").is_dir() and tests:
        training, test = images_in(folder / "train"), tests[:1]
    else:
        images = images_in(folder)
        training, test = [path for index, path in enumerate(images) if index % 10], images[::10]
    require_images(bool(training), folder)
    return training, test


def require_images(found: bool, folder: Path | None) -> None:
    if not found:
        raise SteadyframeError(
            f"{folder} has too few images: photographs for colorization, or .exr and .hdr files for hdr. Give a folder "
            "of two or more, or one that holds train and test folders."
        )


def caption(arm: Arm, seed: int) -> str | None:
    """None for the trials whose pictures the report leaves out."""
    return str(arm["method"]) if seed == 0 and arm in _SHOWN else None


def smoothness_of(clips: Iterable[tuple[Tensor, Tensor]]) -> float:
    """Over pairs of (reference, output), each (T, C, H, W)."""
    changes = [FastChange(float(DEFAULT_RATE)) for _ in range(2)]
    for pair in clips:
        for change, clip in zip(changes, pair, strict=True):
            for index, frame in enumerate(from_batch(clip)):
                change.add(frame, new_shot=index == 0)
    return smoothness(*changes)


def flicker_of(model: ImageFunction, stills: Iterable[Tensor], weigh: ImageFunction = torch.ones_like) -> float:
    """The RMS of f(T x) - T f(x), in percent of the output's. Unlike smoothness, it does not count real motion."""
    random, error, energy = np.random.default_rng(0), 0.0, 1e-12
    for still in stills:
        (output,) = from_batch(model(still))
        for nudge in NUDGES.values():
            pixels, motion = nudged(from_batch(still)[0], nudge, random)
            twin = to_batch([pixels]).to(still)
            (twin_output,), (weight,) = from_batch(model(twin)), from_batch(weigh(twin))
            weight = weight * motion.mask(twin_output)
            error += float((weight * np.square(twin_output - pull(output, motion.flow))).sum())
            energy += float((weight * np.square(twin_output)).sum())
    return 100 * math.sqrt(error / energy)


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
