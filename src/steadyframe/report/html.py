"""Fill a template into one HTML file that needs nothing else."""

import base64
from pathlib import Path

import jinja2

from steadyframe.storage import write_file


def write_html(path: Path, template: str, **values: object) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("steadyframe.report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    write_file(path, environment.get_template(template).render(values).encode(errors="replace"))


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
