"""The second paper's Table 2: CIFAR-10 classifiers whose filters are learned on pixels or on frames."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from steadyframe.errors import SteadyframeError
from steadyframe.experiments.claims import Claim, Conclusions, exceeds, is_below, lookup, ratio_is
from steadyframe.experiments.datasets import random_crop
from steadyframe.experiments.experiment import Experiment, Scale, TrainingTask, best_tuned, warm_up_and_decay
from steadyframe.models.devices import has_bfloat16
from steadyframe.steerable import to_frames
from steadyframe.studies.plot import bars
from steadyframe.studies.summary import Row
from steadyframe.studies.trial import Arm, Findings

_RECORD = 1 + 3 * 32 * 32  # bytes: a label and an image
_PAPER_RATE = 0.1
_FRAMES = {"image frame": ("gaussian", "framelet"), "naive frame": "monomial", "orthogonal": "orthogonal"}
_TABLE_2 = {  # errors in percent: pixel, image frame, naive frame
    "ResNet-20": (7.85, 7.61, 8.97),
    "ResNet-56": (6.68, 6.08, 7.30),
    "ResNet-110": (5.84, 5.34, 6.96),
    "DenseNet-40": (5.28, 4.99, 6.39),
    "DenseNet-100": (4.16, 3.78, 5.21),
}

_CLASSES = 10
_GROWTH = 12


def resnet(depth: int) -> nn.Module:
    """Pre-activation, without bottlenecks (He et al. 2016)."""
    widths = [16] + [width for width in (16, 32, 64) for _ in range((depth - 2) // 6)]
    return _classifier([_ResidualBlock(inputs, outputs) for inputs, outputs in itertools.pairwise(widths)], 64)


def densenet(depth: int) -> nn.Module:
    """With a growth rate of 12, and neither bottlenecks nor compression (Huang et al. 2016)."""
    layers: list[nn.Module] = []
    width = 16
    for block in range(3):
        if block:
            layers += [_preactivated(width, width, size=1), nn.AvgPool2d(2)]
        for _ in range((depth - 4) // 3):
            layers.append(_DenseLayer(width))
            width += _GROWTH
    return _classifier(layers, width)


class _ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.added, self.stride = outputs - inputs, outputs // inputs
        self.branch = nn.Sequential(_preactivated(inputs, outputs, stride=self.stride), _preactivated(outputs, outputs))

    def forward(self, x: Tensor) -> Tensor:
        shortcut = F.pad(F.avg_pool2d(x, self.stride), (0, 0, 0, 0, 0, self.added)) if self.added else x
        return self.branch(x) + shortcut


class _DenseLayer(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.branch = _preactivated(inputs, _GROWTH)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.branch(x)], 1)


def _classifier(body: list[nn.Module], width: int) -> nn.Module:
    head = [nn.BatchNorm2d(width), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, _CLASSES)]
    return nn.Sequential(_convolution(3, 16, 3, 1), *body, *head)


def _preactivated(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU(inplace=True), _convolution(inputs, outputs, size, stride))


def _convolution(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
    return convolution


NETWORKS: dict[str, Callable[[], nn.Module]] = {
    **{f"ResNet-{depth}": functools.partial(resnet, depth) for depth in (20, 56, 110)},
    **{f"DenseNet-{depth}": functools.partial(densenet, depth) for depth in (40, 100)},
}


@dataclass(frozen=True, kw_only=True)
class CifarScale(Scale):
    networks: tuple[str, ...]
    pixel_rates: tuple[float, ...]
    judged_images: int
    stepped_rate: bool = False


_SCALES = {
    "smoke": CifarScale(steps=1, seeds=1, networks=tuple(NETWORKS), pixel_rates=(0.1,), batch=2, judged_images=4),
    "small": CifarScale(
        steps=8000, seeds=3, networks=("ResNet-20",), pixel_rates=(0.1,), batch=64, judged_images=10_000
    ),
    "paper": CifarScale(
        steps=164 * 50_000 // 64,
        seeds=3,
        networks=tuple(NETWORKS),
        pixel_rates=(0.03, 0.1, 0.3),
        batch=64,
        judged_images=10_000,
        stepped_rate=True,
    ),
}


class Cifar(Experiment):
    scale: CifarScale

    def __init__(self, scale: str, data: Path | None) -> None:
        layout = "the binary version of CIFAR-10: data_batch_1.bin onward, and test_batch.bin"
        if data is None:
            raise SteadyframeError(f"cifar needs --data, a folder with {layout}.")
        self.scale = _SCALES[scale]
        self.set_up = 3 if scale == "small" else 2
        folder = data / "cifar-10-batches-bin" if (data / "cifar-10-batches-bin").is_dir() else data
        self.files = (*sorted(folder.glob("data_batch_*.bin")), folder / "test_batch.bin")
        if len(self.files) < 2 or not self.files[-1].is_file():
            raise SteadyframeError(f"{data} does not hold {layout}. Give the folder that does.")
        for path in self.files:
            if path.stat().st_size % _RECORD or path.stat().st_size < 10 * _RECORD:
                raise SteadyframeError(f"{path} is cut short, or is no CIFAR-10 batch. Download it again.")

    def arms(self) -> list[Arm]:
        bases = [*(("pixel", rate) for rate in self.scale.pixel_rates), *((name, _PAPER_RATE) for name in _FRAMES)]
        pairs = itertools.product(self.scale.networks, bases)
        return [{"network": network, "basis": basis, "rate": rate} for network, (basis, rate) in pairs]

    def task(self, arm: Arm, seed: int, device: torch.device) -> TrainingTask:
        scale, (images, labels), test = self.scale, _read(self.files[:-1]), _read(self.files[-1:])
        trained = len(labels) - len(labels) // 10
        model = NETWORKS[str(arm["network"])]()
        if arm["basis"] != "pixel":
            model = to_frames(model, frame=_FRAMES[str(arm["basis"])])
        model.to(device)

        def logits(batch: Tensor) -> Tensor:
            with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
                return model(batch.to(device, memory_format=torch.channels_last)).float()

        def loss() -> Tensor:
            chosen = torch.randint(trained, (scale.batch,))
            crops = [random_crop(image, 32) for image in F.pad(_standardized(images[chosen]), (4,) * 4)]
            return F.cross_entropy(logits(torch.stack(crops)), labels[chosen].to(device))

        def error(images: Tensor, labels: Tensor) -> float:
            guesses = [logits(_standardized(some)).argmax(1).cpu() for some in images[: scale.judged_images].split(100)]
            return 100 * float((torch.cat(guesses) != labels[: scale.judged_images]).float().mean())

        parts = {
            "error": test,
            "validation_error": (images[trained:], labels[trained:]),
            "training_error": (images[:trained], labels[:trained]),
        }
        return TrainingTask(
            model=model,
            optimizer=torch.optim.SGD(model.parameters(), float(arm["rate"]), momentum=0.9, weight_decay=1e-4),
            loss=loss,
            evaluate=lambda: Findings({name: error(*part) for name, part in parts.items()}),
            schedule=_stepped if scale.stepped_rate else warm_up_and_decay,
        )

    def conclude(self, rows: list[Row]) -> Conclusions:
        count = sum(path.stat().st_size for path in self.files[:-1]) // _RECORD
        is_tuned = len(self.scale.pixel_rates) > 1
        tuning = " Pixels are also tried at other rates, and the validation images choose among those."
        return Conclusions(
            title="CIFAR-10 on frames",
            material=f"{count} training images of CIFAR-10 (Krizhevsky 2009), of which a tenth is for validation.",
            method="Errors are in percent. Every basis starts from the same filters and trains by SGD at the paper's "
            f"rate.{tuning if is_tuned else ''}",
            claims=[claim for network in self.scale.networks for claim in _claims(rows, network, is_tuned)],
            plot=bars(rows, "error"),
        )


def _claims(rows: list[Row], network: str, is_tuned: bool) -> list[Claim]:
    error, cost = (functools.partial(lookup(rows, name), network=network) for name in ("error", "step_ms"))
    pixel, image, naive = _TABLE_2[network]
    plain, framed = error(basis="pixel", rate=_PAPER_RATE), error(basis="image frame")
    claims = [
        is_below(f"{network}: the image frame beats pixels", f"{image} against {pixel}", framed, plain),
        exceeds(
            f"{network}: the naive frame loses to pixels", f"{naive} against {pixel}", error(basis="naive frame"), plain
        ),
        exceeds(f"{network}: orthogonal polynomials lose to pixels", "by about 3", error(basis="orthogonal"), plain),
        ratio_is(
            f"{network}: a step on a frame costs the same (ms)",
            "the same",
            cost(basis="image frame"),
            cost(basis="pixel", rate=_PAPER_RATE),
            1,
        ),
    ]
    if is_tuned:
        tuned = lookup(best_tuned(rows, "validation_error"), "error")(network=network, basis="pixel")
        claims.insert(1, is_below(f"{network}: it also beats pixels at their best rate", "not tested", framed, tuned))
    return claims


@functools.lru_cache(maxsize=2)
def _read(files: tuple[Path, ...]) -> tuple[Tensor, Tensor]:
    records = torch.from_numpy(np.concatenate([np.fromfile(path, np.uint8) for path in files])).view(-1, _RECORD)
    return records[:, 1:].unflatten(1, (3, 32, 32)), records[:, 0].long()


def _standardized(images: Tensor) -> Tensor:
    return (images - 121.0) / 64


def _stepped(done: float) -> float:
    """The paper's schedule of the learning rate."""
    return 1 if done < 0.5 else 0.1 if done < 0.75 else 0.01
