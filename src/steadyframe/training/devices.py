"""Set up the devices that a run trains on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch

from steadyframe.errors import SteadyframeError, option, require

if TYPE_CHECKING:
    from lightning.fabric import Fabric


def launch(device: torch.device, count: int) -> "Fabric":
    """With several devices, Fabric starts this program again for each further one.

    The environment is always named. Left to guess, Fabric takes any Slurm job to have started all the processes.
    """
    from lightning.fabric import Fabric  # which takes seconds to import
    from lightning.fabric.plugins.environments.lightning import LightningEnvironment
    from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
    from lightning.fabric.strategies.ddp import DDPStrategy
    from lightning.fabric.strategies.single_device import SingleDeviceStrategy

    if count == 1:
        # The strategy takes any device. An accelerator would only count and claim them, and Fabric has none for most.
        alone = SingleDeviceStrategy(device)
        return Fabric(accelerator="cpu", devices=1, strategy=alone, plugins=[LightningEnvironment()])
    require(str(device) in ("cpu", "cuda"), "device", str(device), f"cpu or cuda for {option('devices', count)}")
    if device.type == "cuda" and count > torch.cuda.device_count():
        raise SteadyframeError(f"{option('devices')} is {count}, but only {torch.cuda.device_count()} are present.")
    strategy = DDPStrategy(
        cluster_environment=SLURMEnvironment() if _started_by_srun(count) else LightningEnvironment(),
        process_group_backend=None if torch.distributed.is_nccl_available() else "gloo",  # Windows has no NCCL
        find_unused_parameters=True,
        broadcast_buffers=False,
    )
    fabric = Fabric(accelerator=device.type, devices=count, strategy=strategy)
    fabric.launch()
    return fabric


@contextmanager
def without_tf32() -> Iterator[None]:
    """By default cuDNN rounds float32 inputs to 10 bits of mantissa.

    torch has an old flag for that and new ones, and refuses to read the old one while they disagree, so all are set.
    """
    cudnn: Any = torch.backends.cudnn
    before = cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision

    def use(conv: str, rnn: str) -> None:
        cudnn.allow_tf32 = conv == "tf32"
        cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = conv, rnn

    use("ieee", "ieee")
    try:
        yield
    finally:
        use(*before)


def _started_by_srun(count: int) -> bool:
    """Whether a process is running for each device already. A batch script is one process, whatever it was granted."""
    tasks = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))
    if tasks > 1 and not tasks == count == int(os.environ.get("SLURM_NTASKS_PER_NODE", 0)):
        raise SteadyframeError(
            f"srun started {tasks} tasks for {option('devices', count)}. "
            f"Give it --nodes=1, and either --ntasks=1 or --ntasks-per-node={count}."
        )
    return tasks > 1
