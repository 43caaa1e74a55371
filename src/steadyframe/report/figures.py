"""The report's pictures."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from steadyframe.report.preview import Preview

if TYPE_CHECKING:
    from steadyframe.training.result import CurvePoint

Picture = NDArray[np.uint8]

_SLICE_STRETCH = 4


def flicker_maps(preview: Preview) -> list[Picture]:
    colours, ceiling = matplotlib.colormaps["inferno"], preview.flicker_ceiling
    return [np.asarray(colours(panel.flicker / ceiling, bytes=True))[..., :3] for panel in preview.panels]


def slice_row(preview: Preview) -> int:
    """The row that flickers most in any panel, away from the edges."""
    by_row = np.max([panel.flicker.mean(1) for panel in preview.panels], axis=0)
    edge = len(by_row) // 8
    return edge + int(by_row[edge : len(by_row) - edge].argmax())


def time_slices(preview: Preview) -> list[Picture]:
    row = slice_row(preview)
    return [np.stack([frame[row] for frame in panel.frames]).repeat(_SLICE_STRETCH, 0) for panel in preview.panels]


def training_curve(curve: Sequence["CurvePoint"]) -> bytes:
    """A PNG file."""
    figure = Figure(figsize=(11, 2.7), dpi=140, layout="constrained")
    plots = {
        "Losses": {"reconstruction": [p.reconstruction for p in curve], "flicker": [p.regularization for p in curve]},
        "Net reduction, held out": {"net": [p.net_reduction for p in curve]},
        "Kept, held out": {"detail": [p.detail for p in curve], "agreement": [p.agreement or np.nan for p in curve]},
        "Strength (alpha)": {"alpha": [p.alpha for p in curve]},
    }
    for axes, (title, lines) in zip(figure.subplots(1, len(plots)), plots.items(), strict=True):
        for label, values in lines.items():
            axes.plot([point.step for point in curve], values, marker=".", label=label)
        axes.set_title(title, fontsize=10, loc="left")
        axes.set_xlabel("step")
        axes.spines[["top", "right"]].set_visible(False)
        if len(lines) > 1:
            axes.legend(frameon=False, fontsize=8)
    if any(point.reconstruction > 0 for point in curve):
        figure.axes[0].set_yscale("log")
    return as_png(figure)


def as_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()
