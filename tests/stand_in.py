"""A second device for machines that have none. It computes on the CPU, and refuses what a GPU would: tensors from the
CPU beside its own, NumPy, and, as Apple's does, float64.

Installing it cannot be undone, and makes it the best device present, so tests give it a process of its own.
"""

import collections
import functools

import torch
from torch.utils import _pytree, backend_registration

NAME = "privateuseone"
CALLS = collections.Counter()
"""How often each operator has run here."""

_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_VIEWS = {"as_strided", "view", "_reshape_alias", "unfold", "view_as_real", "view_as_complex", "set_", "is_set_to"}
_MAY_MIX = {"copy_", "index", "index_put_", "_index_put_impl_"}
_COMPOSITES = ["copy_", "_convolution", "convolution_backward"]  # which would ask for a library of kernels


class _Module(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def get_rng_state(self, device):
        return torch.get_rng_state()

    def set_rng_state(self, state, device):
        torch.set_rng_state(state)


@functools.cache
def install():
    backend_registration._setup_privateuseone_for_python_backend(NAME, _Module())
    library, autocast = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    autocast.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    on_cpu = [name.removeprefix("aten::") for name in torch._C._dispatch_get_registrations_for_dispatch_key("CPU")]
    for name in (name for name in [*on_cpu, *_COMPOSITES] if "::" not in name):
        base, _, overload = name.partition(".")
        operator = getattr(getattr(torch.ops.aten, base), overload or "default")
        kernel = (
            functools.partial(operator.redispatch, _CPU) if base in _VIEWS else functools.partial(_run, operator, base)
        )
        library.impl(name, kernel, "PrivateUse1")
    # torch has no allocator for a device written in Python, and copying a module asks for one.
    torch.UntypedStorage.clone = lambda storage: _as_bytes(storage).clone().untyped_storage()
    return library, autocast  # they last as long as they are held


def _run(operator, name, *args, **kwargs):
    CALLS[operator.name()] += 1
    given, layout = _pytree.tree_flatten((args, kwargs))
    tensors = [one for one in given if isinstance(one, torch.Tensor)]
    if name not in _MAY_MIX and any(one.is_cpu and one.ndim for one in tensors):
        raise RuntimeError(f"Expected all tensors to be on the same device, but {operator} got {NAME} and cpu.")
    if any(isinstance(one, torch.Generator) for one in given):
        raise RuntimeError(f"Expected a '{NAME}' device type for generator but found 'cpu'.")
    moved = [_on_cpu(one) for one in given]
    args, kwargs = _pytree.tree_unflatten(moved, layout)
    with torch.autocast("cpu", enabled=False):
        result = operator(*args, **kwargs)

    def back(value):
        original = next((one for one, twin in zip(given, moved, strict=True) if twin is value), None)
        if original is None:
            return _point(torch._C._acc.create_empty_tensor((), value.dtype), value)
        return original if original.shape == value.shape else _point(original, value)

    return _pytree.tree_map_only(torch.Tensor, back, result)


def _as_bytes(storage):
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage, 0, [storage.nbytes()])


def _on_cpu(value):
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if not isinstance(value, torch.Tensor) or value.is_cpu:
        return value
    memory = value.untyped_storage().on_cpu
    return torch.empty(0, dtype=value.dtype).set_(memory, value.storage_offset(), value.shape, value.stride())


def _point(tensor, at):
    """Make a tensor of the stand-in share the memory of one on the CPU."""
    if at.dtype == torch.float64:
        raise TypeError(f"Cannot convert a {NAME} tensor to float64.")
    memory = at.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(memory.data_ptr(), tensor.device, memory.nbytes())
    storage.on_cpu = memory
    set_ = torch.ops.aten.set_.source_Storage_storage_offset
    return set_.redispatch(_CPU, tensor, storage, at.storage_offset(), at.shape, at.stride())
