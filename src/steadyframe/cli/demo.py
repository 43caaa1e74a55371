from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from steadyframe.cli import options, terminal

if TYPE_CHECKING:
    from steadyframe.training.plan import Plan


def demo(
    out: Annotated[Path, Option("--out", "-o", help="The folder to write.")] = Path("steadyframe-demo"),
    device: options.Device = None,
    force: options.Force = False,
    json: options.Json = False,
) -> None:
    """Steady a small style network, by training and with the filter, and write a report. Needs no download."""
    with terminal.working(terminal.on(device)) as on_progress:
        from steadyframe.demo.demo import run_demo

        def announce(plan: "Plan") -> None:
            terminal.say(f"Training for {plan.steps} steps, which will take about {plan.minutes:.1f} minutes here.")

        result = run_demo(out, device=device, force=force, on_start=announce, on_progress=on_progress)
    terminal.show(result, json)
