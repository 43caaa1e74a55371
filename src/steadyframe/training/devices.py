"""Start Lightning Fabric, which takes seconds to import and is needed only to train."""

import torch
from lightning.fabric import Fabric
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.strategies.ddp import DDPStrategy

from steadyframe.errors import SteadyframeError, option


def launch(device: torch.device, count: int) -> Fabric:
    """With several devices, Fabric starts this program again for each further one."""
    if count == 1:
        # Naming the environment stops Fabric from taking a Slurm allocation for a request to train on all of it.
        devices = 1 if device.index is None else [device.index]
        return Fabric(accelerator=device.type, devices=devices, plugins=[LightningEnvironment()])
    if device.type != "cpu" and count > torch.accelerator.device_count():
        raise SteadyframeError(
            f"{option('devices')} is {count}, but only {torch.accelerator.device_count()} are present."
        )
    strategy = DDPStrategy(find_unused_parameters=True, broadcast_buffers=False)
    fabric = Fabric(accelerator=device.type, devices=count, strategy=strategy)
    fabric.launch()
    return fabric
