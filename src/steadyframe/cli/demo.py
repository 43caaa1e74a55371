from pathlib import Path
from typing import Annotated

from typer import Option

from steadyframe.cli import options, terminal


def demo(
    out: Annotated[Path, Option("--out", "-o", help="The folder to write.")] = Path("steadyframe-demo"),
    device: options.Device = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Steady a small style network, by training and with the filter, and write a report. Needs no download."""
    with terminal.working(terminal.on(device)) as on_progress:
        from steadyframe.demo.demo import run_demo

        result = run_demo(out, device=device, force=force, on_progress=on_progress)
    terminal.show(result, json)
