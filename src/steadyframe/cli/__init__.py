"""The command line. Commands import torch only when they run, so that --help is quick."""

import sys
from importlib import metadata
from typing import Annotated

import typer

from steadyframe.cli import deflicker, demo, export, measure, reproduce, run, stabilize, sweep
from steadyframe.cli.rewriting import rewritten

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (demo.demo, measure.measure, stabilize.stabilize, run.run, deflicker.deflicker, export.export):
    app.command()(command)
app.command()(sweep.sweep)
app.command()(reproduce.reproduce)


def _show_version(asked: bool) -> None:
    if asked:
        print(metadata.version("steadyframe"))
        raise typer.Exit


@app.callback()
def _steadyframe(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Measure an image model's flicker, train it out from stills, and run the result on video."""


def main(arguments: list[str] | None = None) -> None:
    app(rewritten(sys.argv[1:] if arguments is None else arguments), prog_name="steadyframe")
