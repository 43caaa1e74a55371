"""What trials of several experiments report: flicker, smoothness and pictures."""

import base64
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from steadyframe.image.correspondence import nudged
from steadyframe.image.flow import pull
from steadyframe.image.tensors import from_batch, to_batch
from steadyframe.losses.single_frame_loss import ImageFunction
from steadyframe.media.clip import DEFAULT_RATE
from steadyframe.metrics.smoothness import FastChange, smoothness
from steadyframe.metrics.survey import NUDGES
from steadyframe.report.figures import as_png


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


def smoothness_of(clips: Iterable[tuple[Tensor, Tensor]]) -> float:
    """The first paper's smoothness, over pairs of (reference, output), each (T, C, H, W)."""
    changes = [FastChange(float(DEFAULT_RATE)) for _ in range(2)]
    for pair in clips:
        for change, clip in zip(changes, pair, strict=True):
            for index, frame in enumerate(from_batch(clip)):
                change.add(frame, new_shot=index == 0)
    return smoothness(*changes)


def picture_grid(rows: Mapping[str, Sequence[Tensor]], titles: Sequence[str] = ()) -> str:
    """Labelled rows of (C, H, W) images as a PNG in base64. RGB is in 0..1, and one channel is scaled to fit."""
    width = max(map(len, rows.values()))
    figure = Figure(figsize=(1.5 * width + 0.4, 1.5 * len(rows) + 0.3), dpi=100, layout="constrained")
    grid = figure.subplots(len(rows), width, squeeze=False, subplot_kw={"xticks": [], "yticks": [], "frame_on": False})
    for line, (label, images) in zip(grid, rows.items(), strict=True):
        line[0].set_ylabel(label, fontsize=8)
        for axes, image in zip(line, images, strict=False):
            shown = image[0] if len(image) == 1 else image.clamp(0, 1).permute(1, 2, 0)
            axes.imshow(shown.cpu().numpy(), cmap="gray")
    for axes, title in zip(grid[0], titles, strict=False):
        axes.set_title(title, fontsize=8)
    return base64.b64encode(as_png(figure)).decode()


def angle_as_hue(angle_rad: Tensor, strength: Tensor) -> Tensor:
    """(H, W) maps to an RGB image, which is dark where the strength is low."""
    wheel = 0.5 + 0.5 * torch.cos(angle_rad - torch.arange(3).to(angle_rad)[:, None, None] * 2 * torch.pi / 3)
    return wheel * (strength / strength.quantile(0.98).clamp_min(1e-9)).clamp(max=1)
