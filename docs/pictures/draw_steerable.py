"""Draw the pictures of docs/steerable.md: python docs/pictures/draw_steerable.py"""

import math
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure
from skimage import data

from steadyframe.steerable import DynamicSteerableConv2d, Frame, Pose


def show_signed(axes: plt.Axes, taps: torch.Tensor, limit: float | None = None) -> None:
    limit = limit or float(taps.abs().max())
    axes.imshow(taps, cmap="RdBu_r", vmin=-limit, vmax=limit)
    axes.set(xticks=[], yticks=[])


def atoms() -> Figure:
    frames = {name: Frame.named(name, 3) for name in ("pixel", "gaussian", "framelet", "monomial", "orthogonal")}
    frames["gauss-hermite"] = Frame.named("gauss-hermite", 7, order=3)
    figure, grid = plt.subplots(len(frames), 16, figsize=(10, 3.6), layout="constrained")
    for row, (name, frame) in zip(grid, frames.items(), strict=True):
        row[0].set_ylabel(name, rotation=0, ha="right", va="center")
        for axes, atom in zip(row, frame.atoms, strict=False):
            show_signed(axes, atom)
        for axes in row[len(frame.atoms) :]:
            axes.set_axis_off()
    return figure


def steering() -> Figure:
    size = 31
    options = {"sigma": 3.5, "group": "general-linear", "aperture": (0.7, 1.4), "pose": "supplied"}
    layer = DynamicSteerableConv2d(1, 1, size, bias=False, **options)
    layer.weight[0, 0] = torch.tensor([0.0, 0.6, 0.0, 1.0, 0.0, 0.0])
    impulse = torch.zeros(1, size, size)
    impulse[0, size // 2, size // 2] = 1
    rows = {
        "angle_rad": np.linspace(0, math.pi, 7),
        "scale": np.geomspace(1 / 1.5, 1.5, 7),
        "stretch": np.geomspace(1 / 1.5, 1.5, 7),
        "aperture": np.geomspace(1 / 1.4, 1.4, 7),
    }
    figure, grid = plt.subplots(len(rows), 7, figsize=(8.4, 5.2), layout="constrained")
    for row, (name, values) in zip(grid, rows.items(), strict=True):
        row[0].set_ylabel(name, rotation=0, ha="right", va="center")
        for axes, value in zip(row, values.tolist(), strict=True):
            pose = Pose(stretch_angle_rad=math.pi / 4, **{name: value})
            show_signed(axes, layer(impulse, pose)[0].flip(0, 1))  # an impulse response is the kernel, mirrored
            axes.set_title(f"{value:.2f}", fontsize=9)
    return figure


def pose_map() -> Figure:
    image = torch.from_numpy(data.coins()).float()[None, None, 90:235, 10:245] / 255
    layer = DynamicSteerableConv2d(1, 1, 9, padding_mode="reflect", bias=False, sigma=1.3, pose="equivariant")
    layer.weight[0, 0] = torch.tensor([0.0, 1.0, 0.0, 0.0, 0.0, 0.0])
    response, angle = layer(image)[0, 0].abs(), layer.estimate_pose(image).angle_rad[0, 0]
    strength = (response / response.quantile(0.98)).clamp(max=1)
    hue = angle / (2 * math.pi) % 1

    figure, (left, middle, right) = plt.subplots(1, 3, figsize=(12, 2.8), layout="constrained")
    left.imshow(layer(image, Pose())[0, 0].abs(), cmap="gray")
    middle.imshow(response, cmap="gray")
    right.imshow(hsv_to_rgb(torch.stack([hue, strength, torch.maximum(image[0, 0], strength)], dim=-1)))
    titles = ["one edge filter, held upright", "the same filter, steered", "its angle, as hue over the image"]
    for axes, title in zip((left, middle, right), titles, strict=True):
        axes.set_title(title)
        axes.set_axis_off()
    return figure


if __name__ == "__main__":
    torch.manual_seed(0)
    with torch.no_grad():
        for name, draw in {"atoms": atoms, "steering": steering, "pose": pose_map}.items():
            draw().savefig(Path(__file__).with_name(f"steerable-{name}.png"), dpi=90)
