"""Choose a device, say what it can do, and move a traced or exported network to it."""

import io
import os
import re
import warnings
import zipfile
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx, nn

from steadyframe.cluster import WORKERS_GPU
from steadyframe.errors import SteadyframeError


def present_devices() -> list[str]:
    """The best comes first."""
    best = torch.accelerator.current_accelerator(check_available=True)
    if best is None:
        return ["cpu"]
    return [best.type, *(f"{best.type}:{index}" for index in range(torch.accelerator.device_count())), "cpu"]


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, or the best one present."""
    present = present_devices()
    if name is not None and str(name) not in present:
        raise SteadyframeError(
            f"There is no device {str(name)!r} here{_why_no_gpu()}. Choose from: {', '.join(present)}."
        )
    device = torch.device(name or present[0])
    share = os.environ.get(WORKERS_GPU)
    return torch.device("cuda", int(share)) if share and device == torch.device("cuda") else device


def local_device(name: str | torch.device | None, *, is_remote: bool) -> torch.device:
    """For this process's share of work that a scheduler's workers may do, on a device that only they have."""
    return choose_device(None if is_remote and str(name) not in present_devices() else name)


def gpus_to_share(name: str | torch.device | None) -> int:
    """How many GPUs local workers may divide among them. One that is named by its number serves them all."""
    return torch.cuda.device_count() if str(name or present_devices()[0]) == "cuda" else 0


def describe_device(name: str | None) -> str:
    device = choose_device(name)
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return f"{device}{'' if name else _why_no_gpu()}"


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device has instructions for it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)


def _why_no_gpu() -> str:
    if present_devices() != ["cpu"]:
        return ""
    reason = "finds no GPU" if torch.accelerator.current_accelerator() else "was built without GPU support"
    return f" (torch {torch.__version__} {reason})"


def with_graphs_on(network: nn.Module, device: torch.device) -> nn.Module:
    """The network, with every graph in it working on `device`. TorchScript comes back as a copy."""
    if isinstance(network, torch.jit.ScriptModule) and hasattr(network, "forward"):
        with warnings.catch_warnings(action="ignore"):  # that TorchScript is deprecated
            return script_on(_in_float32(network).save_to_buffer(), device)
    if isinstance(network, fx.GraphModule):
        _move_graph(network, device)
    for name, child in network.named_children():
        if (moved := with_graphs_on(child, device)) is not child:
            setattr(network, name, moved)
    return network


def script_on(archive: bytes, device: torch.device) -> torch.jit.ScriptModule:
    """`map_location` moves its tensors, but not those that its code makes."""

    def edit(name: str, content: bytes) -> bytes:
        here = f'torch.device("{device}")'.encode()
        return re.sub(rb'torch\.device\("[\w:]+"\)', here, content) if name.endswith(".py") else content

    with warnings.catch_warnings(action="ignore"):  # that TorchScript is deprecated
        return torch.jit.load(edited(archive, edit), map_location=device)


def edited(archive: bytes, edit: Callable[[str, bytes], bytes]) -> io.BytesIO:
    """A copy of a zip file, with each member passed through `edit`."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as old, zipfile.ZipFile(result, "w") as new:
        for name in old.namelist():
            new.writestr(name, edit(name, old.read(name)))
    result.seek(0)
    return result


def _in_float32(script: torch.jit.ScriptModule) -> torch.jit.ScriptModule:
    """A copy. Tracing keeps each Python number as a float64 tensor, which Apple's GPUs cannot hold."""
    copy = script_on(script.save_to_buffer(), torch.device("cpu"))
    graph: Any = copy.inlined_graph  # its nodes last only while it is held
    for node in graph.findAllNodes("prim::Constant"):
        constant = node.output().toIValue()
        if isinstance(constant, Tensor) and constant.dtype == torch.float64 and not constant.ndim:
            constant.data = constant.float()
    return copy


def _move_graph(module: fx.GraphModule, device: torch.device) -> None:
    """torch's `move_to_device_pass` takes only a whole program, which a module that was copied or trained has left."""
    for node in module.graph.nodes:
        node.args, node.kwargs = fx.node.map_aggregate(
            (node.args, node.kwargs), lambda value: device if isinstance(value, torch.device) else value
        )
        if node.op == "get_attr":
            path, _, name = node.target.rpartition(".")
            owner = module.get_submodule(path)
            if isinstance(constant := vars(owner).get(name), Tensor):  # neither a parameter nor a buffer
                setattr(owner, name, constant.to(device))
    module.recompile()
