"""The command line. Commands import torch only when they run, so that --help is quick."""

import importlib.util
import os
import sys
from importlib import metadata
from typing import Annotated

import typer

from steadyframe.cli import app, deflicker, demo, export, measure, reproduce, run, stabilize, sweep
from steadyframe.cli.parsing import Command

commands = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (demo.demo, measure.measure, stabilize.stabilize, run.run, deflicker.deflicker, export.export):
    commands.command(cls=Command)(command)
commands.command()(app.app)
commands.command(cls=Command)(sweep.sweep)
commands.command()(reproduce.reproduce)


def _show_version(asked: bool) -> None:
    if asked:
        print(metadata.version("steadyframe"))
        raise typer.Exit


@commands.callback()
def _steadyframe(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Measure an image model's flicker, train it out from stills, and run the result on video."""


def main(arguments: list[str] | None = None) -> None:
    """Given no arguments, Typer reads them itself, and expands wildcards on Windows."""
    # torch's threads otherwise spin while they wait for each other, and beside one busy program a step can take fifty
    # times as long. OpenMP reads this when torch is imported.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    program = sys.modules["__main__"]
    if program.__spec__ and program.__spec__.name == "__main__":
        # Windows's steadyframe.exe is a zip file. Further processes start by this name, which would not find it.
        program.__spec__ = importlib.util.find_spec("steadyframe.__main__")
    commands(arguments, prog_name="steadyframe")
