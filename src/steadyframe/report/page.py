"""The report on a model or a filtered clip: before and after, where it flickers, and the figures."""

from pathlib import Path
from typing import TYPE_CHECKING

from steadyframe.report.html import data_url, jpeg_url, write_html
from steadyframe.report.preview import Preview

if TYPE_CHECKING:
    from steadyframe.metrics.measurement import Measurement
    from steadyframe.training.result import Training


def write_report(
    path: Path,
    title: str,
    preview: Preview,
    measurement: "Measurement | None" = None,
    training: "Training | None" = None,
    drift: dict[int, list[float]] | None = None,
) -> None:
    """`drift` has, for each gap in frames, a figure for each panel."""
    from steadyframe.report import figures  # matplotlib takes most of a second to import

    height, width = preview.panels[0].flicker.shape
    write_html(
        path,
        "report.html",
        title=title,
        preview=preview,
        labels=[panel.label for panel in preview.panels],
        legend=preview.legend,
        fps=preview.fps,
        width=width,
        height=height,
        frames=[[jpeg_url(frame) for frame in panel.frames] for panel in preview.panels],
        maps=[jpeg_url(picture) for picture in figures.flicker_maps(preview)],
        slices=[jpeg_url(picture) for picture in figures.time_slices(preview)],
        row=figures.slice_row(preview),
        measurement=measurement,
        headline=measurement.comparison.rows() if measurement and measurement.comparison else [],
        drift=drift,
        training=training,
        curve=training and data_url(figures.training_curve(training.curve), "png"),
    )
