"""Processes for tests that need their own. They fork from one server, which has spent the seconds to import torch."""

import multiprocessing

FORKS = multiprocessing.get_context(
    "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"
)
FORKS.set_forkserver_preload(["lightning.fabric", "torch._dynamo", "steadyframe.cli", "steadyframe.training.stabilize"])
