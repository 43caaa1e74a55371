"""Time and memory of the steerable layers, in training and in inference, beside `nn.Conv2d` in the same run.

    python benchmarks/steerable_layers.py [--device cuda] [--threads 1] [--batch 8] [--no-compile] [--only TEXT ...]

The candidates take turns, so that whatever else the machine does falls on all alike.
"""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.profiler import ProfilerActivity, profile

from steadyframe.baselines import DynamicFilterConv2d
from steadyframe.steerable import DynamicSteerableConv2d, FrameConv2d

CHANNELS, SIZE, KERNEL = 32, 64, 5
BASELINE, DEFAULT, EQUIVARIANT = "nn.Conv2d", "dynamic, default", "dynamic, equivariant"
RIVAL = "dynamic filter network, per output"


def candidates(device: str, *, compiled: bool) -> dict[str, Callable[[Tensor], Tensor]]:
    shape = (CHANNELS, CHANNELS, KERNEL)
    layers = {
        BASELINE: nn.Conv2d(*shape, padding=KERNEL // 2),
        "FrameConv2d": FrameConv2d(*shape, padding=KERNEL // 2),
        DEFAULT: DynamicSteerableConv2d(*shape),
        "dynamic, pose per input": DynamicSteerableConv2d(*shape, pose_sharing="per-input"),
        "dynamic, shared pose": DynamicSteerableConv2d(*shape, pose_sharing="shared"),
        EQUIVARIANT: DynamicSteerableConv2d(*shape, pose="equivariant"),
        "dynamic, rotation-scale": DynamicSteerableConv2d(*shape, group="rotation-scale"),
        "dynamic, general-linear": DynamicSteerableConv2d(*shape, group="general-linear"),
        "dynamic, aperture": DynamicSteerableConv2d(*shape, aperture=(0.7, 1.4)),
        "nn.Conv2d, depthwise": nn.Conv2d(*shape, padding=KERNEL // 2, groups=CHANNELS),
        "dynamic, depthwise": DynamicSteerableConv2d(*shape, groups=CHANNELS),
        "dynamic, 4 groups": DynamicSteerableConv2d(*shape, groups=4),
        RIVAL: DynamicFilterConv2d(*shape),
        "dynamic filter network, shared": DynamicFilterConv2d(*shape, filter_sharing="shared"),
    }
    layers = {name: layer.to(device) for name, layer in layers.items()}
    to_compile = (BASELINE, DEFAULT, EQUIVARIANT, RIVAL) if compiled else ()
    return layers | {f"{name}, compiled": torch.compile(layers[name], fullgraph=True) for name in to_compile}


def step(layer: nn.Module, x: Tensor, gradient: Tensor) -> None:
    """Gradients of the input and of every parameter, as for a layer in the middle of a network."""
    torch.autograd.grad(layer(x), [x, *layer.parameters()], gradient)


@torch.no_grad()
def infer(layer: nn.Module, x: Tensor) -> None:
    layer(x)


def clock(device: str) -> float:
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def peak_mib(run: Callable[[], None], device: str) -> float:
    """The most that torch's allocator holds at once during a run, beyond what it held before."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        run()
        return (torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()) / 2**20
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        run()
    events = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return max(itertools.accumulate(changes)) / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--no-compile", action="store_true")
    parser.add_argument("--only", nargs="+", default=[""], help="time the layers whose names hold one of these")
    options = parser.parse_args()

    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    x = torch.randn(options.batch, CHANNELS, SIZE, SIZE, device=options.device, requires_grad=True)
    gradient = torch.randn_like(x)
    layers = candidates(options.device, compiled=not options.no_compile)
    names = [name for name in layers if name == BASELINE or any(text in name for text in options.only)]
    runs = {(name, "training"): partial(step, layers[name], x, gradient) for name in names}
    runs |= {(name, "inference"): partial(infer, layers[name], x) for name in names}

    seconds = {key: [] for key in runs}
    for _ in range(options.rounds):
        for key, run in runs.items():
            run()  # untimed, so that no layer pays for the heap and the caches that the one before it left
            start = clock(options.device)
            run()
            seconds[key].append(clock(options.device) - start)

    def cell(name: str, use: str) -> str:
        ratio = statistics.median(a / b for a, b in zip(seconds[name, use], seconds[BASELINE, use], strict=True))
        return f"{ratio:.2f} ({1000 * statistics.median(seconds[name, use]):.2f} ms)"

    print(f"torch {torch.__version__}, input {tuple(x.shape)}, {KERNEL}x{KERNEL}, median of {options.rounds} rounds\n")
    print("| Layer | Training | Inference | Peak MiB in training |\n|---|---|---|---|")
    for name in names:
        peak = peak_mib(runs[name, "training"], options.device)
        print(f"| {name} | {cell(name, 'training')} | {cell(name, 'inference')} | {peak:.0f} |")


if __name__ == "__main__":
    main()
