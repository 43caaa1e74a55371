"""Set up the devices that a run trains on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor, nn

from steadyframe.errors import SteadyframeError, option, require

if TYPE_CHECKING:
    from lightning.fabric import Fabric


Value = TypeVar("Value")


class Devices:
    """This process's device and, if a run has several, Lightning Fabric, which joins their processes by DDP."""

    def __init__(self, device: torch.device, count: int) -> None:
        self._fabric = _launch(device, count) if count > 1 else None
        self.device, self.rank = (self._fabric.device, self._fabric.global_rank) if self._fabric else (device, 0)

    def joined(self, model: nn.Module) -> nn.Module:
        """The model, with its gradients averaged over the devices."""
        return self._fabric.setup_module(model, move_to_device=False) if self._fabric else model

    def backward(self, loss: Tensor) -> None:
        if self._fabric:
            self._fabric.backward(loss)
        else:
            loss.backward()

    def agreed(self, value: Value) -> Value:
        """The first process's value, so that all take the same decision."""
        return self._fabric.broadcast(value) if self._fabric else value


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


def _launch(device: torch.device, count: int) -> "Fabric":
    """Fabric starts this program again for each further device.

    The environment is always named. Left to guess, Fabric takes any Slurm job to have started all the processes.
    """
    require(str(device) in ("cpu", "cuda"), "device", str(device), f"cpu or cuda for {option('devices', count)}")
    if device.type == "cuda" and count > torch.cuda.device_count():
        raise SteadyframeError(f"{option('devices')} is {count}, but only {torch.cuda.device_count()} are present.")
    by_srun = _started_by_srun(count)
    from lightning.fabric import Fabric  # which takes seconds to import
    from lightning.fabric.plugins.environments.lightning import LightningEnvironment
    from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
    from lightning.fabric.strategies.ddp import DDPStrategy

    strategy = DDPStrategy(
        cluster_environment=SLURMEnvironment() if by_srun else LightningEnvironment(),
        process_group_backend=None if torch.distributed.is_nccl_available() else "gloo",  # Windows has no NCCL
        find_unused_parameters=True,
        broadcast_buffers=False,
    )
    fabric = Fabric(accelerator=device.type, devices=count, strategy=strategy)
    fabric.launch()
    return fabric


def _started_by_srun(count: int) -> bool:
    """Whether a process is running for each device already. A batch script is one process, whatever it was granted."""
    tasks = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))
    if tasks > 1 and not tasks == count == int(os.environ.get("SLURM_NTASKS_PER_NODE", 0)):
        raise SteadyframeError(
            f"srun started {tasks} tasks for {option('devices', count)}. "
            f"Give it --nodes=1, and either --ntasks=1 or --ntasks-per-node={count}."
        )
    return tasks > 1
