"""A tensor that refuses to be written to, for a value that is computed afresh on each access."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from steadyframe.errors import SteadyframeError

_ASSIGNMENTS = {"__set__", "__setitem__", "__iadd__", "__isub__", "__imul__", "__idiv__", "__itruediv__", "__ipow__"}


class ReadOnlyKernel(nn.Parameter):
    """Its views, and its `.data`, refuse too. Anything computed, copied or saved from it is a plain tensor.

    It is a `Parameter` only in type, so that it compares with `nn.Conv2d`'s weight.
    """

    def __repr__(self) -> str:  # type: ignore[override]
        return repr(_plain(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _plain(self).detach().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Tensor:
        return _plain(self).detach().clone()

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs, name = kwargs or {}, func.__name__
        in_place = name in _ASSIGNMENTS or (name.endswith("_") and not name.endswith("__")) or kwargs.get("inplace")
        first = next(iter([*args, *kwargs.values()]))
        if isinstance(first if in_place else kwargs.get("out"), cls):
            raise SteadyframeError(
                "FrameConv2d.weight is computed from the layer's coefficients, so writing to it would do nothing. To "
                "set the kernel, initialize an nn.Conv2d and convert it with FrameConv2d.from_conv2d or to_frames. To "
                "freeze it, use layer.coefficients. For a copy to work on, use layer.weight.clone()."
            )
        result = func(*_plain(args), **{key: _plain(value) for key, value in kwargs.items()})
        return _guard_views(result, first) if isinstance(first, cls) else result


def _plain(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_plain(item) for item in value)
    return value.as_subclass(Tensor) if isinstance(value, ReadOnlyKernel) else value


def _guard_views(result: Any, kernel: Tensor) -> Any:
    if type(result) in (list, tuple):
        return type(result)(_guard_views(item, kernel) for item in result)
    is_view = type(result) is Tensor and result.untyped_storage() is kernel.untyped_storage()
    return result.as_subclass(ReadOnlyKernel) if is_view else result
