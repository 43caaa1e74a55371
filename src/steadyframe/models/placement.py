"""Choose the device to work on, and say what it can do."""

import torch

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
    return torch.device(name or present[0])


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
