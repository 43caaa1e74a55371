"""Fill a template into one HTML file that needs nothing else."""

import base64
from pathlib import Path

import cv2
import jinja2
import numpy as np
from numpy.typing import NDArray

from steadyframe.errors import require
from steadyframe.storage import check_output, write_file

# Colour at full resolution, and a high quality: compression must not add flicker or hide it.
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 92, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]


def check_report(path: Path, *, force: bool) -> None:
    """No input ends in .html, so this also keeps a report from replacing one."""
    require(path.suffix.lower() in (".html", ".htm"), "report", str(path), "a name that ends in .html")
    check_output(path, force=force)


def write_html(path: Path, template: str, **values: object) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("steadyframe.report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    write_file(path, environment.get_template(template).render(values).encode(errors="replace"))


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def jpeg_url(picture: NDArray[np.uint8]) -> str:
    return data_url(cv2.imencode(".jpg", picture[..., ::-1], _JPEG)[1].tobytes(), "jpeg")
