"""The report on a model: before and after, where it flickers, and the figures."""

from pathlib import Path
from typing import TYPE_CHECKING

import cv2

from steadyframe.errors import require
from steadyframe.report.html import data_url, write_html
from steadyframe.report.preview import Preview
from steadyframe.storage import check_output

if TYPE_CHECKING:
    from numpy import uint8
    from numpy.typing import NDArray

    from steadyframe.metrics.measurement import Measurement
    from steadyframe.training.record import Training

# Colour at full resolution, and a high quality: compression must not add flicker or hide it.
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 92, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]


def check_report(path: Path, *, force: bool) -> None:
    """No input ends in .html, so this also keeps a report from replacing one."""
    require(path.suffix.lower() in (".html", ".htm"), "report", str(path), "a name that ends in .html")
    check_output(path, force=force)


def write_report(
    path: Path, title: str, preview: Preview, measurement: "Measurement", training: "Training | None" = None
) -> None:
    from steadyframe.report import figures  # matplotlib takes most of a second to import

    height, width = preview.panels[0].flicker.shape
    write_html(
        path,
        "model.html",
        title=title,
        preview=preview,
        width=width,
        height=height,
        frames=[[_embedded(frame) for frame in panel.frames] for panel in preview.panels],
        maps=[_embedded(picture) for picture in figures.flicker_maps(preview)],
        slices=[_embedded(picture) for picture in figures.time_slices(preview)],
        row=figures.slice_row(preview),
        measurement=measurement,
        headline=measurement.comparison.rows() if measurement.comparison else [],
        training=training,
        curve=training and data_url(figures.training_curve(training.curve), "png"),
    )


def _embedded(picture: "NDArray[uint8]") -> str:
    return data_url(cv2.imencode(".jpg", picture[..., ::-1], _JPEG)[1].tobytes(), "jpeg")
