"""The same sweep on one Dask worker and on several, at a thread each, with the cluster's start included."""

import tempfile
import time
from pathlib import Path

import typer
from distributed import LocalCluster

import steadyframe as sf
from steadyframe.cli import options
from steadyframe.models.spec import ModelSpec


def main(
    model: options.ModelName,
    images: Path,
    workers: int = 2,
    steps: int = 40,
    weights: options.Weights = None,
    range_: options.Range = "0..1",
    bgr: options.Bgr = False,
    output: options.OutputKey = None,
) -> None:
    network = ModelSpec(model, weights, range_, None, bgr, output).load()

    def seconds_with(count: int) -> float:
        start = time.perf_counter()
        # Dask gives each worker one thread for torch, where --workers would share out every core.
        cluster = LocalCluster(n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        with cluster, tempfile.TemporaryDirectory() as out:
            address = cluster.scheduler_address
            result = sf.sweep(network, images, out, alphas=[0.5, 0.9], seeds=workers, steps=steps, scheduler=address)
        assert not result.failed, result.failed
        return time.perf_counter() - start

    one, several = seconds_with(1), seconds_with(workers)
    print(f"{2 * workers} trials: one worker {one:.0f} s, {workers} workers {several:.0f} s, {one / several:.2f}x")


if __name__ == "__main__":
    typer.run(main)
