"""How far the output of four untrained 5x5 layers moves when a photograph is turned, rounded or given noise.

    python benchmarks/steerable_stack.py [--photos FOLDER] [--seeds 5]

Patches turn about their centre pixel, and only its output is read, so that no output is interpolated. Errors are RMS,
in percent of the outputs' spread over the patches.
"""

import argparse
import functools
import math
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from steadyframe.experiments.datasets import TRAINING_PHOTOS, random_crop
from steadyframe.image.pixels import as_rgb
from steadyframe.image.tensors import to_batch
from steadyframe.media.images.stills import STILL_SUFFIXES, find_files, read_still
from steadyframe.steerable import DynamicSteerableConv2d

DEPTH, WIDTH, KERNEL, PATCHES = 4, 16, 5, 400
SEEN_PX = DEPTH * (KERNEL - 1) + 1
DEGREES = (1, 17, 45)
Layer = Callable[..., nn.Module]
LAYERS: dict[str, Layer] = {
    "nn.Conv2d": nn.Conv2d,
    "free pose": DynamicSteerableConv2d,
    "equivariant pose": functools.partial(DynamicSteerableConv2d, pose="equivariant"),
}


def turned(patches: Tensor, degrees: float) -> Tensor:
    """Cut to what the stack's centre pixel sees."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    matrix = torch.tensor([[cos, -sin, 0], [sin, cos, 0]]) * (SEEN_PX - 1) / (patches.shape[-1] - 1)
    grid = F.affine_grid(matrix.expand(len(patches), 2, 3), [*patches.shape[:2], SEEN_PX, SEEN_PX], align_corners=True)
    return F.grid_sample(patches, grid, "bicubic", align_corners=True)


def stack(layer: Layer, calibration: Tensor) -> nn.Module:
    network = nn.Sequential()
    for inputs in [calibration.shape[1], *[WIDTH] * (DEPTH - 1)]:
        network.extend([layer(inputs, WIDTH, KERNEL, padding=0), nn.BatchNorm2d(WIDTH, momentum=None), nn.ReLU()])
    network(calibration)
    return network.eval()


def errors(layer: Layer, patches: Tensor) -> Tensor:
    upright = turned(patches, 0)
    network = stack(layer, upright)
    with torch.autocast("cpu", torch.bfloat16):
        rounded = network(upright)
    noisy = network(upright + torch.randn_like(upright) / 255)
    changed, exact = [*(network(turned(patches, angle)) for angle in DEGREES), rounded, noisy], network(upright)
    return 100 * torch.stack([(output - exact).norm() for output in changed]) / (exact - exact.mean(0)).norm()


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--photos", type=Path, help="by default, the sample photographs")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()

    torch.manual_seed(0)
    paths = find_files(options.photos, suffixes=STILL_SUFFIXES)[:PATCHES] if options.photos else TRAINING_PHOTOS
    photos = [to_batch([as_rgb(read_still(path).frame.pixels)])[0] for path in paths]
    colour = torch.stack([random_crop(photos[n % len(photos)], 2 * SEEN_PX - 1) for n in range(PATCHES)])

    titles = ["Layer", "Input", *(f"{angle}°" for angle in DEGREES), "bfloat16", "Noise of 1/255"]
    print("|", " | ".join(titles), "|\n" + "|---" * len(titles) + "|")
    for name, layer in LAYERS.items():
        for kind, patches in {"grey": colour.mean(1, keepdim=True), "colour": colour}.items():
            mean = torch.stack([errors(layer, patches) for _ in range(options.seeds)]).mean(0)
            print(f"| {name} | {kind} |", " | ".join(f"{error:.1f}" for error in mean), "|", flush=True)


if __name__ == "__main__":
    main()
