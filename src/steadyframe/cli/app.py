import signal
from contextlib import ExitStack, suppress
from typing import Annotated

from typer import Argument, Option

from steadyframe.cli import options, terminal
from steadyframe.errors import import_extra, require


def app(
    models: Annotated[
        list[str] | None, Argument(metavar="[MODEL]...", help="Models to offer on the page, named as for run.")
    ] = None,
    port: Annotated[int | None, Option(metavar="N", help="By default 7860, or a free one if that is taken.")] = None,
    weights: options.Weights = None,
    range_: options.Range = "0..1",
    output_range: options.OutputRange = None,
    bgr: options.Bgr = False,
    output: options.OutputKey = None,
    normalize: options.Normalize = None,
) -> None:
    """Preview, tune and render in your browser, on this machine alone."""
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        with terminal.working():
            from steadyframe.models.spec import ModelSpec

            require(port is None or 0 <= port < 2**16, "port", port, "from 0 to 65535")
            require(not weights or len(models or ()) == 1, "weights", str(weights), "given with exactly one model")
            specs = [ModelSpec(model, weights, range_, output_range, bgr, output, normalize) for model in models or ()]
            import_extra("gradio", "app")
            from steadyframe.app.server import set_up

            address, serve = stack.enter_context(set_up(specs, port))
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        print(f"Open {address} in your browser. Press Ctrl+C to stop.", flush=True)
        serve()
